//! What commands do when their turn comes.

use super::{
    faults::LOST,
    footprint::Resource,
    holds::Released,
    memory::Party,
    panics::{self, Panic},
    run::{self, Finding, Run},
};
use inflight_model::{
    Access, CommandId, Kind, Span,
    backend::{AsyncError, Error},
    machine::GateState,
};
use inflight_races::VectorClock;
use inflight_sim_backend::Effect;
use rustc_hash::FxHashMap;

/// An effect that has to be performed or dropped while the run is not borrowed.
#[must_use]
pub(super) struct Job {
    command: CommandId,
    effect: Effect,
    runs: bool,
}

/// Why commands failed.
#[derive(Default)]
pub(super) struct Failures {
    reasons: FxHashMap<CommandId, String>,
    /// Faults of kernels and panics of host tasks, and whether the program has been told of each.
    panics: Vec<(CommandId, Finding, bool)>,
    /// How many commands there were when the program last heard of a failure. It may give up on those.
    forsaken: usize,
}

impl Failures {
    pub fn inject(&mut self, command: CommandId) {
        self.reasons.insert(command, "an injected fault".into());
    }

    pub fn is_injected(&self, command: CommandId) -> bool {
        self.reasons.contains_key(&command) && self.panics.iter().all(|panic| panic.0 != command)
    }

    /// The first panic, or the first of which the program was never told.
    pub fn panic(&self, only_untold: bool) -> Option<Finding> {
        let (_, panic, _) = self.panics.iter().find(|panic| !(only_untold && panic.2))?;
        Some(panic.clone())
    }

    /// The program hears of a failure, when it has submitted so many `commands`.
    pub fn tell(&mut self, commands: usize, about: impl Fn(CommandId) -> bool) {
        self.forsaken = commands;
        for (command, _, is_told) in &mut self.panics {
            *is_told |= about(*command);
        }
    }
}

/// The error of an effect, with the panic that it comes from.
#[inline]
fn failure(result: Result<(), AsyncError>) -> Option<(AsyncError, Option<Panic>)> {
    let error = result.err()?;
    let panic = panics::take().filter(|panic| error.0.ends_with(&panic.message));
    Some((error, panic))
}

/// Performs the effect of a device's command, during which no other thread has a turn.
#[inline]
pub(super) fn perform(command: CommandId, effect: impl FnOnce() -> Result<(), AsyncError>) {
    run::with(|run| run.threads.in_kernel = true);
    let result = effect();
    run::with(|run| run.threads.in_kernel = false);
    if let Some((error, panic)) = failure(result) {
        run::with(|run| {
            run.commands[command.index()].cause = Some(command);
            let faulted = || Finding::Faulted(format!("{} failed: {}", run.name(command), error.0));
            let finding = panic.map_or_else(faulted, Finding::Panic);
            run.failures.reasons.insert(command, error.0);
            run.failures.panics.push((command, finding, false));
        });
    }
}

impl Job {
    pub fn perform(self) {
        if self.runs {
            perform(self.command, || self.effect.perform());
        }
    }

    /// Runs the body of a host task on the current thread.
    pub fn perform_task(self) -> Released {
        let task = self.command;
        let effect = self.runs.then_some(self.effect);
        let failure = effect.and_then(|effect| failure(effect.perform()));
        if failure.is_some() {
            run::with(|run| run.footprint.touch(Resource::Errors, Access::Write));
            super::threads::pause();
        }
        run::with(|run| run.end_task(task, failure))
    }
}

impl Run {
    /// Begins a command whose dependencies have finished.
    pub fn begin_deferred(&mut self, command: CommandId) -> Job {
        // A summary defers nothing, and has no submitter to follow.
        let deferred = self.deferred.remove(&command).unwrap_or_default();
        self.unordered.remove(command);
        let submitter = Some(deferred.submitter.as_ref());
        let runs = self.begin(command, &deferred.accesses, submitter);
        Job {
            command,
            effect: deferred.effect,
            runs,
        }
    }

    #[inline]
    fn has_failed_gate(&self, id: CommandId) -> bool {
        let gate = self.commands[id.index()].gate;
        gate.is_some_and(|gate| self.gates[gate.index()].state == GateState::Failed)
    }

    /// The failure that keeps a command from starting, once its dependencies have ended.
    #[inline]
    pub fn doom(&self, id: CommandId) -> Option<CommandId> {
        let own = self.has_failed_gate(id).then_some(id);
        let mut dependencies = self.dependencies(id).iter();
        own.or_else(|| dependencies.find_map(|id| self.commands[id.index()].cause))
    }

    /// Gives a command its moment, checks its accesses, and tells whether its effect takes place.
    /// It was submitted at the moment that `earlier` names, or else just now.
    #[inline]
    pub fn begin(
        &mut self,
        id: CommandId,
        accesses: &[(Span, Access)],
        earlier: Option<Option<&VectorClock>>,
    ) -> bool {
        let (doom, command) = (self.doom(id), &self.commands[id.index()]);
        let dependencies = self.edges[command.edges()].iter();
        let mut moments = dependencies.filter_map(|id| self.commands[id.index()].moment.as_ref());
        let opened = command
            .gate
            .and_then(|gate| self.gates[gate.index()].settled.as_ref());
        let submitted = earlier.unwrap_or(self.threads.moment());
        let moment = self
            .allocator
            .next(moments.next(), moments.chain(submitted).chain(opened));

        // A command that faults may have touched its memory, but one that is doomed never starts.
        let row = command.row;
        if doom.is_none() {
            for &(span, access) in accesses {
                self.check_race(span, Party { row, access }, &moment);
            }
        }
        self.stopwatch.start(id);
        let command = &mut self.commands[id.index()];
        command.moment = Some(moment);
        command.cause = doom.or(command.cause);
        command.cause.is_none()
    }

    fn end_task(
        &mut self,
        task: CommandId,
        failure: Option<(AsyncError, Option<Panic>)>,
    ) -> Released {
        self.synchronise();
        self.footprint.touch(Resource::Holds, Access::Atomic);
        self.futile_polls = 0;
        self.stopwatch.end(task);
        let command = &mut self.commands[task.index()];
        command.moment = self.threads.moment().cloned();
        if let Some((error, panic)) = failure {
            self.footprint.touch(Resource::Errors, Access::Write);
            self.queues[command.queue.index()]
                .errors
                .push((task, error));
            let panic = panic.map(|panic| (task, Finding::Panic(panic), false));
            self.failures.panics.extend(panic);
        }
        self.holds.end_task(task)
    }

    /// Tells the program whether a finished command failed.
    pub fn failure(&mut self, command: CommandId) -> Option<Error> {
        let cause = self.commands[command.index()].cause?;
        let is_kernel = |command: CommandId| self.commands[command.index()].kind == Kind::Kernel;
        self.failures.tell(self.commands.len(), is_kernel);
        let reason = self.failures.reasons.get(&cause);
        let reason = match reason {
            Some(reason) => reason,
            None if self.has_failed_gate(cause) => "its gate was failed",
            None => LOST,
        };
        Some(Error::Failed(format!("{}: {reason}", self.name(cause))))
    }

    /// The first error of a host task that the ended program should have asked for.
    pub fn unheard_error(&self) -> Option<Finding> {
        // After an injected fault, a task may pass its error on as the program may.
        let is_owed =
            |task: CommandId| self.faults.struck == 0 && task.index() >= self.failures.forsaken;
        let errors = self.queues.iter().flat_map(|queue| &queue.errors);
        let (task, error) = errors.filter(|it| is_owed(it.0)).min_by_key(|it| it.0)?;
        Some(Finding::Unheard(*task, error.0.clone()))
    }
}
