//! The search that visits every state of the model.

use super::{
    fault::Faults,
    host::{Cursor, Point},
    program::Program,
    races,
    search::Strategy,
};
use inflight_model::{
    GateId,
    machine::{GateState, Step},
};
use inflight_scenario::Action;

pub(super) struct Full;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Move {
    Host(Cursor),
    Device(Step),
    Timer(GateId),
}

impl Strategy for Full {
    type Move = Move;

    fn depth(program: &Program) -> usize {
        2 * program.places.len() + program.submissions.len()
    }

    fn start(program: &Program, _: &Faults) -> Point {
        program.start()
    }

    #[inline]
    fn moves(program: &Program, faults: &Faults, point: &Point, moves: &mut Vec<Move>) {
        let mut has_ended = true;
        for cursor in program.active(&point.host) {
            has_ended = false;
            if !program.is_blocked(point, cursor) && !program.lacks_event(&point.host, cursor) {
                moves.push(Move::Host(cursor));
            }
        }
        for &gate in &program.gates.timers {
            if point.device.gate(gate) == GateState::Shut && program.is_released(&point.host, gate)
            {
                moves.push(Move::Timer(gate));
            }
        }
        let machine = program.machine(&point.order);
        let mut is_sure_to_move = has_ended || !moves.is_empty();
        machine.steps(&point.device).for_each(|step| {
            is_sure_to_move = is_sure_to_move || machine.is_owed(&point.device, step);
            moves.push(Move::Device(program.as_written(step)));
        });
        (program.stalls(point)).for_each(|fault| faults.add(fault, point));
        if !is_sure_to_move {
            (program.hangs(point)).for_each(|fault| faults.add(fault, point));
        }
        if moves.is_empty() {
            races::find(program, faults, point);
        }
    }

    #[inline]
    fn take(program: &Program, faults: &Faults, point: &mut Point, chosen: Move) {
        let machine = program.machine(&point.order);
        match chosen {
            Move::Device(step) => machine.apply(&mut point.device, step),
            Move::Timer(gate) => machine.settle_gate(&mut point.device, gate, GateState::Open),
            Move::Host(cursor) => {
                if !cursor.is_waiting() {
                    begin(program, faults, point, cursor.step());
                }
                program.advance(&mut point.host, cursor);
            }
        }
    }

    /// Rank the moves: submissions first, then the device's steps by command. A move is left out
    /// only for one of higher rank into the same state, so the highest stays.
    #[inline]
    fn is_detour(program: &Program, point: &Point, last: Move, next: Move) -> bool {
        // A failure may lose the device, which disables other steps.
        let Move::Device(Step::Start(moved) | Step::Finish(moved)) = last else {
            return false;
        };
        match next {
            Move::Host(cursor) => matches!(program.action(cursor.step()), Action::Submit(_)),
            Move::Device(Step::Start(id) | Step::Finish(id)) => {
                let node = program.order(&point.order).graph.node(id);
                id < moved && !node.dependencies.contains(&moved)
            }
            Move::Device(Step::Fail(_)) | Move::Timer(_) => false,
        }
    }
}

#[inline]
fn begin(program: &Program, faults: &Faults, point: &mut Point, step: usize) {
    program.take_turn(point, step);
    if let Some(target) = program.probes(program.action(step)) {
        let answers = program.answers(&point.order, &point.device, step, target);
        let wrong = answers.iter().filter_map(|&got| program.judge(step, got));
        wrong.for_each(|fault| faults.add(fault, point));
    }
    program.call(&point.order, &mut point.device, step);
}
