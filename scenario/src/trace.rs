//! A scenario's steps as events of the race detector, for validation and `check` alike.

use crate::syntax::{Action, Scenario};
use inflight_model::{
    Access, BufferId, CommandId, Contract, GateId, Hold, Kind, QueueId, ThreadId,
};
use inflight_races::{Actor, Conflict, Detector, Event, Precision, SignalId, Via};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

/// Carries order at a spawn or a join. Each gate has the signal with its own number.
const HAND_OVER: SignalId = SignalId(u64::MAX);

/// Carries order from the thread that submits a command to those that receive its event.
fn sending_of(id: CommandId) -> SignalId {
    SignalId(1 << u32::BITS | u64::from(id.0))
}

/// Tells the detector what a valid scenario does. Accesses are labelled with their steps.
///
/// An id beyond the scenario's commands is a barrier of the caller's own.
pub struct Tracer<'a> {
    scenario: &'a Scenario,
    detector: Detector<usize>,
    received: FxHashSet<CommandId>,
}

impl<'a> Tracer<'a> {
    /// Before the first step.
    pub fn new(scenario: &'a Scenario, contract: &Contract) -> Self {
        let mut this = Self {
            scenario,
            detector: Detector::new(*contract),
            received: (scenario.steps.iter())
                .filter_map(|step| match step.action {
                    Action::Receive(id) => Some(id),
                    _ => None,
                })
                .collect(),
        };
        for (at, queue) in scenario.queues.iter().enumerate() {
            this.emit(Event::Queue {
                queue: QueueId::at(at),
                order: queue.options.order,
            });
        }
        for (at, buffer) in scenario.buffers.iter().enumerate() {
            this.emit(Event::Buffer {
                buffer: BufferId::at(at),
                size: buffer.bytes,
                place: buffer.place,
            });
        }
        this
    }

    #[inline]
    fn emit(&mut self, event: Event<usize>) {
        let applied = self.detector.apply(event);
        debug_assert_eq!(applied, Ok(()), "validation has checked every id and range");
    }

    /// Orders all that `earlier` has done before all that `later` will do, as a spawn or a join does.
    pub fn order_threads(&mut self, earlier: ThreadId, later: ThreadId) {
        self.emit(Event::Signal {
            by: Actor::Thread(earlier),
            signal: HAND_OVER,
        });
        self.emit(Event::Await {
            by: Actor::Thread(later),
            signal: HAND_OVER,
        });
        self.emit(Event::ForgetSignal(HAND_OVER));
    }

    /// A thread submits a command with all its direct dependencies.
    pub fn submit(
        &mut self,
        by: ThreadId,
        command: CommandId,
        queue: QueueId,
        after: SmallVec<[CommandId; 4]>,
    ) {
        let declared = self.scenario.commands.get(command.index());
        let kind = declared.map_or(Kind::Barrier, |it| it.op.kind());
        self.emit(Event::Submit {
            by: Actor::Thread(by),
            command,
            queue,
            kind,
            after,
        });
        if self.received.contains(&command) {
            self.emit(Event::Signal {
                by: Actor::Thread(by),
                signal: sending_of(command),
            });
        }
    }

    /// A thread takes an event from the one that submitted it.
    pub fn receive(&mut self, by: ThreadId, id: CommandId) {
        self.emit(Event::Await {
            by: Actor::Thread(by),
            signal: sending_of(id),
        });
    }

    /// The command that `step` submitted starts, and accesses its operands.
    pub fn start(&mut self, id: CommandId, step: usize) {
        self.abandon(id);
        if id.index() < self.scenario.commands.len() {
            self.access(Actor::Command(id), Action::Submit(id), step);
        }
    }

    /// A command's turn comes, but it does not run. What follows it follows its dependencies too.
    pub fn abandon(&mut self, id: CommandId) {
        self.emit(Event::Start(id));
        if let Some(Hold::Before(gate)) = self.hold(id) {
            self.pass(id, gate);
        }
    }

    /// A command that has started ends.
    pub fn finish(&mut self, id: CommandId) {
        if let Some(Hold::During(gate)) = self.hold(id) {
            self.pass(id, gate);
        }
    }

    fn hold(&self, id: CommandId) -> Option<Hold> {
        self.scenario.commands.get(id.index())?.hold
    }

    fn pass(&mut self, id: CommandId, gate: GateId) {
        self.emit(Event::Await {
            by: Actor::Command(id),
            signal: SignalId(gate.0.into()),
        });
    }

    /// A thread opens or fails a gate.
    pub fn open(&mut self, by: ThreadId, gate: GateId) {
        self.emit(Event::Signal {
            by: Actor::Thread(by),
            signal: SignalId(gate.0.into()),
        });
    }

    /// A thread finds that commands have finished.
    pub fn synchronise(&mut self, by: ThreadId, commands: SmallVec<[CommandId; 4]>, via: Via) {
        self.emit(Event::Synchronise {
            by: Actor::Thread(by),
            commands,
            via,
        });
    }

    /// What `action` reads, writes or frees, if anything.
    pub fn access(&mut self, by: Actor, action: Action, label: usize) {
        let accesses = match action {
            Action::Submit(id) => self.scenario.accesses(self.scenario.command(id)),
            Action::Read(span) => smallvec![(span, Access::Read)],
            Action::Write(span, _) => smallvec![(span, Access::Write)],
            Action::Free(buffer) => return self.emit(Event::Free { by, buffer, label }),
            _ => return,
        };
        for (bytes, access) in accesses {
            self.emit(Event::Access {
                by,
                bytes,
                kind: access.into(),
                precision: Precision::Exact,
                mask: None,
                label,
            });
        }
    }

    /// Whether all that a command has done is ordered before the thread's next step.
    pub fn has_seen(&self, thread: ThreadId, command: CommandId) -> bool {
        self.detector
            .precedes(Actor::Command(command), Actor::Thread(thread))
    }

    /// Takes out the conflicts that were found since the last call.
    pub fn conflicts(&mut self) -> impl Iterator<Item = Conflict<usize>> {
        self.detector.conflicts()
    }
}
