//! The line that submits a command.

use super::{Named, Parser};
use crate::{
    Action, Command, Name, Op,
    cursor::{Cursor, Parsed},
};
use inflight_model::{CommandId, Hold, Kind, Route, Target};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
enum Clause {
    Reads,
    Writes,
    Faults,
    Throws,
    After,
    HeldBy,
    RunsUntil,
    Reuses,
    Shortcut,
}

const CLAUSES: &[(&str, Clause)] = &[
    ("reads", Clause::Reads),
    ("writes", Clause::Writes),
    ("faults", Clause::Faults),
    ("throws", Clause::Throws),
    ("after", Clause::After),
    ("held-by", Clause::HeldBy),
    ("runs-until", Clause::RunsUntil),
    ("reuses", Clause::Reuses),
    ("shortcut", Clause::Shortcut),
];

const KINDS: &[(&str, Kind)] = &[
    ("kernel", Kind::Kernel),
    ("copy", Kind::Copy),
    ("fill", Kind::Fill),
    ("host-task", Kind::HostTask),
    ("marker", Kind::Marker),
    ("barrier", Kind::Barrier),
    ("blank", Kind::Blank),
];

pub(super) fn is_clause(word: &str) -> bool {
    CLAUSES
        .iter()
        .any(|(keyword, _)| word.eq_ignore_ascii_case(keyword))
}

impl<'a> Parser<'a> {
    pub(super) fn submission(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Action> {
        let event = if cursor.peek_second() == "=" {
            Some(self.new_name(cursor)?)
        } else {
            None
        };
        cursor.accept("=");
        let queue = self.queue(cursor)?;
        cursor.require(".")?;
        let op = match cursor.one_of(KINDS)? {
            Kind::Kernel => Op::Kernel {
                input: None,
                output: None,
                faults: false,
            },
            Kind::HostTask => Op::HostTask {
                input: None,
                output: None,
                throws: false,
            },
            Kind::Copy => Op::Copy {
                from: self.span(cursor)?,
                to: cursor.require("to").and_then(|()| self.span(cursor))?,
            },
            Kind::Fill => self
                .span_with_byte(cursor)
                .map(|(to, value)| Op::Fill { to, value })?,
            Kind::Marker => Op::Marker,
            Kind::Barrier => Op::Barrier,
            Kind::Blank => Op::Blank,
        };
        let mut command = Command {
            event: event.map(Name::from),
            queue,
            op,
            after: SmallVec::new(),
            hold: None,
            reuses: None,
            route: Route::General,
        };
        while !cursor.is_done() {
            self.clause(cursor, &mut command)?;
        }
        let id = CommandId::at(self.scenario.commands.len());
        self.names
            .extend(event.map(|name| (name, Named::Target(Target::Event(id)))));
        self.scenario.commands.push(command);
        Ok(Action::Submit(id))
    }

    fn clause(&self, cursor: &mut Cursor<'a>, command: &mut Command) -> Parsed<()> {
        let before = *cursor;
        match (cursor.one_of(CLAUSES)?, &mut command.op) {
            (
                Clause::Reads,
                Op::Kernel {
                    input: slot @ None, ..
                }
                | Op::HostTask {
                    input: slot @ None, ..
                },
            )
            | (
                Clause::Writes,
                Op::Kernel {
                    output: slot @ None,
                    ..
                }
                | Op::HostTask {
                    output: slot @ None,
                    ..
                },
            ) => {
                *slot = Some(self.span(cursor)?);
            }
            (Clause::Faults, Op::Kernel { faults: fails, .. })
            | (Clause::Throws, Op::HostTask { throws: fails, .. }) => *fails = true,
            (Clause::After, _) => loop {
                command.after.push(self.event(cursor)?);
                if !cursor.accept(",") && (cursor.is_done() || is_clause(cursor.peek())) {
                    break;
                }
            },
            (Clause::HeldBy, _) if command.hold.is_none() => {
                command.hold = Some(Hold::Before(self.gate(cursor)?))
            }
            (Clause::RunsUntil, _) if command.hold.is_none() => {
                command.hold = Some(Hold::During(self.gate(cursor)?))
            }
            (Clause::Reuses, _) if command.reuses.is_none() => {
                command.reuses = Some(self.event(cursor)?)
            }
            (Clause::Shortcut, _) => command.route = Route::Shortcut,
            (_, op) => {
                return Err(before.expected(&format!(
                    "a clause that this {} takes and does not have yet",
                    op.kind()
                )));
            }
        }
        Ok(())
    }
}
