//! Queues, gates and commands, on the model's [`Engine`].
//!
//! The engine takes the latest schedule: nothing finishes until a wait or a query result needs it
//! to, which leaves every later result possible. A command's effect on memory may come sooner,
//! since its timing cannot change what it computes, short of a race.

mod atomics;
mod earliest;
mod stamps;

pub(crate) use earliest::Released;

use crate::{
    log::{Label, Site},
    search::{Resource, Search},
};
use atomics::Atomics;
use earliest::Earliest;
use inflight_model::{
    Access, Api, CommandId, GateId, Hold, Kind, Order, QueueId, QueueOptions, Span, Stamps, Status,
    machine::{Engine, GateState, Node, Phase, Step},
};
use inflight_sim_backend::Effect;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stamps::Stopwatch;
use std::{collections::BTreeSet, task::Waker};

pub(crate) type Accesses = SmallVec<[(Span, Access); 4]>;

pub(crate) struct Gate {
    pub site: Site,
    pub state: GateState,
    /// Its counterpart on the earliest schedule.
    early: GateId,
    holding: Vec<CommandId>,
}

pub(crate) struct Command {
    pub label: Label,
    /// If it is going to fail, the command at which the failure starts.
    pub cause: Option<CommandId>,
    /// Whether it is no user's command, but stands for all the work of an out-of-order queue.
    is_summary: bool,
    /// Whether its effect has begun, or has been skipped.
    has_begun: bool,
    /// Whether the device was lost before it could start.
    is_cancelled: bool,
}

/// Where a command goes.
#[derive(Clone, Copy)]
pub(crate) struct Placement<'a> {
    pub queue: QueueId,
    pub kind: Kind,
    pub after: &'a [CommandId],
    pub gate: Option<GateId>,
}

/// How far a command must come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aim {
    /// It runs, or is about to fail without running.
    Running,
    /// Its effect has taken place.
    Begun,
    Finished,
}

pub(crate) struct Device {
    engine: Engine<()>,
    earliest: Earliest,
    commands: Vec<Command>,
    /// The effects that wait for their turn.
    deferred: FxHashMap<CommandId, (Effect, Accesses)>,
    profiling: Vec<bool>,
    gates: Vec<Gate>,
    /// The commands whose own gate is shut.
    gated: BTreeSet<CommandId>,
    atomics: Option<Box<Atomics>>,
    stopwatch: Stopwatch,
    is_lost: bool,
    /// Whether the search is told which step finishes a command.
    progress_shows: bool,
}

impl Device {
    pub fn new(progress_shows: bool) -> Self {
        Self {
            engine: Engine::new(Api::Full.contract()).keeping_history(),
            earliest: Earliest::default(),
            commands: Vec::new(),
            deferred: FxHashMap::default(),
            profiling: Vec::new(),
            gates: Vec::new(),
            gated: BTreeSet::new(),
            atomics: None,
            stopwatch: Stopwatch::default(),
            is_lost: false,
            progress_shows,
        }
    }

    pub fn add_queue(&mut self, options: QueueOptions) -> QueueId {
        self.profiling.push(options.profiling);
        self.engine.add_queue(options.order)
    }

    pub fn order(&self, queue: QueueId) -> Order {
        self.engine.machine().graph.tail(queue).order()
    }

    /// Commands that, with their dependencies, include all of the queue's work.
    pub fn work_of(&self, queue: QueueId) -> &[CommandId] {
        self.engine.machine().graph.tail(queue).all_work()
    }

    pub fn add_gate(&mut self, site: Site) -> GateId {
        self.gates.push(Gate {
            site,
            state: GateState::Shut,
            early: self.earliest.add_gate(),
            holding: Vec::new(),
        });
        self.engine.add_gate()
    }

    pub fn gate(&self, gate: GateId) -> &Gate {
        &self.gates[gate.index()]
    }

    pub fn settle_gate(&mut self, id: GateId, how: GateState) -> Released {
        let gate = &mut self.gates[id.index()];
        gate.state = how;
        for command in gate.holding.drain(..) {
            self.gated.remove(&command);
        }
        self.engine.settle_gate(id, how);
        self.earliest.open([gate.early])
    }

    /// Whether it can show which of two threads made a command finish, with no query.
    pub fn has_gates_or_atomics(&self) -> bool {
        !self.gates.is_empty() || self.atomics.as_ref().is_some_and(|it| it.has_any())
    }

    #[inline]
    pub fn next_command(&self) -> CommandId {
        CommandId::at(self.commands.len())
    }

    #[inline]
    pub fn command(&self, command: CommandId) -> &Command {
        &self.commands[command.index()]
    }

    #[inline]
    pub fn node(&self, command: CommandId) -> &Node {
        self.engine.machine().graph.node(command)
    }

    /// Adds a command. One that `lasts` cannot finish until it is [ended](Self::end).
    #[inline]
    pub fn submit(&mut self, to: Placement<'_>, label: Label, lasts: bool) -> Released {
        let gate = to.gate.filter(|_| !self.is_lost);
        let id = (self.engine).submit(to.queue, to.kind, to.after, gate.map(Hold::Before), ());
        self.commands.push(Command {
            label,
            cause: None,
            is_summary: false,
            has_begun: false,
            is_cancelled: self.is_lost,
        });
        if self.profiling[to.queue.index()] {
            self.stopwatch.submit(id);
        }
        let gate = gate.map(|gate| &mut self.gates[gate.index()]);
        let shut = gate.filter(|it| it.state == GateState::Shut).map(|gate| {
            gate.holding.push(id);
            self.gated.insert(id);
            gate.early
        });
        let dependencies = &self.engine.machine().graph.node(id).dependencies;
        self.earliest.add(id, dependencies, shut, lasts)
    }

    /// Makes the marker that was just submitted stand for the work before it.
    pub fn summarise(&mut self, marker: CommandId) {
        let command = &mut self.commands[marker.index()];
        (command.is_summary, command.is_cancelled) = (true, false);
    }

    /// Whether the effect of a new command can take place at once.
    #[inline]
    pub fn can_begin(&self, command: CommandId) -> bool {
        let mut dependencies = self.node(command).dependencies.iter();
        self.is_free(command) && dependencies.all(|it| self.command(*it).has_begun)
    }

    /// Keeps an effect until its turn. If `reorders`, other atomic kernels may overtake it.
    pub fn defer(&mut self, id: CommandId, effect: Effect, accesses: Accesses, reorders: bool) {
        if reorders || self.atomics.is_some() {
            let atomic = (accesses.iter()).filter(|it| reorders && it.1 == Access::Atomic);
            let dependencies = &self.engine.machine().graph.node(id).dependencies;
            let atomics = self.atomics.get_or_insert_default();
            atomics.add(id, dependencies, atomic.map(|it| it.0).collect());
        }
        self.deferred.insert(id, (effect, accesses));
    }

    /// The commands whose effects wait for their turn, oldest first.
    pub fn deferred(&self) -> BTreeSet<CommandId> {
        self.deferred.keys().copied().collect()
    }

    pub fn take_deferred(&mut self, command: CommandId) -> (Effect, Accesses) {
        if let Some(atomics) = &mut self.atomics {
            atomics.remove(command);
        }
        self.deferred.remove(&command).unwrap_or_default()
    }

    /// Takes the effect of a command that will not begin.
    pub fn take_effect(&mut self, command: CommandId) -> Option<Effect> {
        Some(self.deferred.remove(&command)?.0)
    }

    /// Begins a command whose dependencies have. Tells whether it starts, and so may touch memory.
    #[inline]
    pub fn begin(&mut self, id: CommandId) -> bool {
        let earlier = self.earlier_failure(id);
        let command = &mut self.commands[id.index()];
        let earlier = earlier.or(command.is_cancelled.then_some(id));
        (command.cause, command.has_begun) = (earlier.or(command.cause), true);
        self.stopwatch.start(id);
        earlier.is_none()
    }

    /// Where the failure starts that keeps a command from starting.
    #[inline]
    fn earlier_failure(&self, id: CommandId) -> Option<CommandId> {
        let mut dependencies = self.node(id).dependencies.iter();
        let own = self.has_failed_gate(id).then_some(id);
        own.or_else(|| dependencies.find_map(|it| self.command(*it).cause))
    }

    /// Lets a lasting command finish.
    pub fn end(&mut self, command: CommandId) -> Released {
        self.stopwatch.end(command);
        self.earliest.end(command)
    }

    /// A fault strikes a command that has not finished.
    pub fn fail(&mut self, command: CommandId) {
        self.commands[command.index()].cause.get_or_insert(command);
    }

    #[inline]
    pub fn has_failed_gate(&self, command: CommandId) -> bool {
        (self.node(command).hold).is_some_and(|it| self.gate(it.gate()).state == GateState::Failed)
    }

    /// The commands that have not finished, oldest first.
    pub fn pending(&self) -> Vec<CommandId> {
        let commands = self.engine.machine().graph.commands();
        commands.filter(|it| !self.is_finished(*it)).collect()
    }

    /// Whether `command` needs nothing but a step or two of its own to finish.
    pub fn is_next(&self, command: CommandId) -> bool {
        self.is_free(command) && self.engine.next_step(command).is_ok()
    }

    /// Loses the device: every unfinished and later command fails, in the order of dependencies.
    pub fn lose(&mut self) -> Released {
        for id in self.pending() {
            let can_start = self.earliest.can_start(id);
            if let Ok(step @ Step::Start(_)) = self.engine.next_step(id) {
                self.engine.apply(step);
            }
            if self.command(id).is_summary {
                self.commands[id.index()].cause = self.earlier_failure(id);
            } else {
                self.commands[id.index()].is_cancelled = !can_start;
                self.fail(id);
            }
        }
        self.is_lost = true;
        self.gated.clear();
        for gate in (0..self.gates.len()).map(GateId::at) {
            self.engine.settle_gate(gate, GateState::Failed);
        }
        self.earliest.open(self.gates.iter().map(|gate| gate.early))
    }

    #[inline]
    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Whether the command could finish with no help from a host thread.
    #[inline]
    pub fn is_free(&self, command: CommandId) -> bool {
        self.earliest.is_free(command)
    }

    pub fn can_start(&self, command: CommandId) -> bool {
        self.earliest.can_start(command)
    }

    /// Keeps `waker` until the command is free. If it is already, the waker comes back.
    pub fn park(&mut self, command: CommandId, waker: Waker) -> Option<Waker> {
        self.earliest.park(command, waker)
    }

    pub fn status(&self, command: CommandId) -> Status {
        self.engine.status(command)
    }

    pub fn stamps(&self, command: CommandId) -> Option<Stamps> {
        self.stopwatch.get(command)
    }

    fn is_finished(&self, command: CommandId) -> bool {
        self.engine.state().phase(command).is_finished()
    }

    /// The newest of the user's commands that `command` stands for and that is not finished.
    pub fn unfinished_part(&self, mut command: CommandId) -> Option<CommandId> {
        while !self.is_finished(command) && self.command(command).is_summary {
            let dependencies = self.node(command).dependencies.iter();
            command = dependencies.copied().rfind(|it| !self.is_finished(*it))?;
        }
        (!self.is_finished(command)).then_some(command)
    }

    /// An older command behind a shut gate, on which a device might stall `command`.
    pub fn staller(&self, command: CommandId) -> Option<CommandId> {
        let oldest = *self.gated.first()?;
        (oldest < self.unfinished_part(command)?).then_some(oldest)
    }

    /// Steps the engine until each goal is reached, the last one first, or until the effect of some
    /// command is due. That command must [begin](Self::begin) before the next call.
    pub fn pursue(
        &mut self,
        goals: &mut SmallVec<[(CommandId, Aim); 2]>,
        search: &mut Search,
    ) -> Option<CommandId> {
        loop {
            let (goal, aim) = *goals.last()?;
            let Ok(step) = self.engine.step_toward(goal) else {
                self.note_progress(goal, Access::Read, search);
                goals.pop();
                continue;
            };
            let id = step.command();
            let aim = if id == goal { aim } else { Aim::Finished };
            match (step, aim, self.command(id).has_begun) {
                (Step::Start(_), ..) if !self.is_lost => _ = self.engine.apply(step),
                (_, Aim::Running, _) | (_, Aim::Begun, true) => {
                    self.note_progress(id, Access::Read, search);
                    goals.pop();
                }
                (_, Aim::Begun, false) => return Some(id),
                (_, Aim::Finished, false) => {
                    let atomics = self.atomics.as_mut();
                    match atomics.and_then(|it| it.overtaker(id, &self.earliest, search)) {
                        Some(other) => goals.push((other, Aim::Begun)),
                        None => return Some(id),
                    }
                }
                (_, Aim::Finished, true) => self.finish(id, search),
            }
        }
    }

    #[inline]
    fn finish(&mut self, id: CommandId, search: &mut Search) {
        let fails = self.command(id).cause.is_some();
        debug_assert!(fails || self.is_lost || self.engine.state().phase(id) == Phase::Running);
        (self.engine).apply([Step::Finish, Step::Fail][usize::from(fails)](id));
        self.note_progress(id, Access::Write, search);
        if self.atomics.as_ref().is_some_and(|it| it.has_overtaken()) {
            search.touch(Resource::Atomics, Access::Read);
        }
    }

    /// Finding a command finished depends on the step that finished it.
    #[inline]
    fn note_progress(&self, command: CommandId, access: Access, search: &mut Search) {
        if self.progress_shows {
            let node = self.node(command);
            search.touch(Resource::Progress(node.queue), access);
            for dependency in &node.dependencies {
                let queue = self.node(*dependency).queue;
                search.touch(Resource::Progress(queue), Access::Read);
            }
        }
    }
}
