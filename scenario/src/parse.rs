//! From text to a scenario.

mod command;
mod names;

use super::{
    Action, BufferDecl, Command, Expect, GraphDecl, Name, QueueDecl, Scenario, Step, Then, VERSION,
    cursor::{Cursor, Parsed},
    declarations::{check_graph, check_queues},
    validate::at_most,
};
use inflight_model::{
    BufferId, GateId, GraphId, Malformed, Order, Place, Position, QueueId, QueueKind, QueueOptions,
    Status, Target, ThreadId, limits, numbered_lines,
};
use names::Named;
use rustc_hash::{FxHashMap, FxHashSet};

use std::num::NonZeroU64;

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
        } else if !cursor.is_done()
            && !["flight", "queue", "gate", "graph", "repeat", "end"]
                .into_iter()
                .any(declares)
        {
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
            let cursor = Cursor::new(number, line);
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
                parser.take(cursor)?;
            }
        }
        if let Some(unended) = parser.repeats.first() {
            return Err(unended.at.error("expected an `end` for this `repeat`"));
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
    /// The `repeat`s that have not ended, outermost first.
    repeats: Vec<Repeat<'a>>,
    is_repeating: bool,
    /// The names that were made for events of later iterations.
    renamed: FxHashSet<Name>,
}

struct Repeat<'a> {
    at: Position,
    count: usize,
    body: Vec<Line<'a>>,
    /// The lines that one iteration stands for.
    size: usize,
}

enum Line<'a> {
    Step(Cursor<'a>),
    Repeat(Repeat<'a>),
}

type Statement<'a> = fn(&mut Parser<'a>, &mut Cursor<'a>) -> Parsed<Option<Action>>;

impl<'a> Parser<'a> {
    const STATEMENTS: [(&'static str, Statement<'a>); 22] = [
        ("flight", |_, c| Self::version(c).map(|()| None)),
        ("queue", |p, c| p.declare_queue(c).map(|()| None)),
        ("buffer", |p, c| p.declare_buffer(c).map(|()| None)),
        ("gate", |p, c| p.declare_gate(c).map(|()| None)),
        ("graph", |p, c| p.declare_graph(c).map(|()| None)),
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
        ("callback", |p, c| {
            if let Ok(gate) = p.gate(c) {
                return Ok(Some(Action::GateCallback(gate, c.accept("drops"))));
            }
            let event = p.event(c)?;
            let then = if c.accept("opens") {
                Then::Open(p.gate(c)?)
            } else if c.accept("drops") {
                Then::Drop
            } else {
                Then::Nothing
            };
            Ok(Some(Action::Callback(event, then)))
        }),
        ("receive", |p, c| Ok(Some(Action::Receive(p.event(c)?)))),
    ];

    /// Takes the next line of the file. Those inside `repeat` wait for the outermost `end`.
    fn take(&mut self, mut cursor: Cursor<'a>) -> Parsed<()> {
        let (at, is_statement) = (cursor.at, !matches!(cursor.peek_second(), "=" | "."));
        let (line, size) = if is_statement && cursor.accept("repeat") {
            at_most(
                self.repeats.len() + 1,
                limits::NESTING,
                "levels of `repeat`",
                at,
            )?;
            let count = cursor.number::<NonZeroU64>("a count of 1 or more")?.get() as usize;
            self.repeats.push(Repeat {
                at,
                count,
                body: Vec::new(),
                size: 0,
            });
            return cursor.require_end();
        } else if is_statement && cursor.accept("end") {
            cursor.require_end()?;
            let ended = self.repeats.pop().filter(|ended| ended.size > 0);
            let ended = ended
                .ok_or_else(|| at.error("expected a `repeat` and a step before this `end`"))?;
            let size = ended.size.saturating_mul(ended.count);
            at_most(
                size.saturating_add(self.scenario.steps.len()),
                limits::STEPS,
                "steps",
                ended.at,
            )?;
            (Line::Repeat(ended), size)
        } else {
            (Line::Step(cursor), 1)
        };
        let Some(repeat) = self.repeats.last_mut() else {
            self.is_repeating = matches!(line, Line::Repeat(_));
            return self.expand(&line);
        };
        repeat.body.push(line);
        repeat.size += size;
        Ok(())
    }

    fn expand(&mut self, line: &Line<'a>) -> Parsed<()> {
        match *line {
            Line::Repeat(Repeat {
                count, ref body, ..
            }) => (0..count)
                .flat_map(|_| body)
                .try_for_each(|line| self.expand(line)),
            Line::Step(mut cursor) => {
                let at = cursor.at;
                self.line(&mut cursor)?;
                cursor.require_end()?;
                self.scenario.check_sizes(self.buffer_bytes, at)
            }
        }
    }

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
            None if self.is_repeating => {
                return Err(at.error("expected a step: a declaration is not repeated"));
            }
            None => {}
        }
        while matches!(action, Some(Action::Wait(_))) && cursor.accept(",") {
            let action = Action::Wait(self.target(cursor)?);
            self.scenario.steps.push(Step { thread, action, at });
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
        let (at, name) = (cursor.at, self.new_name(cursor)?);
        let order = cursor.one_of(&[
            ("in-order", Order::InOrder),
            ("out-of-order", Order::OutOfOrder),
        ])?;
        let profiling = cursor.accept("profiling");
        let kinds = [
            ("legacy", QueueKind::Legacy),
            ("blocking", QueueKind::Blocking),
            ("per-thread", QueueKind::PerThread),
            ("second-context", QueueKind::SecondContext),
        ];
        let kind = kinds.into_iter().find(|(word, _)| cursor.accept(word));
        let options = QueueOptions {
            order,
            profiling: profiling || cursor.accept("profiling"),
        };
        self.names.insert(
            name,
            Named::Target(Target::Queue(QueueId::at(self.scenario.queues.len()))),
        );
        self.scenario.queues.push(QueueDecl {
            name: name.into(),
            options,
            kind: kind.map_or(QueueKind::Plain, |(_, kind)| kind),
        });
        kind.map_or(Ok(()), |_| {
            check_queues(&self.scenario).map_err(|message| at.error(message))
        })
    }

    fn declare_buffer(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let name = self.new_name(cursor)?;
        let bytes = cursor.size("a size, such as `64` or `4MiB`")?;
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

    fn declare_graph(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let (at, name) = (cursor.at, self.new_name(cursor)?);
        let queue = cursor.require("on").and_then(|()| self.queue(cursor))?;
        cursor.require(":")?;
        let mut graph = GraphDecl {
            name: name.into(),
            queue,
            ops: Vec::new(),
        };
        while graph.ops.is_empty() || cursor.accept(";") {
            let (at, command) = (cursor.at, self.command(cursor, queue)?);
            if command != Command::new(queue, command.op) {
                return Err(at.error("a command of a graph takes only `reads` and `writes`"));
            }
            graph.ops.push(command.op);
        }
        check_graph(&self.scenario, &graph).map_err(|message| at.error(message))?;
        self.names
            .insert(name, Named::Graph(GraphId::at(self.scenario.graphs.len())));
        self.scenario.graphs.push(graph);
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
