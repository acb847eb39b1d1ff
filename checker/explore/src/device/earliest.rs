//! The model on its earliest schedule, which tells which commands cannot finish until a host thread
//! opens a gate or ends a host task. These are *held*, and every other command is *free*.

use inflight_model::{
    Api, CommandId, GateId, Hold, Kind, Order, QueueId,
    machine::{Engine, GateState, Phase, Step},
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::task::Waker;

const QUEUE: QueueId = QueueId(0);

/// A free command would finish at once, so only the held ones are given to the engine.
pub(super) struct Earliest {
    engine: Engine<Option<CommandId>>,
    held: FxHashMap<CommandId, Held>,
}

struct Held {
    /// Its id in the engine.
    id: CommandId,
    /// What keeps it running until [`Earliest::end`].
    end: Option<GateId>,
    wakers: Vec<Waker>,
}

/// What a change sets going. It is acted on once the run is no longer borrowed.
#[derive(Default)]
#[must_use]
pub(crate) struct Released {
    /// The lasting commands that have started, oldest first.
    pub started: Vec<CommandId>,
    pub wakers: Vec<Waker>,
}

impl Default for Earliest {
    fn default() -> Self {
        let mut engine = Engine::new(Api::Full.contract());
        engine.add_queue(Order::OutOfOrder);
        let held = FxHashMap::default();
        Self { engine, held }
    }
}

impl Earliest {
    pub fn add_gate(&mut self) -> GateId {
        self.engine.add_gate()
    }

    /// Adds a command behind any shut `gate`. One that `lasts` runs until it is [ended](Self::end).
    #[inline]
    pub fn add(
        &mut self,
        command: CommandId,
        dependencies: &[CommandId],
        gate: Option<GateId>,
        lasts: bool,
    ) -> Released {
        if gate.is_none() && !lasts && dependencies.iter().all(|it| self.is_free(*it)) {
            return Released::default();
        }
        let held = dependencies.iter().filter_map(|it| self.held.get(it));
        let mut after: SmallVec<[_; 4]> = held.map(|it| it.id).collect();
        let engine = &mut self.engine;
        // The model gives a command one hold, so the gate holds a new dependency.
        let before = gate.map(Hold::Before);
        after.extend(before.map(|_| engine.submit(QUEUE, Kind::Kernel, &[], before, None)));
        let end = lasts.then(|| engine.add_gate());
        let during = end.map(Hold::During);
        let id = engine.submit(QUEUE, Kind::Kernel, &after, during, Some(command));
        let wakers = Vec::new();
        self.held.insert(command, Held { id, end, wakers });
        self.run_until_idle()
    }

    #[inline]
    pub fn is_free(&self, command: CommandId) -> bool {
        self.held.is_empty() || !self.held.contains_key(&command)
    }

    pub fn holds_nothing(&self) -> bool {
        self.held.is_empty()
    }

    pub fn can_start(&self, command: CommandId) -> bool {
        (self.held.get(&command))
            .is_none_or(|it| self.engine.state().phase(it.id) == Phase::Running)
    }

    /// Keeps `waker` until the command is free. If it is already, the waker comes back.
    pub fn park(&mut self, command: CommandId, waker: Waker) -> Option<Waker> {
        let Some(held) = self.held.get_mut(&command) else {
            return Some(waker);
        };
        held.wakers.push(waker);
        None
    }

    pub fn open(&mut self, gates: impl IntoIterator<Item = GateId>) -> Released {
        for gate in gates {
            self.engine.settle_gate(gate, GateState::Open);
        }
        self.run_until_idle()
    }

    pub fn end(&mut self, command: CommandId) -> Released {
        self.open(self.held.get(&command).and_then(|held| held.end))
    }

    fn run_until_idle(&mut self) -> Released {
        let mut released = Released::default();
        while let Some(&id) = self.engine.ready().last()
            && let Ok(step) = self.engine.next_step(id)
        {
            let command = self.engine.payload(id).copied().flatten();
            self.engine.apply(step);
            match (step, command) {
                (_, None) => {}
                (Step::Start(_), Some(command)) => {
                    (released.started).extend(self.held[&command].end.map(|_| command));
                }
                (_, Some(command)) => {
                    let wakers = self.held.remove(&command).map(|held| held.wakers);
                    released.wakers.extend(wakers.into_iter().flatten());
                }
            }
        }
        released.started.sort_unstable();
        released
    }
}
