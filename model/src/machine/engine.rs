//! Steps the model in constant time a step, for programs of any length.

use crate::{
    CommandId, Contract, Flushing, GateId, Hold, Kind, Order, QueueId, Status,
    machine::{Blocker, GateState, Graph, Machine, Phase, State, Step},
};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// Complete commands are forgotten no sooner than this many are kept.
const KEEP_AT_LEAST: usize = 1024;

/// Room for most generated scenarios, which each get an engine of their own.
const FIRST_SLOTS: usize = 48;

/// The model's graph and state, with the indexes that make stepping cheap.
///
/// It decides nothing about what is allowed; the model does. It picks no schedule either: its
/// owner takes steps from [`ready`](Self::ready) or [`step_toward`](Self::step_toward). `P` is
/// what the owner keeps with each unfinished command.
#[derive(Debug)]
pub struct Engine<P> {
    contract: Contract,
    graph: Graph,
    state: State,
    first: CommandId,
    slots: Vec<Slot<P>>,
    forget_at: usize,
    ready: Vec<CommandId>,
    queues: Vec<QueueIndex>,
    gates: Vec<SmallVec<[CommandId; 4]>>,
    /// The chain of blockers that the last search followed, so that the next one resumes there.
    trail: VecDeque<CommandId>,
}

#[derive(Debug)]
struct Slot<P> {
    payload: Option<P>,
    /// The commands that are blocked on this one.
    blocked: SmallVec<[CommandId; 4]>,
    finished_dependencies: u32,
    ready_at: Option<u32>,
}

#[derive(Debug, Default)]
struct QueueIndex {
    is_in_order: bool,
    /// Starts with the queue's oldest pending command.
    since_oldest_pending: VecDeque<CommandId>,
    unflushed: Vec<CommandId>,
}

impl<P> Engine<P> {
    /// An idle device under `contract`.
    pub fn new(contract: Contract) -> Self {
        Self {
            contract,
            graph: Graph::default(),
            state: State::default(),
            first: CommandId(0),
            slots: Vec::with_capacity(FIRST_SLOTS),
            forget_at: KEEP_AT_LEAST,
            ready: Vec::with_capacity(FIRST_SLOTS),
            queues: Vec::new(),
            gates: Vec::new(),
            trail: VecDeque::new(),
        }
    }

    /// Never forgets a complete command, so that its node and its queue's tail can still be read.
    #[must_use]
    pub fn keeping_history(mut self) -> Self {
        self.forget_at = usize::MAX;
        self
    }

    /// The model's transition function for the commands so far.
    #[inline]
    pub fn machine(&self) -> Machine<'_> {
        Machine {
            contract: &self.contract,
            graph: &self.graph,
        }
    }

    /// The model's state.
    #[inline]
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Creates a queue.
    pub fn add_queue(&mut self, order: Order) -> QueueId {
        self.queues.push(QueueIndex {
            is_in_order: order == Order::InOrder,
            ..QueueIndex::default()
        });
        self.graph.add_queue(order)
    }

    /// Creates a shut gate.
    pub fn add_gate(&mut self) -> GateId {
        self.gates.push(SmallVec::new());
        GateId::at(self.gates.len() - 1)
    }

    /// Submits a command.
    #[inline(always)] // Spares the payload a copy.
    pub fn submit(
        &mut self,
        queue: QueueId,
        kind: Kind,
        after: &[CommandId],
        hold: Option<Hold>,
        payload: P,
    ) -> CommandId {
        if self.slots.len() >= self.forget_at {
            self.forget_complete();
        }
        let command = self.graph.add(queue, kind, after, hold);
        self.transition(|machine, state| machine.submit(state, command));
        let phase = self.state.phase(command);
        let payload = phase.is_pending().then_some(payload);
        self.slots.push(Slot {
            payload,
            blocked: SmallVec::new(),
            finished_dependencies: 0,
            ready_at: None,
        });
        if phase.is_pending() {
            let index = &mut self.queues[queue.index()];
            index.since_oldest_pending.push_back(command);
            if phase == Phase::Unflushed {
                index.unflushed.push(command);
            }
            self.file(command);
        }
        command
    }

    /// Flushes a queue, as a flush does and as a wait does when it begins.
    pub fn flush(&mut self, queue: QueueId) {
        if self.contract.flushing != Flushing::AtSubmit {
            let machine = Machine {
                contract: &self.contract,
                graph: &self.graph,
            };
            machine.flush(
                &mut self.state,
                self.queues[queue.index()].unflushed.drain(..),
            );
        }
    }

    /// Opens or fails a gate, if it is still shut.
    pub fn settle_gate(&mut self, gate: GateId, how: GateState) {
        self.transition(|machine, state| machine.settle_gate(state, gate, how));
        for command in std::mem::take(&mut self.gates[gate.index()]) {
            self.file(command);
        }
    }

    /// Loses the device: every unfinished and later command can only fail.
    pub fn lose_device(&mut self) {
        self.transition(|machine, state| machine.lose_device(state));
        self.graph.commands().for_each(|command| self.file(command));
    }

    /// The commands that may take a step now, flushed or not. One that becomes ready goes to the
    /// end, and a step removes no other command than its own, whose place the last one takes.
    #[inline]
    pub fn ready(&self) -> &[CommandId] {
        &self.ready
    }

    /// The step that `command` may take now.
    #[inline]
    pub fn next_step(&self, command: CommandId) -> Result<Step, Blocker> {
        let slot = self.slot_index(command).ok_or(Blocker::NotPending)?;
        self.machine().next_step_from(
            &self.state,
            command,
            self.slots[slot].finished_dependencies as usize,
        )
    }

    /// A step that `command` cannot finish without. Taking only these is the latest schedule.
    ///
    /// The error is the gate in the way, or [`Blocker::NotPending`] once the command has finished.
    pub fn step_toward(&mut self, command: CommandId) -> Result<Step, Blocker> {
        if self.trail.front() != Some(&command) {
            // A host that asks about each new command of a chain only makes the trail longer.
            match self.next_step(command) {
                Err(Blocker::Dependency(at))
                    if self.trail.front() == Some(&self.graph.node(command).dependencies[at]) => {}
                _ => self.trail.clear(),
            }
            self.trail.push_front(command);
        }
        while let Some(&nearest) = self.trail.back() {
            match self.next_step(nearest) {
                Err(Blocker::Dependency(at)) => self.trail.push_back(self.in_the_way(nearest, at)),
                Err(Blocker::NotPending) => drop(self.trail.pop_back()),
                found => return found,
            }
        }
        Err(Blocker::NotPending)
    }

    /// What must finish before a command whose dependency `at` has not. In order, the chain of
    /// dependencies leads to the queue's oldest pending command.
    fn in_the_way(&self, command: CommandId, at: usize) -> CommandId {
        let node = self.graph.node(command);
        let is_in_order = self.queues[node.queue.index()].is_in_order;
        self.oldest_pending(node.queue)
            .filter(|&oldest| is_in_order && oldest < command)
            .unwrap_or(node.dependencies[at])
    }

    /// Takes an allowed step. A command that finishes or fails gives its payload back.
    #[inline]
    pub fn apply(&mut self, step: Step) -> Option<P> {
        let command = step.command();
        let slot = self.slot_index(command)?;
        let was_lost = self.state.is_lost();
        self.transition(|machine, state| machine.apply(state, step));
        self.file(command);
        if matches!(step, Step::Start(_)) {
            return None;
        }
        if self.state.is_lost() && !was_lost {
            self.lose_device();
        }
        for blocked in std::mem::take(&mut self.slots[slot].blocked) {
            self.file(blocked);
        }
        let pending = &mut self.queues[self.graph.node(command).queue.index()].since_oldest_pending;
        while pending
            .front()
            .is_some_and(|&oldest| self.state.phase(oldest).is_finished())
        {
            pending.pop_front();
        }
        self.slots[slot].payload.take()
    }

    /// What was submitted with an unfinished command.
    #[inline]
    pub fn payload(&mut self, command: CommandId) -> Option<&mut P> {
        let slot = self.slot_index(command)?;
        self.slots[slot].payload.as_mut()
    }

    /// The most telling status that a query may show.
    #[inline]
    pub fn status(&self, command: CommandId) -> Status {
        self.machine().status(&self.state, command)
    }

    /// The oldest unfinished command of a queue. With none, the queue is empty.
    #[inline]
    pub fn oldest_pending(&self, queue: QueueId) -> Option<CommandId> {
        self.queues[queue.index()]
            .since_oldest_pending
            .front()
            .copied()
    }

    #[inline]
    fn transition(&mut self, change: impl FnOnce(Machine<'_>, &mut State)) {
        change(
            Machine {
                contract: &self.contract,
                graph: &self.graph,
            },
            &mut self.state,
        );
    }

    #[inline]
    fn slot_index(&self, command: CommandId) -> Option<usize> {
        command.index().checked_sub(self.first.index())
    }

    /// Files a command as ready, or under the one thing that blocks it.
    fn file(&mut self, command: CommandId) {
        let Some(slot) = self.slot_index(command) else {
            return;
        };
        let next = self.next_step(command);
        match (next.is_ok(), self.slots[slot].ready_at) {
            (true, None) => {
                self.slots[slot].ready_at = Some(self.ready.len() as u32);
                self.ready.push(command);
            }
            (false, Some(at)) => {
                self.slots[slot].ready_at = None;
                self.ready.swap_remove(at as usize);
                if let Some(moved) = self.ready.get(at as usize) {
                    self.slots[moved.index() - self.first.index()].ready_at = Some(at);
                }
            }
            _ => {}
        }
        match next {
            Err(Blocker::Gate(gate)) => self.gates[gate.index()].push(command),
            Err(Blocker::Dependency(at)) => {
                self.slots[slot].finished_dependencies = at as u32;
                let dependency = self.graph.node(command).dependencies[at];
                self.slots[dependency.index() - self.first.index()]
                    .blocked
                    .push(command);
            }
            Ok(_) | Err(Blocker::NotPending) => {}
        }
    }

    fn forget_complete(&mut self) {
        let first = self.state.forget_complete();
        self.graph.forget_before(first);
        self.slots.drain(..first.index() - self.first.index());
        self.first = first;
        for queue in &mut self.queues {
            queue.unflushed.retain(|command| *command >= first);
        }
        self.forget_at = KEEP_AT_LEAST
            .max(2 * self.slots.len())
            .max(self.queues.len());
    }
}
