//! The rules of form that hold whatever the schedule: what a step may name, and when.

use super::{Action, Command, Op, Scenario, Step, blocks};
use inflight_model::{
    CommandId, GateId, Hold, Kind, Malformed, Nanos, Place, Position, QueueId, Span, Target,
    ThreadId, limits,
};

type Checked = Result<(), String>;

fn ensure(holds: bool, message: &str) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(message.to_owned())
    }
}

#[inline]
pub(super) fn at_most(
    size: usize,
    limit: usize,
    what: &str,
    at: Position,
) -> Result<(), Malformed> {
    if size > limit {
        return Err(at.error(format!("a scenario has at most {limit} {what}")));
    }
    Ok(())
}

impl Scenario {
    /// Checks that every step is well formed. Parsing does this too.
    ///
    /// A valid scenario may still race or deadlock: see [`Plan`](super::Plan).
    pub fn validate(&self) -> Result<(), Malformed> {
        let bytes = self
            .buffers
            .iter()
            .fold(0, |sum: usize, buffer| sum.saturating_add(buffer.bytes));
        self.check_sizes(bytes, Position::default())?;
        let mut scope = Scope {
            scenario: self,
            thread: ThreadId::MAIN,
            first_of_block: 0,
            events: Vec::with_capacity(self.commands.len()),
            dropped_queues: vec![false; self.queues.len()],
            gates: vec![GateUse::default(); self.gates.len()],
        };
        for block in blocks(&self.steps) {
            scope.first_of_block = scope.events.len();
            block
                .iter()
                .try_for_each(|step| scope.step(step).map_err(|message| step.at.error(message)))?;
        }
        ensure(
            scope.events.len() == self.commands.len(),
            "expected a step for every command",
        )
        .map_err(|message| Position::default().error(message))
    }

    pub(super) fn check_sizes(&self, buffer_bytes: usize, at: Position) -> Result<(), Malformed> {
        let sizes = [
            (self.queues.len(), limits::QUEUES, "queues"),
            (self.gates.len(), limits::GATES, "gates"),
            (self.buffers.len(), limits::STEPS, "buffers"),
            (self.steps.len(), limits::STEPS, "steps"),
            (buffer_bytes, limits::BUFFER_BYTES, "bytes of buffers"),
        ];
        sizes
            .into_iter()
            .try_for_each(|(size, limit, what)| at_most(size, limit, what, at))
    }
}

#[derive(Clone, Copy, Default)]
struct GateUse {
    settled: bool,
    failed: bool,
    inside_a_command: bool,
}

struct Scope<'a> {
    scenario: &'a Scenario,
    thread: ThreadId,
    first_of_block: usize,
    /// For each command so far, the thread that submitted it, while its event exists.
    events: Vec<Option<ThreadId>>,
    dropped_queues: Vec<bool>,
    gates: Vec<GateUse>,
}

impl Scope<'_> {
    fn step(&mut self, step: &Step) -> Checked {
        self.thread = step.thread;
        ensure(
            step.thread.index() <= limits::THREADS,
            "expected a thread with a lower number",
        )?;
        let on_main = || {
            ensure(
                step.thread == ThreadId::MAIN,
                "only the main thread releases queues and buffers",
            )
        };
        let delay = |delay: Nanos| {
            if delay <= limits::DELAY {
                Ok(())
            } else {
                Err(format!("expected a delay of at most {}", limits::DELAY))
            }
        };
        if let Some(gate) = step.action.settles() {
            ensure(
                !self.gate(gate)?.settled,
                "a gate is opened or failed only once",
            )?;
            self.gate(gate)?.settled = true;
        }
        match step.action {
            Action::Submit(id) => {
                let command = self
                    .scenario
                    .commands
                    .get(id.index())
                    .filter(|_| id.index() == self.events.len());
                let command = command.ok_or("expected the next command in order")?;
                self.command(command)?;
                self.events
                    .push(command.event.is_some().then_some(self.thread));
                Ok(())
            }
            Action::Flush(queue) | Action::Empty(queue, _) | Action::Errors(queue) => {
                self.queue(queue)
            }
            Action::Wait(Target::Queue(queue)) | Action::Poll(Target::Queue(queue)) => {
                self.queue(queue)
            }
            Action::Wait(Target::Event(id))
            | Action::Poll(Target::Event(id))
            | Action::Status(id, _) => self.event(id),
            Action::Stamps(id) => {
                self.event(id)?;
                ensure(
                    self.scenario.command(id).op != Op::Blank,
                    "a blank event has no stamps",
                )
            }
            Action::Open(_) => Ok(()),
            Action::OpenAfter(_, time) | Action::Sleep(time) => delay(time),
            Action::Fail(gate) => self.note_gate(gate, |usage| usage.failed = true),
            Action::Read(span) | Action::Write(span, _) => self.span(span).map(drop),
            Action::Drop(Target::Event(id)) => self.consume(id),
            Action::Drop(Target::Queue(queue)) => {
                on_main().and(self.queue(queue))?;
                self.dropped_queues[queue.index()] = true;
                Ok(())
            }
            Action::Free(buffer) => on_main().and(self.span(Span::new(buffer, 0..0)).map(drop)),
        }
    }

    fn command(&mut self, command: &Command) -> Checked {
        self.queue(command.queue)?;
        command
            .after
            .iter()
            .try_for_each(|&dependency| self.event(dependency))?;
        let (input, output) = command.op.operands();
        let place = |span: Option<Span>| span.map(|span| self.span(span)).transpose();
        let places = [place(input)?, place(output)?];
        ensure(
            !input.zip(output).is_some_and(|(a, b)| a.overlaps(&b)),
            "the range read must not overlap the range written",
        )?;
        match command.op {
            Op::Kernel { .. } | Op::Fill { .. } => ensure(
                !places.contains(&Some(Place::Host)),
                "expected a device buffer: kernels and fills do not touch host buffers",
            )?,
            Op::HostTask { .. } => ensure(
                !places.contains(&Some(Place::Device)),
                "expected a host buffer: host tasks do not touch device buffers",
            )?,
            Op::Copy { from, to } => {
                ensure(from.len() == to.len(), "expected two ranges of one length")?;
                ensure(
                    places.contains(&Some(Place::Device)),
                    "expected a device buffer on one side of the copy",
                )?;
            }
            Op::Blank => ensure(
                command.event.is_some()
                    && command.after.is_empty()
                    && command.hold.is_none()
                    && command.reuses.is_none(),
                "a blank event has a name and no clauses",
            )?,
            Op::Marker | Op::Barrier => {}
        }
        match command.hold {
            Some(Hold::During(gate)) => {
                ensure(
                    matches!(command.op.kind(), Kind::Kernel | Kind::HostTask),
                    "only a kernel or a host task takes `runs-until`",
                )?;
                self.note_gate(gate, |usage| usage.inside_a_command = true)?;
            }
            Some(Hold::Before(gate)) => drop(self.gate(gate)?),
            None => {}
        }
        command.reuses.map_or(Ok(()), |old| {
            self.consume(old)?;
            let profiles = |command: &Command| {
                self.scenario.queues[command.queue.index()]
                    .options
                    .profiling
            };
            ensure(
                command.event.is_some(),
                "a command that reuses an event needs a name for it",
            )?;
            ensure(
                !command.after.contains(&old),
                "a command cannot wait for the event that it reuses",
            )?;
            ensure(
                profiles(command) == profiles(self.scenario.command(old)),
                "an event is reused only between queues that agree on profiling",
            )
        })
    }

    fn queue(&self, queue: QueueId) -> Checked {
        ensure(
            self.dropped_queues.get(queue.index()) == Some(&false),
            "expected a queue that has not been dropped",
        )
    }

    fn event(&self, id: CommandId) -> Checked {
        let owner = self
            .events
            .get(id.index())
            .copied()
            .flatten()
            .ok_or("expected an event that has not been dropped or reused")?;
        ensure(
            id.index() < self.first_of_block || owner == self.thread,
            "expected an event of this thread, or one from before the threads began",
        )
    }

    fn consume(&mut self, id: CommandId) -> Checked {
        self.event(id)?;
        ensure(
            self.thread == ThreadId::MAIN || id.index() >= self.first_of_block,
            "a thread drops or reuses only its own events",
        )?;
        self.events[id.index()] = None;
        Ok(())
    }

    fn gate(&mut self, gate: GateId) -> Result<&mut GateUse, String> {
        Ok(self
            .gates
            .get_mut(gate.index())
            .ok_or("expected a declared gate")?)
    }

    fn note_gate(&mut self, gate: GateId, note: fn(&mut GateUse)) -> Checked {
        let usage = self.gate(gate)?;
        note(usage);
        ensure(
            !(usage.failed && usage.inside_a_command),
            "a gate that fails holds commands only with `held-by`",
        )
    }

    fn span(&self, span: Span) -> Result<Place, String> {
        let buffer = self
            .scenario
            .buffers
            .get(span.buffer.index())
            .ok_or("expected a declared buffer")?;
        if span.fits(buffer.bytes) {
            Ok(buffer.place)
        } else {
            Err(format!(
                "expected a range within the {} bytes of `{}`, found {:?}",
                buffer.bytes,
                buffer.name,
                span.range()
            ))
        }
    }
}
