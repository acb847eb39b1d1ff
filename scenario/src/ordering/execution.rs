//! Runs each command as soon as its gates and its dependencies let it.

use crate::{Action, Scenario, Tracer, contents::Contents};
use inflight_model::{CommandId, Contract, GateId, QueueId, ThreadId};
use inflight_races::{Actor, Conflict, Via};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

type Commands = SmallVec<[CommandId; 4]>;

pub(super) struct Execution<'a> {
    scenario: &'a Scenario,
    tracer: Tracer<'a>,
    /// For each command, and then for each barrier of [`add_barrier`](Self::add_barrier).
    has_run: Vec<bool>,
    /// What each of those barriers stands for.
    barriers: Vec<Commands>,
    is_open: Vec<bool>,
    waiting: FxHashMap<Blocker, Vec<Waiting>>,
    /// Absent if a failure leaves them open.
    contents: Option<Contents>,
}

/// A command that has yet to run.
struct Waiting {
    id: CommandId,
    step: usize,
    /// Those of its dependencies that it has not yet found to have run.
    after: Commands,
}

/// The one thing that a waiting command is filed under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Blocker {
    Gate(GateId),
    Command(CommandId),
}

impl<'a> Execution<'a> {
    pub fn new(scenario: &'a Scenario, contract: &Contract) -> Self {
        Self {
            scenario,
            tracer: Tracer::new(scenario, contract),
            has_run: vec![false; scenario.commands.len()],
            barriers: Vec::new(),
            is_open: vec![false; scenario.gates.len()],
            waiting: FxHashMap::default(),
            contents: (!scenario.breaks_device()).then(|| Contents::new(scenario)),
        }
    }

    pub fn order_threads(&mut self, earlier: ThreadId, later: ThreadId) {
        self.tracer.order_threads(earlier, later);
    }

    pub fn synchronise(&mut self, by: ThreadId, commands: Commands, via: Via) {
        self.tracer.synchronise(by, commands, via);
    }

    pub fn receive(&mut self, by: ThreadId, id: CommandId) {
        self.tracer.receive(by, id);
    }

    pub fn first_conflict(&mut self) -> Option<Conflict<usize>> {
        self.tracer.conflicts().next()
    }

    pub fn has_seen(&self, thread: ThreadId, id: CommandId) -> bool {
        match id.index().checked_sub(self.scenario.commands.len()) {
            Some(barrier) => self.barriers[barrier]
                .iter()
                .all(|&id| self.has_seen(thread, id)),
            None => self.tracer.has_seen(thread, id),
        }
    }

    /// Carries out a thread's read, write or free. Returns what a read sees, if that is determined.
    pub fn access(&mut self, by: ThreadId, action: Action, step: usize) -> Option<&[u8]> {
        self.tracer.access(Actor::Thread(by), action, step);
        let contents = self.contents.as_mut()?;
        match action {
            Action::Read(span) => return Some(contents.bytes(span)),
            Action::Write(span, value) => contents.bytes(span).fill(value),
            _ => {}
        }
        None
    }

    pub fn submit(&mut self, by: ThreadId, id: CommandId, after: Commands, step: usize) {
        self.tracer
            .submit(by, id, self.scenario.command(id).queue, after.clone());
        self.run(Waiting { id, step, after });
    }

    /// Submits a barrier that the scenario does not have, on the main thread.
    pub fn add_barrier(&mut self, queue: QueueId, after: Commands, step: usize) -> CommandId {
        let id = CommandId::at(self.has_run.len());
        self.has_run.push(false);
        self.barriers.push(after.clone());
        self.tracer.submit(ThreadId::MAIN, id, queue, after.clone());
        self.run(Waiting { id, step, after });
        id
    }

    /// Runs what waited for `gate`, and what waited for that, in the order of the steps.
    pub fn open(&mut self, by: ThreadId, gate: GateId) {
        self.tracer.open(by, gate);
        self.is_open[gate.index()] = true;
        let (mut ready, mut gone) = (BTreeMap::new(), Some(Blocker::Gate(gate)));
        loop {
            let behind = gone
                .and_then(|gone| self.waiting.remove(&gone))
                .unwrap_or_default();
            ready.extend(behind.into_iter().map(|it| ((it.step, it.id), it)));
            let Some(((_, id), waiting)) = ready.pop_first() else {
                return;
            };
            self.run(waiting);
            gone = self.has_run[id.index()].then_some(Blocker::Command(id));
        }
    }

    /// Runs a command, or files it under what it waits for.
    fn run(&mut self, mut waiting: Waiting) {
        while waiting
            .after
            .last()
            .is_some_and(|id| self.has_run[id.index()])
        {
            waiting.after.pop();
        }
        let command = self.scenario.commands.get(waiting.id.index());
        let gate = command.and_then(|it| it.hold).map(|hold| hold.gate());
        let shut = gate
            .filter(|gate| !self.is_open[gate.index()])
            .map(Blocker::Gate);
        if let Some(blocker) = waiting.after.last().copied().map(Blocker::Command).or(shut) {
            return self
                .waiting
                .entry(blocker)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(waiting);
        }
        self.tracer.start(waiting.id, waiting.step);
        self.tracer.finish(waiting.id);
        self.has_run[waiting.id.index()] = true;
        if let Some((contents, command)) = self.contents.as_mut().zip(command) {
            contents.apply(self.scenario, waiting.id, &command.op);
        }
    }
}
