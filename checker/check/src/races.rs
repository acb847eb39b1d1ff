//! Finds the races of all the schedules that share one order of each queue.
//!
//! A scenario does not branch on query results, so those schedules have one happens-before relation.

use super::{
    fault::{Fault, Faults, Witness},
    host::{Cursor, Point},
    order::{Order, Scanned},
    program::Program,
    replay::{Event, Replay, loses_device},
};
use inflight_model::{CommandId, QueueId, Status, Target, ThreadId, machine::Step};
use inflight_races::{Actor, Conflict, Operation, Via};
use inflight_scenario::{Action, Expect, Tracer};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// `point` is one from which the host goes no further.
pub(super) fn find(program: &Program, faults: &Faults, point: &Point) {
    if !program.scenario.buffers.is_empty() {
        for (fault, _) in of_witness(program, &Witness::of(point)) {
            faults.add(fault, point);
        }
    }
}

/// Each fault, with its conflict unless it is a command that outlives the scenario.
pub(super) fn of_witness(
    program: &Program,
    witness: &Witness,
) -> Vec<(Fault, Option<Conflict<usize>>)> {
    let (scenario, mut replay) = (&program.scenario, Replay::new(program, witness));
    let mut races = Races {
        program,
        order: program.order(&witness.order),
        tracer: Tracer::new(scenario, &program.contract),
        block: None,
        threads: FxHashSet::default(),
        scanned: FxHashMap::default(),
        progress: vec![Progress::Pending; scenario.commands.len()],
    };
    let mut outliving = Vec::new();
    if races.follow(&mut replay) {
        races.join();
        let has_ended = program.active(&witness.host).next().is_none();
        let closing = has_ended.then(|| scenario.closing_checks(&program.contract));
        for gate in closing.iter().flatten().filter_map(|step| step.settles()) {
            replay.open(gate);
            races.tracer.open(ThreadId::MAIN, gate);
        }
        replay.drain();
        races.follow(&mut replay);
        if let Some(closing) = closing.filter(|_| !scenario.breaks_device()) {
            outliving = races.outliving(&closing);
        }
    }
    let conflicts = races.tracer.conflicts().map(|it| (fault_of(&it), Some(it)));
    let outliving = outliving
        .into_iter()
        .map(|step| (Fault::UseAfterFree { step, free: None }, None));
    conflicts.chain(outliving).collect()
}

fn fault_of(Conflict { earlier, later, .. }: &Conflict<usize>) -> Fault {
    let after_free = |step, free| Fault::UseAfterFree {
        step,
        free: Some(free),
    };
    match (earlier.operation, later.operation) {
        (Operation::Free, _) => after_free(later.label, earlier.label),
        (_, Operation::Free) => after_free(earlier.label, later.label),
        _ => Fault::Race {
            first: earlier.label.min(later.label),
            second: earlier.label.max(later.label),
        },
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Pending,
    Started,
    Finished,
}

struct Races<'a> {
    program: &'a Program,
    order: &'a Order,
    tracer: Tracer<'a>,
    /// The block that runs, and its threads.
    block: Option<u32>,
    threads: FxHashSet<ThreadId>,
    /// How much of each queue a thread has synchronised with.
    scanned: FxHashMap<(ThreadId, QueueId), Scanned>,
    progress: Vec<Progress>,
}

impl Races<'_> {
    /// Consumes the replay's events. Returns false on losing the device, and all contents with it.
    fn follow(&mut self, replay: &mut Replay) -> bool {
        for event in replay.events.drain(..) {
            match event {
                Event::Host(cursor) => self.host(cursor),
                Event::Device(step) if loses_device(self.program, step) => return false,
                Event::Device(step) => self.device(step),
            }
        }
        true
    }

    fn join(&mut self) {
        for thread in self.threads.drain() {
            self.tracer.order_threads(thread, ThreadId::MAIN);
        }
    }

    fn host(&mut self, cursor: Cursor) {
        let (program, step) = (self.program, cursor.step());
        let (thread, action) = (program.thread(step), program.action(step));
        let block = program.places[step].strand.map(|(block, _)| block);
        if std::mem::replace(&mut self.block, block) != block {
            self.join();
        }
        if thread != ThreadId::MAIN && self.threads.insert(thread) {
            self.tracer.order_threads(ThreadId::MAIN, thread);
        }
        if let Action::Submit(id) = action {
            let node = self.order.graph.node(id);
            self.tracer
                .submit(thread, id, node.queue, node.dependencies.clone());
        } else if let Action::Receive(id) = action {
            self.tracer.receive(thread, id);
        } else if let Some(gate) = action.settles() {
            self.tracer.open(thread, gate);
        } else if let Some((target, via)) = synchronisation(program, cursor) {
            let is_finished = |id: CommandId| self.progress[id.index()] == Progress::Finished;
            let work = match &target {
                Target::Event(id) => std::slice::from_ref(id),
                Target::Queue(queue) => {
                    let scanned = self.scanned.entry((thread, *queue)).or_default();
                    self.order.pass_finished(step, scanned, is_finished).0
                }
            };
            let work = work.iter().copied().filter(|&id| is_finished(id)).collect();
            self.tracer.synchronise(thread, work, via);
        } else {
            self.tracer.access(Actor::Thread(thread), action, step);
        }
    }

    fn device(&mut self, step: Step) {
        let id = step.command();
        let progress = &mut self.progress[id.index()];
        if let Step::Start(_) = step {
            *progress = Progress::Started;
            return self.tracer.start(id, self.program.submissions[id.index()]);
        }
        if std::mem::replace(progress, Progress::Finished) == Progress::Pending {
            self.tracer.abandon(id);
        } else {
            self.tracer.finish(id);
        }
    }

    /// The end of a scenario waits for what it still can, and then releases every buffer. Returns
    /// the steps whose commands may be using one then.
    fn outliving(&mut self, closing: &[Action]) -> Vec<usize> {
        let (program, mut work) = (self.program, SmallVec::new());
        let mut is_live = vec![false; program.scenario.buffers.len()];
        for action in closing {
            match *action {
                Action::Wait(Target::Event(id)) => work.push(id),
                Action::Wait(Target::Queue(id)) => work.extend(self.order.all_work(program, id)),
                Action::Read(span) => is_live[span.buffer.index()] = true,
                _ => {}
            }
        }
        let is_finished = |id: CommandId| self.progress[id.index()] == Progress::Finished;
        work.retain(|id| is_finished(*id));
        self.tracer.synchronise(ThreadId::MAIN, work, Via::Wait);
        let outlives = |&id: &CommandId| {
            let mut accesses = program
                .scenario
                .accesses(program.scenario.command(id))
                .into_iter();
            is_finished(id)
                && !self.tracer.has_seen(ThreadId::MAIN, id)
                && accesses.any(|(span, _)| !span.is_empty() && is_live[span.buffer.index()])
        };
        let commands = (0..self.progress.len()).map(CommandId::at).filter(outlives);
        commands.map(|id| program.submissions[id.index()]).collect()
    }
}

/// The work whose writes become visible to a thread as it moves on from `cursor`.
fn synchronisation(program: &Program, cursor: Cursor) -> Option<(Target, Via)> {
    let queried = match program.action(cursor.step()) {
        Action::Wait(target) if cursor.is_waiting() => return Some((target, Via::Wait)),
        Action::Poll(target) if cursor.is_waiting() => target,
        Action::Status(id, Some(Expect::Is(Status::Complete))) => Target::Event(id),
        Action::Empty(queue, Some(true)) => Target::Queue(queue),
        _ => return None,
    };
    Some((queried, Via::query_of(queried))).filter(|(_, via)| via.gives_order(&program.contract))
}
