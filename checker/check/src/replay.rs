//! One schedule that leads to a witness, the same whichever search found it.

use super::{
    demand::Demand,
    fault::Witness,
    host::{Cursor, Point},
    program::Program,
};
use inflight_model::{
    CommandId, GateId, Rule,
    machine::{GateState, Step},
};
use inflight_scenario::Action;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub(super) enum Event {
    Host(Cursor),
    Device(Step),
}

pub(super) struct Replay<'a> {
    program: &'a Program,
    pub point: Point,
    pub events: Vec<Event>,
    submitted: Vec<CommandId>,
}

impl<'a> Replay<'a> {
    /// The latest schedule in which the host comes as far as in `witness`. If the device is lost
    /// on the way, all that can run does so first.
    pub fn new(program: &'a Program, witness: &Witness) -> Self {
        let mut this = Self {
            program,
            point: Point {
                order: witness.order.clone(),
                ..program.start()
            },
            events: Vec::new(),
            submitted: Vec::new(),
        };
        this.follow(witness, |step| !loses_device(program, step));
        if this.point.host != witness.host {
            this.drain();
            this.follow(witness, |_| true);
        }
        this
    }

    fn follow(&mut self, witness: &Witness, allow: impl Fn(Step) -> bool) {
        let (program, mut demand) = (self.program, Demand::default());
        let mut threads = SmallVec::<[Cursor; 8]>::new();
        loop {
            threads.clear();
            let active = program.active(&self.point.host);
            threads.extend(active.filter(|&cursor| program.has_passed(&witness.host, cursor)));
            threads.sort_unstable();
            let next = threads.iter().copied().find(|cursor| {
                if !cursor.is_waiting() {
                    return self.has_turn(cursor.step())
                        && !program.lacks_event(&self.point.host, *cursor);
                }
                let record = |_: &_, step| {
                    self.events
                        .extend(allow(step).then_some(Event::Device(step)));
                    allow(step)
                };
                (demand.unblock(program, &mut self.point, cursor.step(), record)).is_ok()
            });
            let Some(cursor) = next else { return };
            if !cursor.is_waiting() {
                program.call(&self.point.order, &mut self.point.device, cursor.step());
            }
            if let Action::Submit(id) = program.action(cursor.step()) {
                self.submitted.push(id);
            }
            self.events.push(Event::Host(cursor));
            program.advance(&mut self.point.host, cursor);
        }
    }

    fn has_turn(&self, step: usize) -> bool {
        let order = self.program.order(&self.point.order);
        let shared = self.program.places[step].shared;
        let previous = shared.and_then(|queue| order.before(queue, step).last());
        previous.is_none_or(|&other| self.program.has_begun(&self.point.host, other as usize))
    }

    pub fn open(&mut self, gate: GateId) {
        let machine = self.program.machine(&self.point.order);
        machine.settle_gate(&mut self.point.device, gate, GateState::Open);
    }

    /// Fires the timers and takes every step of the device, short of losing it.
    pub fn drain(&mut self) {
        let program = self.program;
        for &gate in &program.gates.timers {
            if program.is_released(&self.point.host, gate) {
                self.open(gate);
            }
        }
        let (machine, device) = (program.machine(&self.point.order), &mut self.point.device);
        for &command in &self.submitted {
            while let Ok(step) = machine.next_step(device, command)
                && let step = program.as_written(step)
                && !loses_device(program, step)
            {
                machine.apply(device, step);
                self.events.push(Event::Device(step));
            }
        }
    }
}

pub(super) fn loses_device(program: &Program, step: Step) -> bool {
    matches!(step, Step::Fail(_)) && program.contract.promises(Rule::StickyFault)
}
