//! Which of the model's steps the device takes, and when.

use super::{Command, Device, Payload, Stage};
use crate::{Condition, Run, Signal, Ticket, Work, memory::Memory, ticket::Point};
use inflight_model::machine::Engine;
use inflight_model::{
    CommandId,
    machine::{Blocker, GateState, Step},
};
use std::{ops::Range, time::Duration};

/// How long a host function is expected to take. Until then the device waits for it and nothing
/// else moves, so that a run with short host functions replays exactly.
const HOST_GRACE: Duration = Duration::from_millis(20);
/// So many of the commands that wait on memory look at it in any call. All do before the host sleeps.
const POLLS_PER_CALL: usize = 4;

/// How an attempt to finish something ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Drive {
    Finished,
    /// A host function that has only just started is in the way.
    Soon,
    Stuck,
}

impl Device {
    /// Runs all that is not held, and wakes whoever waits.
    pub(super) fn settle(&mut self) {
        loop {
            while let Some(id) = self.due.pop_front() {
                while let Some(step) = self.free_step(id, |_, command| !command.is_held) {
                    self.take(step);
                }
            }
            if !self.poll(POLLS_PER_CALL) {
                break;
            }
        }
        self.wake_waiters();
        self.wake_idle();
    }

    /// Changes the engine, and notes the commands that this may have let go.
    #[inline]
    pub(super) fn change<R>(&mut self, change: impl FnOnce(&mut Engine<Payload>) -> R) -> R {
        let before = self.engine.ready().len();
        let result = change(&mut self.engine);
        // They are at the end, and at most one other has left.
        self.due
            .extend(&self.engine.ready()[before.saturating_sub(1)..]);
        self.changes += 1;
        result
    }

    /// Takes only the steps that `id` needs.
    pub(super) fn drive(&mut self, id: CommandId) -> Drive {
        loop {
            let step = match self.engine.step_toward(id) {
                Ok(step) => step,
                Err(Blocker::NotPending) => return Drive::Finished,
                Err(_) => return Drive::Stuck,
            };
            match self.command(step.command()).map(|command| command.stage) {
                Some(Stage::OnHost(since)) if since.elapsed() < HOST_GRACE => return Drive::Soon,
                Some(stage) if is_free(stage, step) => self.take(step),
                _ => return Drive::Stuck,
            }
        }
    }

    /// As [`drive`](Self::drive), but any other work runs too if it might clear the way.
    pub(super) fn force(&mut self, id: CommandId) -> Drive {
        loop {
            match self.drive(id) {
                Drive::Stuck if self.unstick() => {}
                drive => return drive,
            }
        }
    }

    /// Moves anything that can move, and says whether something did.
    pub(super) fn unstick(&mut self) -> bool {
        self.poll(usize::MAX) || self.step_any(|_, _| true)
    }

    /// Runs what can run without the program's code or its pageable memory, which may be gone.
    pub(super) fn drain(&mut self) {
        while self.step_any(|memory, command| {
            let is_safe = |range: &Range<_>| range.is_empty() || memory.is_known(range.start);
            !matches!(command.work, Work::Host(_) | Work::Callback(_))
                && command.work.transfers().iter().all(is_safe)
        }) {}
    }

    fn step_any(&mut self, wanted: impl Fn(&Memory, &Command) -> bool) -> bool {
        let mut ready = 0..self.engine.ready().len();
        let step = ready.find_map(|at| self.free_step(self.engine.ready()[at], &wanted));
        step.map(|step| self.take(step)).is_some()
    }

    /// The step that a `wanted` command can take now.
    #[inline]
    fn free_step(
        &mut self,
        id: CommandId,
        wanted: impl Fn(&Memory, &Command) -> bool,
    ) -> Option<Step> {
        let command = self.engine.payload(id)?.as_deref()?;
        let stage = wanted(&self.memory, command).then_some(command.stage)?;
        (self.engine.next_step(id).ok()).filter(|&step| is_free(stage, step))
    }

    /// Lets up to `most` commands that wait on memory look again, and says whether any got further.
    pub(super) fn poll(&mut self, most: usize) -> bool {
        let before = self.changes;
        for _ in 0..self.polling.len().min(most) {
            let Some(id) = self.polling.pop_front() else {
                break;
            };
            match self.engine.next_step(id) {
                Ok(step) => self.take(step),
                Err(_) => self.test_conditions(id),
            }
        }
        self.changes != before
    }

    fn take(&mut self, step: Step) {
        let id = step.command();
        match step {
            Step::Start(_) => {
                self.start(id);
                self.test_conditions(id);
            }
            Step::Finish(_) => self.execute(id),
            Step::Fail(_) => self.fail(id),
        }
    }

    fn start(&mut self, id: CommandId) {
        self.engine.apply(Step::Start(id));
        self.changes += 1;
        let Some(Some(command)) = self.engine.payload(id) else {
            return;
        };
        let after = std::mem::take(&mut command.after);
        let ends = after.iter().filter_map(Ticket::end);
        let follows = ends.clone().next().filter(|_| command.follows_first);
        let moments = ends.clone().chain([&command.at]).map(|point| &point.moment);
        command.at = Point {
            moment: self.allocator.next(follows.map(|end| &end.moment), moments),
            time: ends.fold(command.at.time, |time, end| time.max(end.time)),
        };
    }

    /// Opens a started command's gate if all its conditions have held, and else files it under the
    /// first that does not.
    fn test_conditions(&mut self, id: CommandId) {
        let Some(slot) = self.engine.payload(id) else {
            return;
        };
        let Some(mut command) = slot.take_if(|command| command.gate.is_some()) else {
            return;
        };
        let mut gate = GateState::Open;
        while gate == GateState::Open
            && let Some(condition) = command.until.last()
        {
            gate = self.test(id, condition, &command.ticket, &mut command.at);
            if gate == GateState::Open {
                command.until.pop();
                self.changes += 1;
            }
        }
        if let Some(id) = command.gate.take_if(|_| gate != GateState::Shut) {
            self.change(|engine| engine.settle_gate(id, gate));
        }
        self.put_back(command);
    }

    fn test(
        &mut self,
        id: CommandId,
        condition: &Condition,
        ticket: &Ticket,
        at: &mut Point,
    ) -> GateState {
        match condition {
            Condition::Set(signal) => {
                let mut signal = signal.state();
                let Some(set) = &signal.set else {
                    signal.waiters.push(id);
                    return GateState::Shut;
                };
                self.order_after(at, set);
            }
            Condition::Word {
                address,
                size,
                test,
            } => {
                let mut run = Run::new(self, &ticket.0.party, &mut at.moment, at.time);
                let passes = run.poll(*address, *size, test);
                drop(run);
                match passes {
                    Ok(true) => at.time = at.time.max(self.horizon()),
                    Ok(false) => {
                        self.polling.push_back(id);
                        return GateState::Shut;
                    }
                    Err(_) => return GateState::Failed,
                }
            }
        }
        GateState::Open
    }

    pub(super) fn put_back(&mut self, command: Box<Command>) {
        if let Some(slot) = self.engine.payload(command.ticket.id()) {
            *slot = Some(command);
        }
    }

    pub(super) fn set(&mut self, signal: &Signal, at: &Point, setter: Option<&Ticket>) {
        let mut state = signal.state();
        // Setting it again changes nothing, and a waiter may be let through by the first setter.
        if state.set.is_none() {
            (state.set, state.setter) = (Some(at.clone()), setter.cloned());
        }
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        self.changes += 1;
        waiters.into_iter().for_each(|id| self.test_conditions(id));
    }

    pub fn set_from_host(&mut self, signal: &Signal) {
        self.tick();
        self.set(signal, &self.host.clone(), None);
        self.settle();
    }
}

/// Whether a command that the model lets take `step` can take it now.
fn is_free(stage: Stage, step: Step) -> bool {
    match stage {
        Stage::Free => true,
        Stage::Polling(_) => matches!(step, Step::Fail(_)),
        Stage::OnHost(_) => false,
    }
}
