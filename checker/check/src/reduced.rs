//! The search that finds the faults of the full one in far fewer states.
//!
//! Unless the device is lost, no step of it disables another. So the states that go with one
//! position of the host are all those between the latest schedule, which takes only what waits
//! have forced, and the earliest. A state here holds the latest and stands for them all. A thread's
//! step is taken at once if no order of the other threads could show anything more.

use super::{
    demand::Demand,
    fault::{Answer, Faults},
    host::{Cursor, Point},
    order::Scanned,
    program::Program,
    races,
    search::Strategy,
};
use inflight_model::{
    CommandId, Hold, QueueId, Status, Target,
    machine::{GateState, Phase, State},
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) struct Reduced;

impl Strategy for Reduced {
    type Move = Cursor;

    fn depth(program: &Program) -> usize {
        let may_branch = |&step: &usize| {
            let action = program.action(step);
            program.places[step].shared.is_some()
                || program.awaits(action).or(program.probes(action)).is_some()
        };
        let steps = program.blocks.iter().flat_map(|block| block.steps.clone());
        2 * steps.filter(may_branch).count()
    }

    fn start(program: &Program, faults: &Faults) -> Point {
        let mut point = program.start();
        Stretch::new(program, faults, &mut point).until_a_choice();
        point
    }

    fn moves(program: &Program, faults: &Faults, point: &Point, moves: &mut Vec<Cursor>) {
        (program.stalls(point)).for_each(|fault| faults.add(fault, point));
        let (mut trial, mut demand) = (point.clone(), Demand::default());
        let is_sure_to_move = program.active(&point.host).any(|at| {
            !at.is_waiting() || (demand.unblock_surely(program, &mut trial, at.step())).is_ok()
        });
        if !is_sure_to_move {
            (program.hangs(point)).for_each(|fault| faults.add(fault, point));
        }
        let threads = program.active(&point.host);
        moves.extend(
            threads
                .filter(|&at| !program.lacks_event(&point.host, at))
                .filter(|at| {
                    !at.is_waiting()
                        || (demand.unblock(program, &mut trial, at.step(), |_, _| true)).is_ok()
                }),
        );
        if moves.is_empty() {
            races::find(program, faults, point);
        }
    }

    fn take(program: &Program, faults: &Faults, point: &mut Point, chosen: Cursor) {
        let mut run = Stretch::new(program, faults, point);
        if chosen.is_waiting() {
            // `moves` has tried this, so it cannot fail.
            _ = (run.demand).unblock(program, run.point, chosen.step(), |_, _| true);
        }
        run.take(chosen);
        run.until_a_choice();
    }
}

/// A stretch of steps without a choice.
struct Stretch<'a> {
    program: &'a Program,
    faults: &'a Faults,
    point: &'a mut Point,
    demand: Demand,
    /// The earliest schedule, as far as probes have asked about it.
    earliest: Option<State>,
    /// For each queue that was probed, how far it is scanned in the latest and in the earliest schedule.
    scanned: FxHashMap<QueueId, [Scanned; 2]>,
}

impl<'a> Stretch<'a> {
    fn new(program: &'a Program, faults: &'a Faults, point: &'a mut Point) -> Self {
        Self {
            program,
            faults,
            point,
            demand: Demand::default(),
            earliest: None,
            scanned: FxHashMap::default(),
        }
    }

    fn until_a_choice(&mut self) {
        let mut threads = SmallVec::<[Cursor; 8]>::new();
        loop {
            threads.clear();
            threads.extend(self.program.active(&self.point.host));
            let is_alone = threads.len() == 1;
            match threads.iter().find(|&&at| self.is_forced(at, is_alone)) {
                Some(&cursor) => self.take(cursor),
                None => return,
            }
        }
    }

    /// Whether to move this thread now with no choice. If so, what it waits for has finished.
    fn is_forced(&mut self, cursor: Cursor, is_alone: bool) -> bool {
        let (program, step) = (self.program, cursor.step());
        if program.lacks_event(&self.point.host, cursor) {
            return false;
        }
        let is_blocked = program.is_blocked(self.point, cursor);
        let may_stall = is_blocked || program.may_synchronise(step);
        if let Some(block) = program.block(step).filter(|_| !is_alone) {
            let probes = program.probes(program.action(step)).is_some();
            if (!cursor.is_waiting() && program.places[step].shared.is_some())
                || (probes && (block.settles_a_gate || block.shares_a_queue))
                || (is_blocked && block.is_watched)
                || (may_stall
                    && (block.holds_a_command || program.held(&self.point.host).is_some()))
            {
                return false;
            }
        } else if may_stall {
            (program.stalls(self.point)).for_each(|fault| self.faults.add(fault, self.point));
        }
        !is_blocked || (self.demand.unblock_surely(program, self.point, step)).is_ok()
    }

    fn take(&mut self, cursor: Cursor) {
        let (program, step) = (self.program, cursor.step());
        if !cursor.is_waiting() {
            program.take_turn(self.point, step);
            if let Some(target) = program.probes(program.action(step)) {
                let answers = self.answers(step, target);
                let wrong = answers.iter().filter_map(|&got| program.judge(step, got));
                wrong.for_each(|fault| self.faults.add(fault, self.point));
            }
            for device in self.earliest.iter_mut().chain([&mut self.point.device]) {
                program.call(&self.point.order, device, step);
            }
        }
        program.advance(&mut self.point.host, cursor);
    }

    /// What a probe may be told, from the latest schedule to the earliest.
    fn answers(&mut self, step: usize, target: Target) -> SmallVec<[Answer; 4]> {
        let (program, point) = (self.program, &*self.point);
        let earliest = self.earliest.get_or_insert_with(|| point.device.clone());
        // An obstacle only scanned where the earliest schedule ends.
        let mut finish = |id| (self.demand).finish(program, point, earliest, [id], |_, _| true);
        let id = match target {
            Target::Event(id) => id,
            Target::Queue(queue) => {
                let order = program.order(&point.order);
                let [late, early] = self.scanned.entry(queue).or_default();
                let is_finished = |id| point.device.phase(id).is_finished();
                let (_, must_be) = order.pass_finished(step, late, is_finished);
                let (_, may_be) = order.pass_finished(step, early, |id| finish(id).is_ok());
                return [must_be, may_be].map(Answer::Empty).into_iter().collect();
            }
        };
        _ = finish(id);
        let mut answers = program.answers(&point.order, &point.device, step, target);
        answers.extend(program.answers(&point.order, earliest, step, target));
        if program.contract.shows_running
            && point.device.phase(id) < Phase::Running
            && has_run(program, point, earliest, id)
        {
            answers.push(Answer::Status(Status::Running));
        }
        answers
    }
}

/// Whether a command has finished by running, and was not abandoned before it started.
fn has_run(program: &Program, point: &Point, device: &State, id: CommandId) -> bool {
    let node = program.order(&point.order).graph.node(id);
    let is_complete = |&dependency: &CommandId| device.phase(dependency) == Phase::Complete;
    device.phase(id).is_finished()
        && node.dependencies.iter().all(is_complete)
        && !matches!(node.hold, Some(Hold::Before(gate)) if device.gate(gate) == GateState::Failed)
}
