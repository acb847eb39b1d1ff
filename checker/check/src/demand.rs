//! Moves the device only as far as some command needs.

use super::{host::Point, program::Program};
use inflight_model::{
    CommandId, GateId,
    machine::{Blocker, GateState, State, Step},
};
use rustc_hash::FxHashMap;

/// Why a command cannot finish.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// This gate holds this command, and is not released.
    Gate(GateId, CommandId),
    /// The caller refused this step.
    Refused(Step),
}

#[derive(Default)]
pub(super) struct Demand {
    /// Commands that wait for the next one, each with how many of its dependencies have finished.
    chain: Vec<(CommandId, usize)>,
    /// What was found behind a gate, so that asking again does not walk the same chain.
    held: FxHashMap<CommandId, (GateId, CommandId)>,
}

impl Demand {
    /// Takes the steps of `device` without which `work` cannot finish, as far as `allow` and the
    /// host of `point` let it. A timer that is set fires when it is needed.
    pub fn finish(
        &mut self,
        program: &Program,
        point: &Point,
        device: &mut State,
        work: impl IntoIterator<Item = CommandId>,
        mut allow: impl FnMut(&State, Step) -> bool,
    ) -> Result<(), Obstacle> {
        let machine = program.machine(&point.order);
        let mut work = work.into_iter();
        self.chain.clear();
        while let Some((command, finished)) = self.chain.pop().or_else(|| Some((work.next()?, 0))) {
            let is_shut = |gate| !program.is_released(&point.host, gate);
            let known = self.held.get(&command).copied();
            let known = known.filter(|&(gate, _)| is_shut(gate) && !device.is_lost());
            match (known, machine.next_step_from(device, command, finished)) {
                (_, Err(Blocker::NotPending)) => {}
                (Some((gate, held)), _) => return Err(self.stop(gate, held)),
                (_, Err(Blocker::Gate(gate))) if is_shut(gate) => {
                    return Err(self.stop(gate, command));
                }
                (_, Err(Blocker::Gate(gate))) => {
                    machine.settle_gate(device, gate, GateState::Open);
                    self.chain.push((command, finished));
                }
                (_, Err(Blocker::Dependency(at))) => {
                    let dependency = machine.graph.node(command).dependencies[at];
                    self.chain.extend([(command, at + 1), (dependency, 0)]);
                }
                (_, Ok(step)) => {
                    let step = program.as_written(step);
                    if !allow(device, step) {
                        return Err(Obstacle::Refused(step));
                    }
                    machine.apply(device, step);
                    self.chain.push((command, finished));
                }
            }
        }
        Ok(())
    }

    /// As [`finish`](Self::finish), for the point's own device and all that `step` waits for.
    pub fn unblock(
        &mut self,
        program: &Program,
        point: &mut Point,
        step: usize,
        allow: impl FnMut(&State, Step) -> bool,
    ) -> Result<(), Obstacle> {
        let mut device = std::mem::take(&mut point.device);
        let work = program.awaited(&point.order, step);
        let result = self.finish(program, point, &mut device, work, allow);
        point.device = device;
        result
    }

    /// As [`unblock`](Self::unblock), by the steps that a host can count on.
    pub fn unblock_surely(
        &mut self,
        program: &Program,
        point: &mut Point,
        step: usize,
    ) -> Result<(), Obstacle> {
        let order = point.order.clone();
        let machine = program.machine(&order);
        self.unblock(program, point, step, |device, step| {
            machine.is_owed(device, step)
        })
    }

    fn stop(&mut self, gate: GateId, held: CommandId) -> Obstacle {
        let behind = self.chain.drain(..);
        (self.held).extend(behind.map(|(command, _)| (command, (gate, held))));
        Obstacle::Gate(gate, held)
    }
}
