//! The line that submits a command.

use super::{Named, Parser};
use crate::{
    Action, Command, Form, Op,
    cursor::{Cursor, Parsed},
};
use inflight_model::{CommandId, Hold, QueueId, Route, Target};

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

/// Unlike the clauses, these words may also be names.
const FORMS: &[(&str, Form)] = &[
    ("blocking", Form::Blocking),
    ("sub-buffers", Form::SubBuffers),
];

type Operands<'a> = fn(&Parser<'a>, &mut Cursor<'a>) -> Parsed<Op>;

pub(super) fn is_clause(word: &str) -> bool {
    CLAUSES
        .iter()
        .any(|(keyword, _)| word.eq_ignore_ascii_case(keyword))
}

impl<'a> Parser<'a> {
    const OPS: [(&'static str, Operands<'a>); 11] = [
        ("kernel", |_, _| {
            Ok(Op::Kernel {
                input: None,
                output: None,
                faults: false,
            })
        }),
        ("copy", |p, c| {
            Ok(Op::Copy {
                from: p.span(c)?,
                to: c.require("to").and_then(|()| p.span(c))?,
            })
        }),
        ("fill", |p, c| {
            p.span_with_byte(c)
                .map(|(to, value)| Op::Fill { to, value })
        }),
        ("host-task", |_, _| {
            Ok(Op::HostTask {
                input: None,
                output: None,
                throws: false,
            })
        }),
        ("marker", |_, _| Ok(Op::Marker)),
        ("barrier", |_, _| Ok(Op::Barrier)),
        ("blank", |_, _| Ok(Op::Blank)),
        ("map", |p, c| p.span(c).map(Op::Map)),
        ("unmap", |p, c| p.buffer(c).map(Op::Unmap)),
        ("prefetch", |_, _| Ok(Op::Prefetch)),
        ("replay", |p, c| p.graph(c).map(Op::Replay)),
    ];

    pub(super) fn submission(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Action> {
        let event = (cursor.peek_second() == "=").then(|| self.event_name(cursor));
        let (name, event) = event.transpose()?.unzip();
        cursor.accept("=");
        let queue = self.queue(cursor)?;
        cursor.require(".")?;
        let command = Command {
            event,
            ..self.command(cursor, queue)?
        };
        let id = CommandId::at(self.scenario.commands.len());
        self.names
            .extend(name.map(|name| (name, Named::Target(Target::Event(id)))));
        self.scenario.commands.push(command);
        Ok(Action::Submit(id))
    }

    /// What follows the queue, up to the end of the line or a `;`.
    pub(super) fn command(&self, cursor: &mut Cursor<'a>, queue: QueueId) -> Parsed<Command> {
        let mut command = Command::new(queue, cursor.one_of(&Self::OPS)?(self, cursor)?);
        while !cursor.is_done() && cursor.peek() != ";" {
            match FORMS
                .iter()
                .find(|(word, _)| command.form == Form::Plain && cursor.accept(word))
            {
                Some((_, form)) => command.form = *form,
                None => self.clause(cursor, &mut command)?,
            }
        }
        Ok(command)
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
                let word = cursor.peek();
                let is_form = FORMS
                    .iter()
                    .any(|(form, _)| word.eq_ignore_ascii_case(form))
                    && !self.names.contains_key(word);
                if !cursor.accept(",") && (cursor.is_done() || is_clause(word) || is_form) {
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
                    op.keyword()
                )));
            }
        }
        Ok(())
    }
}
