//! A scenario's faults by brute force. It shares only the machine with `check`: it builds the graph
//! as threads submit, and a race is two accesses that really are under way together.

use inflight_check::{Answer, Fault};
use inflight_model::{
    Access, CommandId, Contract, GateId, Kind, QueueId, QueueKind, Rule, Span, Status, Target,
    ThreadId,
    machine::{GateState, Graph, Machine, Phase, State, Step},
};
use inflight_scenario::{Action, Scenario};
use rustc_hash::FxHashSet;
use std::{collections::BTreeSet, hash::Hash};

#[derive(Debug, Default)]
pub struct Truth {
    /// Every fault but races and uses after free.
    pub faults: BTreeSet<Fault>,
    /// Whether some schedule has a race or a use after free.
    pub misuses_memory: bool,
    /// The states before the end opens any gate, whatever order threads came to their queues in.
    pub states: u64,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Run {
    /// A bit for each step that has returned.
    done: u32,
    /// The steps that wait, each with how many commands it found.
    waiting: Vec<(usize, u32)>,
    /// The scenario's id of each of the model's commands.
    commands: Vec<CommandId>,
    device: State,
}

struct Oracle<'a> {
    scenario: &'a Scenario,
    contract: Contract,
    truth: Truth,
}

pub fn truth(scenario: &Scenario, contract: Contract) -> Truth {
    let mut oracle = Oracle {
        scenario,
        contract,
        truth: Truth::default(),
    };
    let (mut seen, mut waiting) = (FxHashSet::default(), vec![Run::default()]);
    let mut states = FxHashSet::default();
    while let Some(run) = waiting.pop() {
        states.extend(oracle.without_order(&run));
        let next = oracle.visit(&run).into_iter();
        waiting.extend(next.filter(|next| seen.insert(next.clone())));
    }
    // A step that can hang on any device is not also reported as a stall.
    for fault in oracle.truth.faults.clone() {
        if let Fault::Deadlock { step } | Fault::EndlessPoll { step } = fault {
            oracle.truth.faults.remove(&Fault::Stall { step });
        }
    }
    Truth {
        states: states.len() as u64,
        ..oracle.truth
    }
}

impl Run {
    fn id(&self, command: CommandId) -> CommandId {
        CommandId::at(self.commands.iter().position(|id| *id == command).unwrap())
    }

    fn is_done(&self, step: usize) -> bool {
        self.done >> step & 1 == 1
    }
}

impl Oracle<'_> {
    fn graph(&self, run: &Run) -> Graph {
        let mut graph = Graph::default();
        (self.scenario.queues.iter()).for_each(|queue| _ = graph.add_queue(queue.options.order));
        for command in run.commands.iter().map(|&id| self.scenario.command(id)) {
            let mut after: Vec<_> = command.after.iter().map(|&id| run.id(id)).collect();
            let kind = |queue: QueueId| self.scenario.queues[queue.index()].kind;
            after.extend(graph.commands().filter(|&id| {
                let both = [kind(graph.node(id).queue), kind(command.queue)];
                both.contains(&QueueKind::Legacy) && both.contains(&QueueKind::Blocking)
            }));
            graph.add(command.queue, command.op.kind(), &after, command.hold);
        }
        graph
    }

    fn is_released(&self, run: &Run, gate: GateId) -> bool {
        let mut steps = self.scenario.steps.iter().enumerate();
        steps.any(|(at, step)| step.action.settles() == Some(gate) && run.is_done(at))
    }

    /// The state less its order of submission, unless the end has opened a gate.
    fn without_order(&self, run: &Run) -> Option<impl Hash + Eq + use<>> {
        let gates = (0..self.scenario.gates.len()).map(GateId::at);
        let mut settled = gates.filter(|&gate| run.device.gate(gate) != GateState::Shut);
        let phases = run.commands.iter();
        let phases = phases.map(|&id| (id, run.device.phase(run.id(id))));
        let state = (
            run.done,
            Vec::from_iter(run.waiting.iter().map(|&(step, _)| step)),
            BTreeSet::from_iter(phases),
            Vec::from_iter(settled.clone()),
        );
        (settled.all(|gate| self.is_released(run, gate))).then_some(state)
    }

    /// The steps that threads have come to.
    fn ready(&self, run: &Run) -> Vec<usize> {
        let thread = |step: usize| self.scenario.steps[step].thread;
        let are_ordered = |earlier: usize, later: usize| {
            thread(earlier) == thread(later)
                || (earlier..=later).any(|at| thread(at) == ThreadId::MAIN)
        };
        let is_next = |step| (0..step).all(|other| run.is_done(other) || !are_ordered(other, step));
        let steps = 0..self.scenario.steps.len();
        steps
            .filter(|&step| !run.is_done(step) && is_next(step))
            .collect()
    }

    fn visit(&mut self, run: &Run) -> Vec<Run> {
        let (graph, contract, ready) = (self.graph(run), self.contract, self.ready(run));
        let machine = Machine {
            contract: &contract,
            graph: &graph,
        };
        self.truth.misuses_memory |= !run.device.is_lost() && self.misuses_memory(run, &ready);
        let (mut next, mut all_are_kept) = (Vec::new(), true);
        for &step in &ready {
            let (called, action) = (
                self.call(machine, run, step),
                self.scenario.steps[step].action,
            );
            all_are_kept &= match action {
                Action::Wait(_) | Action::Poll(_) => called.is_none(),
                Action::Submit(_) => false,
                _ => self.scenario.may_block(&contract, action),
            };
            next.extend(called);
        }
        let mut holds = graph.commands().filter_map(|id| graph.node(id).hold);
        if all_are_kept
            && !run.device.is_lost()
            && holds.any(|hold| !self.is_released(run, hold.gate()))
        {
            (self.truth.faults).extend(ready.iter().map(|&step| Fault::Stall { step }));
        }
        for gate in (0..self.scenario.gates.len()).map(GateId::at) {
            let has_timer = self.is_released(run, gate);
            if run.device.gate(gate) == GateState::Shut && (has_timer || ready.is_empty()) {
                next.push(run.clone());
                machine.settle_gate(&mut next.last_mut().unwrap().device, gate, GateState::Open);
            }
        }
        let steps = || {
            graph
                .commands()
                .filter_map(|id| machine.next_step(&run.device, id).ok())
        };
        if next.is_empty() && !steps().any(|step| machine.is_owed(&run.device, step)) {
            self.truth.faults.extend(ready.iter().map(
                |&step| match self.scenario.steps[step].action {
                    Action::Poll(_) => Fault::EndlessPoll { step },
                    _ => Fault::Deadlock { step },
                },
            ));
        }
        for step in steps() {
            let op = self
                .scenario
                .command(run.commands[step.command().index()])
                .op;
            let step = match step {
                Step::Finish(id) if op.fails() && op.kind() == Kind::Kernel => Step::Fail(id),
                step => step,
            };
            next.push(run.clone());
            machine.apply(&mut next.last_mut().unwrap().device, step);
        }
        next
    }

    fn call(&mut self, machine: Machine, run: &Run, step: usize) -> Option<Run> {
        let (mut next, action) = (run.clone(), self.scenario.steps[step].action);
        let flush = |device: &mut State, queue: QueueId| {
            machine.flush(device, machine.pending(&run.device, queue));
        };
        let is_finished = |target, found: u32| match target {
            Target::Event(id) => run.device.phase(run.id(id)).is_finished(),
            Target::Queue(queue) => machine.pending(&run.device, queue).all(|id| id.0 >= found),
        };
        match action {
            Action::Wait(target) | Action::Poll(target) => {
                let Some(at) = run.waiting.iter().position(|(waiter, _)| *waiter == step) else {
                    match (action, target) {
                        (Action::Poll(_), _) => {}
                        (_, Target::Queue(queue)) => flush(&mut next.device, queue),
                        (_, Target::Event(id)) => match self.scenario.command(id) {
                            command if command.op.kind() == Kind::Blank => {}
                            command => flush(&mut next.device, command.queue),
                        },
                    }
                    next.waiting.push((step, machine.graph.next_command().0));
                    next.waiting.sort_unstable();
                    return Some(next);
                };
                is_finished(target, next.waiting.remove(at).1).then_some(())?;
            }
            Action::Submit(id) => {
                next.commands.push(id);
                let (graph, id) = (&self.graph(&next), next.id(id));
                Machine { graph, ..machine }.submit(&mut next.device, id);
            }
            Action::Receive(id) if !run.commands.contains(&id) => return None,
            Action::Flush(queue) => flush(&mut next.device, queue),
            Action::Open(gate) => machine.settle_gate(&mut next.device, gate, GateState::Open),
            Action::Fail(gate) => machine.settle_gate(&mut next.device, gate, GateState::Failed),
            Action::Status(id, Some(expect)) => {
                let status = machine.status(&run.device, run.id(id));
                let hidden = (status == Status::Running).then_some(Status::Submitted);
                let wrong = hidden
                    .into_iter()
                    .chain([status])
                    .filter(|&is| !expect.holds(is));
                let wrong = wrong.map(Answer::Status);
                (self.truth.faults).extend(wrong.map(|answer| Fault::Expectation { step, answer }));
            }
            Action::Empty(queue, Some(is)) if is != is_finished(Target::Queue(queue), u32::MAX) => {
                let answer = Answer::Empty(!is);
                self.truth
                    .faults
                    .insert(Fault::Expectation { step, answer });
            }
            Action::Drop(Target::Queue(queue)) if self.contract.release_flushes() => {
                flush(&mut next.device, queue)
            }
            Action::Drop(target)
                if !self.contract.promises(Rule::DropKeepsWork)
                    && !is_finished(target, u32::MAX) =>
            {
                self.truth.faults.insert(Fault::EarlyDrop { step });
            }
            _ => {}
        }
        next.done |= 1 << step;
        Some(next)
    }

    fn misuses_memory(&self, run: &Run, ready: &[usize]) -> bool {
        let by_host = |step: usize| match self.scenario.steps[step].action {
            Action::Read(span) => Some((span, Access::Read)),
            Action::Write(span, _) => Some((span, Access::Write)),
            Action::Free(buffer) => Some((Span::new(buffer, 0..usize::MAX), Access::Write)),
            _ => None,
        };
        // A release is under way for ever after.
        let is_free = |step: usize| matches!(self.scenario.steps[step].action, Action::Free(_));
        let freed = (0..self.scenario.steps.len()).filter(|&at| run.is_done(at) && is_free(at));
        let running = run.commands.iter();
        let running = running.filter(|&&id| run.device.phase(run.id(id)) == Phase::Running);
        let accesses: Vec<_> = (freed.chain(ready.iter().copied()).filter_map(by_host))
            .chain(running.flat_map(|&id| self.scenario.accesses(self.scenario.command(id))))
            .collect();
        accesses.iter().enumerate().any(|(at, (span, access))| {
            let mut others = accesses[..at].iter();
            others.any(|(other, how)| span.overlaps(other) && [*access, *how] != [Access::Read; 2])
        })
    }
}
