//! Which of the model's steps the device takes, and when.

use super::{Command, Executor, Payload, Stage};
use crate::{
    allocation::Placement,
    holds::Program,
    memory::Memory,
    ticket::Awaited,
    work::{Condition, Work},
};
use inflight_intercept::Label;
use inflight_model::{
    CommandId,
    machine::{Blocker, Engine, Phase, Step},
};
use std::{ops::Range, time::Duration};

/// How long a host function is expected to take. Until then the device waits for it and nothing
/// else moves, so that a run with short host functions replays exactly.
const HOST_GRACE: Duration = Duration::from_millis(20);
/// So many of the commands that wait on memory look at it in any call. All do before the host sleeps.
const POLLS_PER_CALL: usize = 4;

/// How an attempt to finish something ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Drive {
    Finished,
    /// A host function that has only just started is in the way.
    Soon,
    Stuck,
}

impl Executor {
    /// Runs all that is not held.
    pub fn run_due(&mut self) {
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

    /// Runs the device until `awaited` has happened or failed, if it can.
    pub fn reach(&mut self, awaited: Awaited<'_>) -> Drive {
        let drive = match awaited {
            Awaited::Commands(all) => (all.iter().map(|ticket| self.force(ticket.id())))
                .find(|drive| *drive != Drive::Finished)
                .unwrap_or(Drive::Finished),
            Awaited::Signal(signal) => loop {
                let promised = signal.state().promised;
                if awaited.has_happened() || self.engine.state().is_lost() {
                    break Drive::Finished;
                }
                match promised.map(|setter| self.drive(setter)) {
                    Some(Drive::Soon) => break Drive::Soon,
                    _ if awaited.has_happened() || self.force_progress() => {}
                    _ if self.engine.state().is_lost() => {}
                    _ => break Drive::Stuck,
                }
            },
        };
        if drive == Drive::Finished && !awaited.has_happened() {
            while self.force_progress() {}
            if !self.failing_callbacks.is_empty() {
                return Drive::Stuck;
            }
        }
        drive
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
    fn force(&mut self, id: CommandId) -> Drive {
        loop {
            match self.drive(id) {
                Drive::Stuck if self.force_progress() => {}
                drive => return drive,
            }
        }
    }

    /// Moves anything that can move, held or not, and says whether something did.
    pub fn force_progress(&mut self) -> bool {
        self.poll(usize::MAX) || self.step_any(|_, _| true)
    }

    /// Runs what can run without the program's code or its pageable memory, which may be gone.
    pub fn drain(&mut self) {
        while self.release_suspect(Program::Blocked)
            || self.step_any(|memory, command| {
                let is_safe = |range: &Range<_>| range.is_empty() || memory.is_known(range.start);
                !matches!(command.work, Work::Host(_) | Work::Callback(_))
                    && command.work.transfers().iter().all(is_safe)
            })
        {}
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
        let stage = wanted(self.checker.memory(), command).then_some(command.stage)?;
        (self.engine.next_step(id).ok()).filter(|&step| is_free(stage, step))
    }

    /// Whether any command is held to settle a suspect.
    pub fn is_holding(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Lets one such command go on, if its time is up or the program needs it.
    pub fn release_suspect(&mut self, program: Program) -> bool {
        let Some(id) = self
            .holds
            .release(self.checker.monitor().suspects(), program)
        else {
            return false;
        };
        self.resume(id);
        true
    }

    /// Whether any command waits for memory to change.
    pub fn is_polling(&self) -> bool {
        !self.polling.is_empty()
    }

    /// Lets up to `most` commands that wait on memory look again, and says whether any got further.
    pub fn poll(&mut self, most: usize) -> bool {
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
        match step {
            Step::Start(id) => self.start(id),
            Step::Finish(id) => self.execute(id),
            Step::Fail(id) => self.fail(id),
        }
    }

    /// The commands that have started and cannot finish, with what each waits for, and whether one
    /// might finish with no thread's help.
    pub fn stuck_commands(&mut self) -> (Vec<(Label, &'static str)>, bool) {
        let (mut stuck, mut may_end) = (Vec::new(), false);
        for id in self.engine.machine().graph.commands() {
            let is_running = self.engine.state().phase(id) == Phase::Running;
            let Some(Some(command)) = self.engine.payload(id).filter(|_| is_running) else {
                continue;
            };
            let why = match (command.stage, command.until.last()) {
                (Stage::OnHost(_), _) => "runs a host function that has not returned",
                (Stage::Polling | Stage::Suspect, _) => {
                    may_end = true;
                    "has not ended"
                }
                (_, Some(Condition::Set(_))) => "waits for an event that is not signalled",
                (_, Some(Condition::Behind(_))) => "waits behind another queue of its engine",
                (_, Some(Condition::Word { address, .. })) => {
                    // Another process may share registered memory.
                    let allocation = self.checker.memory().describe(*address);
                    may_end |= allocation.is_some_and(|it| it.placement == Placement::Registered);
                    "waits for a value that is not written"
                }
                (Stage::Free, None) => continue,
            };
            stuck.push((command.ticket.origin().clone(), why));
        }
        (stuck, may_end)
    }
}

/// Whether a command that the model lets take `step` can take it now.
fn is_free(stage: Stage, step: Step) -> bool {
    match stage {
        Stage::Free => true,
        Stage::Polling | Stage::Suspect => matches!(step, Step::Fail(_)),
        Stage::OnHost(_) => false,
    }
}
