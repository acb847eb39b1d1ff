//! From a scenario to text that parses back to it.

use super::{Action, Command, Expect, Form, Op, Scenario, Then, VERSION};
use inflight_model::{
    CommandId, Hold, Nanos, Place, Position, QueueKind, Route, Span, Target, ThreadId, Watched,
};
use std::fmt::{self, Display, from_fn};

fn duration(nanos: Nanos) -> impl Display {
    let units = [("ms", 1_000_000), ("us", 1_000)];
    let (unit, size) = units
        .into_iter()
        .find(|(_, size)| nanos.0.is_multiple_of(*size))
        .unwrap_or(("ns", 1));
    from_fn(move |f| write!(f, "{}{unit}", nanos.0 / size))
}

/// These take the ids of a scenario that [`validate`](Self::validate) accepts.
impl Scenario {
    /// The name of an event or a queue. A command without an event is named by its kind.
    pub fn name(&self, target: Target) -> impl Display {
        from_fn(move |f| match target {
            Target::Queue(queue) => self.queues[queue.index()].name.fmt(f),
            Target::Event(id) => match self.command(id) {
                Command {
                    event: Some(name), ..
                } => name.fmt(f),
                Command { op, .. } => write!(f, "the {}", op.keyword()),
            },
        })
    }

    /// A range as a file writes it.
    pub fn span_text(&self, span: Span) -> impl Display {
        let buffer = &self.buffers[span.buffer.index()];
        from_fn(move |f| match span.range() {
            range if range == (0..buffer.bytes) => buffer.name.fmt(f),
            range => write!(f, "{}[{range:?}]", buffer.name),
        })
    }

    /// An action as a file writes it.
    pub fn action_text(&self, action: Action) -> impl Display {
        let (queue, event) = (
            |id| self.name(Target::Queue(id)),
            |id| self.name(Target::Event(id)),
        );
        from_fn(move |f| match action {
            Action::Submit(id) => self.write_command(f, id),
            Action::Flush(id) => write!(f, "flush {}", queue(id)),
            Action::Open(gate) => write!(f, "open {}", self.gates[gate.index()]),
            Action::OpenAfter(gate, delay) => write!(
                f,
                "open {} after {}",
                self.gates[gate.index()],
                duration(delay)
            ),
            Action::Fail(gate) => write!(f, "fail {}", self.gates[gate.index()]),
            Action::Wait(target) => write!(f, "wait {}", self.name(target)),
            Action::Poll(target) => write!(f, "poll {}", self.name(target)),
            Action::Status(id, None) => write!(f, "status {}", event(id)),
            Action::Status(id, Some(Expect::Is(status))) => {
                write!(f, "expect status {} is {status}", event(id))
            }
            Action::Status(id, Some(Expect::IsNot(status))) => {
                write!(f, "expect status {} is not {status}", event(id))
            }
            Action::Empty(id, None) => write!(f, "empty {}", queue(id)),
            Action::Empty(id, Some(true)) => write!(f, "expect {} is empty", queue(id)),
            Action::Empty(id, Some(false)) => write!(f, "expect {} is not empty", queue(id)),
            Action::Stamps(id) => write!(f, "stamps {}", event(id)),
            Action::Errors(id) => write!(f, "errors {}", queue(id)),
            Action::Read(span) => write!(f, "read {}", self.span_text(span)),
            Action::Write(span, value) => write!(f, "write {} with {value}", self.span_text(span)),
            Action::Sleep(delay) => write!(f, "sleep {}", duration(delay)),
            Action::Drop(target) => write!(f, "drop {}", self.name(target)),
            Action::Callback(id, Then::Nothing) => write!(f, "callback {}", event(id)),
            Action::Callback(id, Then::Drop) => write!(f, "callback {} drops", event(id)),
            Action::Callback(id, Then::Open(gate)) => write!(
                f,
                "callback {} opens {}",
                event(id),
                self.gates[gate.index()]
            ),
            Action::GateCallback(gate, drops) => write!(
                f,
                "callback {}{}",
                self.gates[gate.index()],
                if drops { " drops" } else { "" }
            ),
            Action::AwaitCallback(Watched::Gate(gate)) => {
                write!(f, "wait for the callback of {}", self.gates[gate.index()])
            }
            Action::AwaitCallback(Watched::Event(id)) => {
                write!(f, "wait for the callback of {}", event(id))
            }
            Action::Receive(id) => write!(f, "receive {}", event(id)),
            Action::Free(buffer) => write!(f, "free {}", self.buffers[buffer.index()].name),
        })
    }

    /// Gives each step the line on which this scenario's text has it.
    pub fn number_lines(&mut self) {
        let declarations =
            self.queues.len() + self.buffers.len() + self.gates.len() + self.graphs.len();
        let first = inflight_model::numbered_lines(&self.about).count() + declarations + 2;
        for (line, step) in (first as u32..).zip(&mut self.steps) {
            step.at = Position { line, column: 1 };
        }
    }

    fn write_op(&self, f: &mut fmt::Formatter<'_>, op: Op) -> fmt::Result {
        f.write_str(op.keyword())?;
        match op {
            Op::Kernel { input, output, .. } | Op::HostTask { input, output, .. } => {
                input.map_or(Ok(()), |span| write!(f, " reads {}", self.span_text(span)))?;
                output.map_or(Ok(()), |span| write!(f, " writes {}", self.span_text(span)))?;
            }
            Op::Copy { from, to } => {
                write!(f, " {} to {}", self.span_text(from), self.span_text(to))?
            }
            Op::Fill { to, value } => write!(f, " {} with {value}", self.span_text(to))?,
            Op::Map(range) => write!(f, " {}", self.span_text(range))?,
            Op::Unmap(buffer) => write!(f, " {}", self.buffers[buffer.index()].name)?,
            Op::Replay(graph) => write!(f, " {}", self.graphs[graph.index()].name)?,
            Op::Marker | Op::Barrier | Op::Blank | Op::Prefetch => {}
        }
        match op {
            Op::Kernel { faults: true, .. } => f.write_str(" faults")?,
            Op::HostTask { throws: true, .. } => f.write_str(" throws")?,
            _ => {}
        }
        Ok(())
    }

    fn write_command(&self, f: &mut fmt::Formatter<'_>, id: CommandId) -> fmt::Result {
        let command = self.command(id);
        if let Some(name) = &command.event {
            write!(f, "{name} = ")?;
        }
        write!(f, "{}.", self.name(Target::Queue(command.queue)))?;
        self.write_op(f, command.op)?;
        f.write_str(match command.form {
            Form::Plain => "",
            Form::Blocking => " blocking",
            Form::SubBuffers => " sub-buffers",
        })?;
        for (position, &dependency) in command.after.iter().enumerate() {
            write!(
                f,
                "{} {}",
                if position == 0 { " after" } else { "," },
                self.name(Target::Event(dependency))
            )?;
        }
        match command.hold {
            Some(Hold::Before(gate)) => write!(f, " held-by {}", self.gates[gate.index()])?,
            Some(Hold::During(gate)) => write!(f, " runs-until {}", self.gates[gate.index()])?,
            None => {}
        }
        command.reuses.map_or(Ok(()), |old| {
            write!(f, " reuses {}", self.name(Target::Event(old)))
        })?;
        f.write_str(if command.route == Route::Shortcut {
            " shortcut"
        } else {
            ""
        })
    }
}

impl Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        inflight_model::numbered_lines(&self.about)
            .try_for_each(|(_, line)| writeln!(f, "# {line}"))?;
        writeln!(f, "flight {VERSION}")?;
        for queue in &self.queues {
            write!(f, "queue {} {}", queue.name, queue.options.order)?;
            if queue.kind != QueueKind::Plain {
                write!(f, " {}", queue.kind)?;
            }
            writeln!(
                f,
                "{}",
                if queue.options.profiling {
                    " profiling"
                } else {
                    ""
                }
            )?;
        }
        for buffer in &self.buffers {
            writeln!(
                f,
                "buffer {} {}{}",
                buffer.name,
                buffer.bytes,
                if buffer.place == Place::Host {
                    " host"
                } else {
                    ""
                }
            )?;
        }
        self.gates
            .iter()
            .try_for_each(|gate| writeln!(f, "gate {gate}"))?;
        for graph in &self.graphs {
            write!(
                f,
                "graph {} on {}",
                graph.name,
                self.name(Target::Queue(graph.queue))
            )?;
            for (at, &op) in graph.ops.iter().enumerate() {
                f.write_str(if at == 0 { ": " } else { "; " })?;
                self.write_op(f, op)?;
            }
            writeln!(f)?;
        }
        self.steps.iter().try_for_each(|step| match step.thread {
            ThreadId::MAIN => writeln!(f, "{}", self.action_text(step.action)),
            thread => writeln!(f, "{thread}: {}", self.action_text(step.action)),
        })
    }
}
