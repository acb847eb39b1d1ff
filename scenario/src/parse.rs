//! From text to a scenario.

mod command;
mod names;

use super::{
    Action, BufferDecl, Expect, QueueDecl, Scenario, Step, VERSION,
    cursor::{Cursor, Parsed},
    validate::at_most,
};
use inflight_model::{
    BufferId, GateId, Malformed, Order, Place, Position, QueueId, QueueOptions, Status, Target,
    ThreadId, limits, numbered_lines,
};
use names::Named;
use rustc_hash::FxHashMap;

const STATUSES: &[(&str, Status)] = &[
    ("submitted", Status::Submitted),
    ("running", Status::Running),
    ("complete", Status::Complete),
    ("failed", Status::Failed),
];

/// Refuses too many steps or buffers before any memory has gone into them.
fn count_statements(text: &str) -> Parsed<()> {
    if text.len() <= limits::STEPS || numbered_lines(text).nth(limits::STEPS).is_none() {
        return Ok(());
    }
    let (mut steps, mut buffers) = (0, 0);
    for (number, line) in numbered_lines(text) {
        let cursor = Cursor::new(number, line);
        let first = cursor.peek();
        let declares = |what: &str| {
            first.eq_ignore_ascii_case(what) && !matches!(cursor.peek_second(), "=" | ".")
        };
        if declares("buffer") {
            buffers += 1;
            at_most(buffers, limits::STEPS, "buffers", cursor.at)?;
        } else if !cursor.is_done() && !["flight", "queue", "gate"].into_iter().any(declares) {
            steps += 1;
            at_most(steps, limits::STEPS, "steps", cursor.at)?;
        }
    }
    Ok(())
}

impl std::str::FromStr for Scenario {
    type Err = Malformed;

    fn from_str(text: &str) -> Parsed<Self> {
        count_statements(text)?;
        let mut parser = Parser::default();
        let mut in_preamble = true;
        for (number, line) in numbered_lines(text) {
            let mut cursor = Cursor::new(number, line);
            if line.len() > limits::LINE_BYTES {
                return Err(cursor
                    .at
                    .error(format!("a line has at most {} bytes", limits::LINE_BYTES)));
            }
            if let Some(comment) = line.trim().strip_prefix('#').filter(|_| in_preamble) {
                let about = &mut parser.scenario.about;
                about.extend([if about.is_empty() { "" } else { "\n" }, comment.trim()]);
            } else if !cursor.is_done() {
                in_preamble = false;
                parser.line(&mut cursor)?;
                if !cursor.is_done() {
                    return Err(cursor.expected("the end of the line"));
                }
                parser
                    .scenario
                    .check_sizes(parser.buffer_bytes, Cursor::new(number, line).at)?;
            }
        }
        if parser.scenario.steps.is_empty() {
            return Err(
                Position { line: 1, column: 1 }.error("expected at least one step, found none")
            );
        }
        parser.scenario.validate()?;
        Ok(parser.scenario)
    }
}

#[derive(Default)]
struct Parser<'a> {
    scenario: Scenario,
    names: FxHashMap<&'a str, Named>,
    buffer_bytes: usize,
}

type Statement<'a> = fn(&mut Parser<'a>, &mut Cursor<'a>) -> Parsed<Option<Action>>;

impl<'a> Parser<'a> {
    const STATEMENTS: [(&'static str, Statement<'a>); 19] = [
        ("flight", |_, c| Self::version(c).map(|()| None)),
        ("queue", |p, c| p.declare_queue(c).map(|()| None)),
        ("buffer", |p, c| p.declare_buffer(c).map(|()| None)),
        ("gate", |p, c| p.declare_gate(c).map(|()| None)),
        ("flush", |p, c| Ok(Some(Action::Flush(p.queue(c)?)))),
        ("open", |p, c| {
            let gate = p.gate(c)?;
            Ok(Some(if c.accept("after") {
                Action::OpenAfter(gate, c.duration()?)
            } else {
                Action::Open(gate)
            }))
        }),
        ("fail", |p, c| Ok(Some(Action::Fail(p.gate(c)?)))),
        ("wait", |p, c| Ok(Some(Action::Wait(p.target(c)?)))),
        ("poll", |p, c| Ok(Some(Action::Poll(p.target(c)?)))),
        ("status", |p, c| Ok(Some(Action::Status(p.event(c)?, None)))),
        ("empty", |p, c| Ok(Some(Action::Empty(p.queue(c)?, None)))),
        ("expect", |p, c| p.expectation(c).map(Some)),
        ("stamps", |p, c| Ok(Some(Action::Stamps(p.event(c)?)))),
        ("errors", |p, c| Ok(Some(Action::Errors(p.queue(c)?)))),
        ("read", |p, c| Ok(Some(Action::Read(p.span(c)?)))),
        ("write", |p, c| {
            p.span_with_byte(c)
                .map(|(span, value)| Some(Action::Write(span, value)))
        }),
        ("sleep", |_, c| Ok(Some(Action::Sleep(c.duration()?)))),
        ("drop", |p, c| Ok(Some(Action::Drop(p.target(c)?)))),
        ("free", |p, c| Ok(Some(Action::Free(p.buffer(c)?)))),
    ];

    fn line(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let at = cursor.at;
        let mut thread = ThreadId::MAIN;
        if cursor.peek_second() == ":" {
            let number = cursor
                .peek()
                .strip_prefix(['t', 'T'])
                .and_then(|digits| digits.parse().ok());
            let number = number.filter(|number| (1..=limits::THREADS).contains(number));
            thread = ThreadId::at(number.ok_or_else(|| {
                cursor.expected(&format!("a thread from `t1` to `t{}`", limits::THREADS))
            })?);
            cursor.take();
            cursor.take();
        }
        let action = match cursor.peek_second() {
            "=" | "." => Some(self.submission(cursor)?),
            _ => cursor.one_of(&Self::STATEMENTS)?(self, cursor)?,
        };
        match action {
            Some(action) => self.scenario.steps.push(Step { thread, action, at }),
            None if thread != ThreadId::MAIN => {
                return Err(at.error("expected a step: a declaration has no thread"));
            }
            None => {}
        }
        Ok(())
    }

    fn version(cursor: &mut Cursor<'a>) -> Parsed<()> {
        let at = cursor.at;
        match cursor.number("the format's version")? {
            VERSION => Ok(()),
            other => Err(at.error(format!(
                "expected version {VERSION}; version {other} needs another release of Inflight"
            ))),
        }
    }

    fn declare_queue(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let name = self.new_name(cursor)?;
        let order = cursor.one_of(&[
            ("in-order", Order::InOrder),
            ("out-of-order", Order::OutOfOrder),
        ])?;
        let options = QueueOptions {
            order,
            profiling: cursor.accept("profiling"),
        };
        self.names.insert(
            name,
            Named::Target(Target::Queue(QueueId::at(self.scenario.queues.len()))),
        );
        self.scenario.queues.push(QueueDecl {
            name: name.into(),
            options,
        });
        Ok(())
    }

    fn declare_buffer(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let name = self.new_name(cursor)?;
        let bytes = cursor.number("a size in bytes")?;
        let place = if cursor.accept("host") {
            Place::Host
        } else {
            Place::Device
        };
        self.buffer_bytes = self.buffer_bytes.saturating_add(bytes);
        self.names.insert(
            name,
            Named::Buffer(BufferId::at(self.scenario.buffers.len())),
        );
        self.scenario.buffers.push(BufferDecl {
            name: name.into(),
            place,
            bytes,
        });
        Ok(())
    }

    fn declare_gate(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let name = self.new_name(cursor)?;
        self.names
            .insert(name, Named::Gate(GateId::at(self.scenario.gates.len())));
        self.scenario.gates.push(name.into());
        Ok(())
    }

    fn expectation(&self, cursor: &mut Cursor<'a>) -> Parsed<Action> {
        let is = |cursor: &mut Cursor| cursor.require("is").map(|()| !cursor.accept("not"));
        if self.queue(&mut cursor.clone()).is_ok()
            && cursor.peek_second().eq_ignore_ascii_case("is")
        {
            let (queue, is) = (self.queue(cursor)?, is(cursor)?);
            cursor.require("empty")?;
            return Ok(Action::Empty(queue, Some(is)));
        }
        if !cursor.accept("status") {
            return Err(cursor.expected("`status EVENT is ...` or `QUEUE is empty`"));
        }
        let (event, is, status) = (self.event(cursor)?, is(cursor)?, cursor.one_of(STATUSES)?);
        Ok(Action::Status(
            event,
            Some(if is {
                Expect::Is(status)
            } else {
                Expect::IsNot(status)
            }),
        ))
    }
}
