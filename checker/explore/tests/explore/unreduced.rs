//! The reference search: every interleaving of the host's operations with every step of the model.
//! It shares nothing with `explore` but the model, and keeps happens-before as plain sets.

use crate::programs::{LISTS, Op, Program, REFUSED, Seen, Work, pick, salt, update};
use inflight_model::{
    Access, Api, CommandId, Contract, GateId, Hold, Kind, QueueId, Status,
    machine::{GateState, Graph, Machine, Phase, State, Step},
};
use rustc_hash::FxHashSet;
use std::{collections::BTreeSet, ops::Range};

const GATE: GateId = GateId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Race,
    Stuck,
    /// Stuck if the device does nothing that is newer than a command behind a shut gate.
    Stalled,
}

/// Accesses, by their salts.
type Past = u64;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Command {
    work: Work,
    salt: u8,
    past: Past,
    has_acted: bool,
    faults: bool,
    shown_running: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Thread {
    at: usize,
    past: Past,
    events: Vec<CommandId>,
    awaited: Option<Vec<CommandId>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct World {
    graph: Graph,
    state: State,
    commands: Vec<Command>,
    threads: [Thread; LISTS],
    has_forked: bool,
    opener: Past,
    flag: Option<Past>,
    holder: Option<usize>,
    /// The past of the last unlock.
    lock: Past,
    faults: u32,
    accesses: BTreeSet<(u8, usize, u8)>,
    has_raced: bool,
    seen: Seen,
}

/// Every way for the program to end well, and every fault that it can meet.
pub fn search(program: &Program) -> (BTreeSet<Seen>, BTreeSet<Fault>) {
    let contract = Api::Full.contract();
    let mut start = World::default();
    program
        .orders
        .iter()
        .for_each(|order| _ = start.graph.add_queue(*order));
    let (mut ends, mut faults) = (BTreeSet::new(), BTreeSet::new());
    let (mut visited, mut stack) = (FxHashSet::default(), vec![start]);
    while let Some(world) = stack.pop() {
        if world.has_raced {
            faults.insert(Fault::Race);
        } else if !visited.contains(&world) {
            let before = stack.len();
            world.device_steps(&contract, &mut stack);
            let before_hosts = stack.len();
            let has_ended = |list: usize| world.threads[list].at >= program.ops[list].len();
            let lists = if world.has_forked { 1..LISTS } else { 0..1 };
            for list in lists.clone().filter(|list| !has_ended(*list)) {
                world.host_step(&contract, program, list, &mut stack);
            }
            if let Some(holder) = world.holder.filter(|holder| has_ended(*holder)) {
                let lock = world.threads[holder].past;
                stack.push(World {
                    holder: None,
                    lock,
                    ..world.clone()
                });
            }
            let is_over = world.holder.is_none() && lists.clone().all(has_ended);
            if is_over && !world.has_forked {
                let mut next = world.clone();
                let forked = Thread {
                    at: 0,
                    ..world.threads[0].clone()
                };
                next.threads[1..].fill(forked);
                next.has_forked = true;
                stack.push(next);
            } else if is_over && world.state.gate(GATE) == GateState::Shut {
                let (mut next, past) = (
                    world.clone(),
                    world
                        .threads
                        .iter()
                        .fold(0, |all, thread| all | thread.past),
                );
                next.settle(&contract, GateState::Open, past);
                stack.push(next);
            } else if stack.len() == before && is_over {
                let mut seen = world.seen.clone();
                if world.state.is_lost() {
                    (seen.cells, seen.is_lost) = (Default::default(), true);
                }
                ends.insert(seen);
            } else if stack.len() == before {
                faults.insert(Fault::Stuck);
            } else if stack.len() == before_hosts && world.may_stall(&contract, program, lists) {
                faults.insert(Fault::Stalled);
            }
            if world.faults < program.faults {
                let (mut next, graph) = (world.clone(), &world.graph);
                let contract = &contract;
                Machine { contract, graph }.lose_device(&mut next.state);
                next.faults = 1;
                stack.push(next);
            }
            visited.insert(world);
        }
    }
    (ends, faults)
}

impl World {
    /// Whether each step that the device could take is newer than a command behind the shut gate,
    /// and no thread polls an event that those steps would finish.
    fn may_stall(&self, contract: &Contract, program: &Program, mut lists: Range<usize>) -> bool {
        let (graph, mut idle) = (&self.graph, self.state.clone());
        let machine = Machine { contract, graph };
        while let Some(step) = { machine.steps(&idle).next() } {
            machine.apply(&mut idle, step);
        }
        let polls_free_work = |list: usize| match program.ops[list].get(self.threads[list].at) {
            Some(Op::Poll(back)) => pick(&self.threads[list].events, *back)
                .is_some_and(|it| idle.phase(*it).is_finished()),
            _ => false,
        };
        let is_shut = self.state.gate(GATE) == GateState::Shut && !self.state.is_lost();
        let gated = (graph.commands()).find(|it| is_shut && graph.node(*it).hold.is_some());
        gated.is_some_and(|gated| machine.steps(&self.state).all(|it| it.command() > gated))
            && !lists.any(polls_free_work)
    }

    fn settle(&mut self, contract: &Contract, how: GateState, past: Past) {
        if self.state.gate(GATE) == GateState::Shut {
            self.opener = past;
        }
        Machine {
            contract,
            graph: &self.graph,
        }
        .settle_gate(&mut self.state, GATE, how);
    }

    /// Returns the access, as a set.
    fn touch(&mut self, (cell, access): (usize, Access), salt: u8, past: Past) -> Past {
        let conflicts = |kind: u8| kind != access as u8 || access == Access::Write;
        let races =
            |&(other, at, kind): &_| at == cell && conflicts(kind) && past & (1u64 << other) == 0;
        self.has_raced |= self.accesses.iter().any(races);
        self.accesses.insert((salt, cell, access as u8));
        1 << salt
    }

    fn device_steps(&self, contract: &Contract, out: &mut Vec<Self>) {
        let machine = Machine {
            contract,
            graph: &self.graph,
        };
        for step in machine.steps(&self.state) {
            let (mut next, id) = (self.clone(), step.command());
            let Command {
                work,
                salt,
                mut past,
                has_acted,
                faults,
                ..
            } = self.commands[id.index()];
            let node = self.graph.node(id);
            // The model lets the work of a lost device fail in any order. `explore` takes only
            // those in which no command is seen to finish before one that it depends on.
            if (node.dependencies.iter()).any(|it| !self.state.phase(*it).is_finished()) {
                continue;
            }
            past |= node
                .dependencies
                .iter()
                .fold(0, |all, id| all | self.commands[id.index()].past);
            past |= node.hold.map_or(0, |_| self.opener);
            match (step, work) {
                // The effect falls anywhere between the start and the finish.
                (Step::Finish(_), Work::Kernel(cell, access) | Work::Task(cell, access))
                    if !has_acted =>
                {
                    next.commands[id.index()].has_acted = true;
                    past |= next.touch((cell, access), salt, past);
                    if access != Access::Read && !faults {
                        next.seen.cells[cell] = update(next.seen.cells[cell], salt);
                    }
                    next.seen
                        .tasks
                        .extend(matches!(work, Work::Task(..)).then_some(salt));
                }
                (Step::Finish(_), _) if faults => machine.apply(&mut next.state, Step::Fail(id)),
                _ => machine.apply(&mut next.state, step),
            }
            next.commands[id.index()].past = past;
            out.push(next);
        }
    }

    /// If `commands` have all finished, follows them and tells whether they all completed.
    fn follow(&mut self, list: usize, commands: &[CommandId]) -> Option<bool> {
        let mut phases = commands.iter().map(|id| self.state.phase(*id));
        phases.clone().all(Phase::is_finished).then(|| {
            commands
                .iter()
                .for_each(|id| self.threads[list].past |= self.commands[id.index()].past);
            phases.all(|phase| phase == Phase::Complete)
        })
    }

    fn host_step(&self, contract: &Contract, program: &Program, list: usize, out: &mut Vec<Self>) {
        let (thread, mut next) = (&self.threads[list], self.clone());
        let salt = salt(list, thread.at);
        next.threads[list].at += 1;
        let event = |back| pick(&thread.events, back).copied();
        let work_of = |queue| {
            let is_of_queue = |id: &CommandId| self.graph.node(*id).queue == QueueId::at(queue);
            self.graph
                .commands()
                .filter(is_of_queue)
                .collect::<Vec<_>>()
        };
        let mut answer = |mut world: Self, answer: Option<u8>, skips: bool| {
            world.seen.answers[list].extend(answer);
            world.threads[list].at += usize::from(skips);
            out.push(world);
        };
        match program.ops[list][thread.at] {
            Op::Submit { work, .. } if self.state.is_lost() && !matches!(work, Work::Task(..)) => {
                answer(next, Some(0), false)
            }
            Op::Host(..) if self.state.is_lost() => answer(next, Some(REFUSED), false),
            Op::Submit {
                queue,
                work,
                after,
                gated,
            } => {
                let may_fault = self.faults < program.faults;
                if may_fault {
                    answer(
                        Self {
                            faults: 1,
                            ..next.clone()
                        },
                        Some(0),
                        false,
                    );
                }
                let kind = match work {
                    Work::Kernel(..) => Kind::Kernel,
                    Work::Task(..) => Kind::HostTask,
                    Work::Marker => Kind::Marker,
                    Work::Barrier => Kind::Barrier,
                };
                let (after, hold) = (after.and_then(event), gated.then_some(Hold::Before(GATE)));
                let id = next
                    .graph
                    .add(QueueId::at(queue), kind, after.as_slice(), hold);
                Machine {
                    contract,
                    graph: &next.graph,
                }
                .submit(&mut next.state, id);
                next.threads[list].events.push(id);
                let past = thread.past;
                next.commands.push(Command {
                    work,
                    salt,
                    past,
                    has_acted: false,
                    faults: false,
                    shown_running: false,
                });
                if may_fault && kind == Kind::Kernel {
                    let mut struck = Self {
                        faults: 1,
                        ..next.clone()
                    };
                    struck.commands[id.index()].faults = true;
                    answer(struck, Some(1), false);
                }
                answer(next, Some(1), false);
            }
            Op::Wait(back) | Op::Poll(back) | Op::Status(back) if event(back).is_none() => {
                answer(next, None, false)
            }
            Op::Wait(back) | Op::Poll(back) => {
                if let Some(completed) = next.follow(list, event(back).as_slice()) {
                    answer(next, Some(completed.into()), false);
                }
            }
            Op::Finish(queue) => match next.threads[list].awaited.take() {
                None => {
                    next.threads[list] = Thread {
                        awaited: Some(work_of(queue)),
                        ..thread.clone()
                    };
                    answer(next, None, false);
                }
                Some(work) => {
                    if let Some(completed) = next.follow(list, &work) {
                        answer(next, Some(completed.into()), false);
                    }
                }
            },
            Op::Status(back) => {
                let id = event(back).unwrap();
                let status = Machine {
                    contract,
                    graph: &self.graph,
                }
                .status(&self.state, id);
                if status == Status::Running && !self.commands[id.index()].shown_running {
                    answer(next.clone(), Some(Status::Submitted as u8), true);
                    next.commands[id.index()].shown_running = true;
                }
                next.follow(list, &[id]);
                answer(next, Some(status as u8), !status.is_finished());
            }
            Op::IsEmpty(queue) => {
                let skips = next.follow(list, &work_of(queue)).is_none();
                answer(next, Some(skips.into()), skips);
            }
            op @ (Op::Open | Op::FailGate) => {
                let how = if matches!(op, Op::Open) {
                    GateState::Open
                } else {
                    GateState::Failed
                };
                next.settle(contract, how, thread.past);
                answer(next, None, false);
            }
            Op::Host(cell, access) => {
                let (old, touched) = (
                    self.seen.cells[cell],
                    next.touch((cell, access), salt, thread.past),
                );
                next.threads[list].past |= touched;
                if access == Access::Write {
                    next.seen.cells[cell] = update(old, salt);
                }
                answer(next, Some(old), false);
            }
            Op::Lock | Op::TryLock if self.holder == Some(list) => {
                (next.holder, next.lock) = (None, thread.past);
                answer(next, None, false);
            }
            Op::Lock if self.holder.is_some() => {}
            op @ (Op::Lock | Op::TryLock) => {
                if self.holder.is_none() {
                    next.threads[list].past |= self.lock;
                    next.holder = Some(list);
                }
                let taken = matches!(op, Op::TryLock).then_some(self.holder.is_none().into());
                answer(next, taken, false);
            }
            Op::Raise => {
                next.flag = Some(self.flag.unwrap_or(0) | thread.past);
                answer(next, None, false);
            }
            Op::IsRaised => {
                next.threads[list].past |= self.flag.unwrap_or(0);
                answer(next, Some(self.flag.is_none().into()), self.flag.is_none());
            }
        }
    }
}
