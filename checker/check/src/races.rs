//! Finds the races of all the schedules that share one order of each queue.
//!
//! A scenario does not branch on answers, so those schedules have one happens-before relation.

use super::{
    fault::{Fault, Faults, Witness},
    host::{Cursor, Point},
    order::{Mark, Order},
    program::Program,
    replay::{Event, Replay, loses_device},
};
use inflight_model::{
    self as model, Access, CommandId, GateId, Hold, Place, QueueId, Rule, Span, Status, Target,
    ThreadId, machine::Step,
};
use inflight_races::{ClockAllocator, Shadow, VectorClock};
use inflight_scenario::{Action, Expect, Op};
use rustc_hash::FxHashMap;

/// `point` is one from which the host goes no further.
pub(super) fn find(program: &Program, faults: &Faults, point: &Point) {
    let scenario = &program.scenario;
    if scenario.buffers.is_empty() {
        return;
    }
    let mut replay = Replay::new(program, &Witness::of(point));
    let mut allocator = ClockAllocator::default();
    let mut races = Races {
        program,
        order: program.order(&point.order),
        report: &|fault| faults.add(fault, point),
        main: allocator.next(None, []),
        allocator,
        block: None,
        threads: FxHashMap::default(),
        seen: FxHashMap::default(),
        commands: vec![Progress::Unsubmitted; scenario.commands.len()],
        gates: vec![None; scenario.gates.len()],
        shadows: vec![Shadow::default(); scenario.buffers.len()],
        wholes: vec![Shadow::default(); scenario.buffers.len()],
        freed: vec![None; scenario.buffers.len()],
    };
    if !races.follow(&mut replay) {
        return;
    }
    races.join();
    let has_ended = program.active(&point.host).next().is_none();
    let closing = has_ended.then(|| scenario.closing_checks(&program.contract));
    for gate in closing.iter().flatten().filter_map(|step| step.settles()) {
        replay.open(gate);
        races.gates[gate.index()] = Some(races.main.clone());
    }
    replay.drain();
    races.follow(&mut replay);
    if let Some(closing) = closing.filter(|_| !scenario.breaks_device()) {
        races.release_buffers(&closing);
    }
}

/// A command's latest moment.
#[derive(Clone)]
enum Progress {
    Unsubmitted,
    Submitted(VectorClock),
    Started(VectorClock),
    Finished(VectorClock),
}

impl Progress {
    fn finished(&self) -> Option<&VectorClock> {
        match self {
            Self::Finished(moment) => Some(moment),
            _ => None,
        }
    }
}

struct Races<'a> {
    program: &'a Program,
    order: &'a Order,
    report: &'a dyn Fn(Fault),
    allocator: ClockAllocator,
    main: VectorClock,
    /// The block that runs, and its threads.
    block: Option<u32>,
    threads: FxHashMap<ThreadId, VectorClock>,
    /// How much of each queue a thread has taken into its moment.
    seen: FxHashMap<(ThreadId, QueueId), Mark>,
    commands: Vec<Progress>,
    gates: Vec<Option<VectorClock>>,
    shadows: Vec<Shadow<usize>>,
    /// Each buffer as one byte, for an API whose queues may not share a buffer.
    wholes: Vec<Shadow<usize>>,
    freed: Vec<Option<usize>>,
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
        self.main = (self.allocator).next(Some(&self.main), self.threads.values());
        self.threads.clear();
    }

    fn host(&mut self, cursor: Cursor) {
        let (program, step) = (self.program, cursor.step());
        let block = program.places[step].strand.map(|(block, _)| block);
        if std::mem::replace(&mut self.block, block) != block {
            self.join();
        }
        let now = match program.thread(step) {
            ThreadId::MAIN => &mut self.main,
            thread => (self.threads.entry(thread))
                .or_insert_with(|| self.allocator.next(None, [&self.main])),
        };
        let action = program.action(step);
        if let Action::Submit(id) = action {
            let early = read_at_submission(program, id);
            if early.is_some() {
                *now = self.allocator.next(Some(now), []);
            }
            let now = now.clone();
            if let Some(span) = early {
                self.access(span, Access::Read, &now, step);
            }
            self.commands[id.index()] = Progress::Submitted(now);
        } else if let Some(gate) = action.settles() {
            self.gates[gate.index()] = Some(now.clone());
        } else if let Some(target) = publishes(program, cursor) {
            let finished = |id: CommandId| self.commands[id.index()].finished();
            let work = match &target {
                Target::Event(id) => std::slice::from_ref(id),
                Target::Queue(queue) => {
                    let mark = self.seen.entry((program.thread(step), *queue)).or_default();
                    let is_finished = |id| finished(id).is_some();
                    self.order.pass_finished(step, mark, is_finished).0
                }
            };
            let seen = work.iter().rev().filter_map(|&id| finished(id));
            *now = self.allocator.next(Some(now), seen);
        } else if let Some((span, access)) = accesses(program, step).next() {
            *now = self.allocator.next(Some(now), []);
            let now = now.clone();
            self.access(span, access, &now, step);
            if let Action::Free(buffer) = action {
                self.freed[buffer.index()].get_or_insert(step);
            }
        }
    }

    fn device(&mut self, step: Step) {
        let id = step.command();
        let node = self.order.graph.node(id);
        let opening = |gate: GateId| self.gates[gate.index()].as_ref();
        let moment = match (&self.commands[id.index()], node.hold) {
            (Progress::Submitted(host), hold) => {
                let finished = |id: &CommandId| self.commands[id.index()].finished();
                let queue = &self.program.scenario.queues[node.queue.index()];
                let previous = node.dependencies.first().filter(|&&first| {
                    queue.options.order == model::Order::InOrder
                        && self.order.graph.node(first).queue == node.queue
                });
                let gate = hold.filter(|hold| matches!(hold, Hold::Before(_)));
                let after = node.dependencies.iter().filter_map(finished).chain([host]);
                let after = after.chain(gate.and_then(|hold| opening(hold.gate())));
                self.allocator.next(previous.and_then(finished), after)
            }
            (Progress::Started(own), Some(Hold::During(gate))) => {
                self.allocator.next(Some(own), opening(gate))
            }
            (Progress::Started(own), _) => own.clone(),
            _ => return,
        };
        self.commands[id.index()] = if let Step::Start(_) = step {
            let submission = self.program.submissions[id.index()];
            for (span, access) in accesses(self.program, submission) {
                self.access(span, access, &moment, submission);
            }
            Progress::Started(moment)
        } else {
            Progress::Finished(moment)
        };
    }

    fn access(&mut self, span: Span, access: Access, moment: &VectorClock, step: usize) {
        let buffer = span.buffer.index();
        if let free @ Some(_) = self.freed[buffer] {
            return (self.report)(Fault::UseAfterFree { step, free });
        }
        let program = self.program;
        let is_whole = !program.contract.shares_buffers
            && !span.is_empty()
            && program.scenario.buffers[buffer].place == Place::Device;
        let queue = |step| program.queue_of(program.action(step));
        let sharer = is_whole.then(|| self.wholes[buffer].access(0..1, access, moment, &step));
        let sharer = sharer
            .flatten()
            .filter(|other| queue(other.earlier) != queue(step));
        let conflict = self.shadows[buffer].access(span.range(), access, moment, &step);
        if let Some(other) = conflict.or(sharer) {
            (self.report)(match self.program.action(step) {
                Action::Free(_) => Fault::UseAfterFree {
                    step: other.earlier,
                    free: Some(step),
                },
                _ => Fault::Race {
                    first: step.min(other.earlier),
                    second: step.max(other.earlier),
                },
            });
        }
    }

    /// The end of a scenario waits for what it still can, and then releases every buffer.
    fn release_buffers(&mut self, closing: &[Action]) {
        let mut work = Vec::new();
        for action in closing {
            match *action {
                Action::Wait(Target::Event(id)) => work.push(id),
                Action::Wait(Target::Queue(id)) => {
                    work.extend(self.order.all_work(self.program, id))
                }
                _ => {}
            }
        }
        let seen = work.iter().rev();
        let seen = seen.filter_map(|id| self.commands[id.index()].finished());
        let end = self.allocator.next(Some(&self.main), seen);
        for (progress, &step) in self.commands.iter().zip(&self.program.submissions) {
            let is_live =
                |span: Span| !span.is_empty() && self.freed[span.buffer.index()].is_none();
            if progress.finished().is_some_and(|own| !own.precedes(&end))
                && accesses(self.program, step).any(|(span, _)| is_live(span))
            {
                (self.report)(Fault::UseAfterFree { step, free: None });
            }
        }
    }
}

/// The host bytes of an upload, where the API may read them inside the submitting call.
fn read_at_submission(program: &Program, id: CommandId) -> Option<Span> {
    let scenario = &program.scenario;
    let Op::Copy { from, .. } = scenario.command(id).op else {
        return None;
    };
    let is_upload = scenario.buffers[from.buffer.index()].place == Place::Host;
    (is_upload && !program.contract.uploads_in_order).then_some(from)
}

/// The work whose writes become visible to a thread as it moves on from `cursor`.
fn publishes(program: &Program, cursor: Cursor) -> Option<Target> {
    let (contract, has_waited) = (&program.contract, cursor.is_waiting());
    let queried = match program.action(cursor.step()) {
        Action::Wait(target) if has_waited => return Some(target),
        Action::Poll(target) if has_waited => target,
        Action::Status(id, Some(Expect::Is(Status::Complete))) => Target::Event(id),
        Action::Empty(queue, Some(true)) => Target::Queue(queue),
        _ => return None,
    };
    Some(queried).filter(|target| match target {
        Target::Event(_) => contract.status_publishes,
        Target::Queue(_) => contract.promises(Rule::EmptyPublishes),
    })
}

/// The ranges that a step, or the command that it submits, touches.
pub(super) fn accesses(program: &Program, step: usize) -> impl Iterator<Item = (Span, Access)> {
    let scenario = &program.scenario;
    let (read, written) = match program.action(step) {
        Action::Submit(id) => scenario.command(id).op.operands(),
        Action::Read(span) => (Some(span), None),
        Action::Write(span, _) => (None, Some(span)),
        Action::Free(id) => (
            None,
            Some(Span::new(id, 0..scenario.buffers[id.index()].bytes)),
        ),
        _ => (None, None),
    };
    let read = read.map(|span| (span, Access::Read));
    (read.into_iter()).chain(written.map(|span| (span, Access::Write)))
}
