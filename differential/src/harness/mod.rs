//! The device under test: in this process, or in a worker that may hang or crash.

pub(crate) mod job;
mod local;
mod process;
mod progress;
mod supervisor;

pub use process::{answer, ask};

use crate::{
    attempt::Attempt,
    case::Case,
    outcome::{Outcome, Unavailable},
    run::Patience,
};
use inflight_model::{
    Backend, Contract,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use job::{Done, Job, Source};
use local::Local;
use std::{
    io,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};
use supervisor::Supervisor;

/// How long a job of many runs goes on before it reports back.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Runs scenarios on one device, which it opens again after a hang, a crash or a failure.
pub struct Harness<'a> {
    contract: Contract,
    site: Site<'a>,
    restart_time: Duration,
}

enum Site<'a> {
    Here(Local<'a>),
    Worker(Supervisor),
}

/// How [`Harness::examine`] runs a scenario.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// The most runs. The first that is not clean counts.
    pub runs: u64,
    /// How long a call may stall.
    pub patience: Patience,
    /// Whether a clean result has a history too.
    pub keeps_history: bool,
}

impl Default for Trial {
    fn default() -> Self {
        Self {
            runs: 1,
            patience: Patience::default(),
            keeps_history: false,
        }
    }
}

impl<'a> Harness<'a> {
    /// The device that `open` opens, in this process. Its faults are those of `layer`.
    pub fn in_process(
        layer: Layer,
        open: impl FnMut() -> Result<AnyBackend, Error> + 'a,
    ) -> Result<Self, Unavailable> {
        Self::at(Site::Here(Local::new(layer, open)))
    }

    /// As [`in_process`](Self::in_process), but a device whose time is virtual is opened for every
    /// run, with the seed of that run's schedule. Any other gets the seed 0.
    pub fn seeded(
        layer: Layer,
        open: impl Fn(u64) -> Result<AnyBackend, Error> + Send + Sync + 'static,
    ) -> Result<Self, Unavailable> {
        Self::at(Site::Here(Local::seeded(layer, Arc::new(open), None)))
    }

    /// The device that the program of `command` [`serve`](Self::serve)s.
    pub fn in_worker(
        layer: Layer,
        command: impl FnMut() -> Command + 'static,
    ) -> Result<Self, Unavailable> {
        Self::at(Site::Worker(Supervisor::new(layer, command)?))
    }

    /// The life of a worker, on a device that is opened as by [`seeded`](Self::seeded).
    pub fn serve(
        layer: Layer,
        open: impl Fn(u64) -> Result<AnyBackend, Error> + Send + Sync + 'static,
    ) -> io::Result<()> {
        supervisor::serve(layer, Arc::new(open))
    }

    fn at(mut site: Site<'a>) -> Result<Self, Unavailable> {
        let contract = site.open()?;
        Ok(Self {
            contract,
            site,
            restart_time: Duration::ZERO,
        })
    }

    /// The device's contract.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// Runs a scenario, and again with more patience if a call stalled. The result is that of the
    /// last run, with `stalled` set if either did. If that has no violation, those of the first run
    /// that do not rest on its stall stand.
    pub fn examine(&mut self, case: &Case, trial: Trial) -> Result<Attempt, Unavailable> {
        let case = match case.planned_for(&self.contract) {
            Ok(case) => case,
            Err(unfit) => return Ok(Attempt::of_unfit(unfit)),
        };
        let first = self.attempt(&case, trial)?;
        // Little is promised after a failure on purpose, so a stall that is excused there needs no proof.
        if !first.stalled || (case.scenario().breaks_device() && !first.outcome.has_violation()) {
            return Ok(first);
        }
        let patience = trial.patience.longer();
        let second = self.attempt(&case, Trial { patience, ..trial })?;
        if second.outcome.has_violation() || first.despite_stall.is_empty() {
            return Ok(Attempt {
                stalled: true,
                ..second
            });
        }
        Ok(Attempt {
            outcome: Outcome::Ran(first.despite_stall.clone()),
            ..first
        })
    }

    /// Whether a scenario has a violation on a device that is opened anew, in a new worker if it
    /// has one.
    pub fn fails_alone(&mut self, case: &Case, trial: Trial) -> Result<bool, Unavailable> {
        self.restart();
        let case = case.planned_for(&self.contract)?;
        Ok(self.attempt(&case, trial)?.outcome.has_violation())
    }

    fn attempt(&mut self, case: &Case, trial: Trial) -> Result<Attempt, Unavailable> {
        let mut job = Job {
            source: Source::Repeated(case.clone()),
            first: 0,
            runs: trial.runs,
            time: REPORT_INTERVAL,
            patience: trial.patience,
            keeps_history: trial.keeps_history,
        };
        loop {
            let done = self.work(&job)?;
            job.first = done.progress.number;
            job.runs = job.runs.saturating_sub(done.progress.runs);
            match done.last {
                Some((_, last)) if job.runs == 0 || last.needs_attention() => return Ok(last),
                _ => {}
            }
        }
    }

    pub(crate) fn work(&mut self, job: &Job) -> Result<Done, Unavailable> {
        let done = match &mut self.site {
            Site::Here(local) => local.work(job),
            Site::Worker(supervisor) => supervisor.work(job),
        }?;
        if let Some(attempt) = done.stop().filter(|attempt| attempt.spent) {
            self.timed(|site| site.close(attempt.stalled));
        }
        Ok(done)
    }

    /// Has the next run start on a new device and, if that is in a worker, in a new process.
    pub(crate) fn restart(&mut self) {
        self.timed(|site| site.close(false));
    }

    /// Opens the device now, if its last run spent it.
    pub(crate) fn prepare(&mut self) -> Result<(), Unavailable> {
        self.timed(Site::open).map(drop)
    }

    /// The time that has gone on closing the device, and on [preparing](Self::prepare) it.
    pub(crate) fn restart_time(&self) -> Duration {
        self.restart_time
    }

    fn timed<T>(&mut self, restart: impl FnOnce(&mut Site<'a>) -> T) -> T {
        let began = Instant::now();
        let result = restart(&mut self.site);
        self.restart_time += began.elapsed();
        result
    }
}

impl Site<'_> {
    fn open(&mut self) -> Result<Contract, Unavailable> {
        match self {
            Self::Here(local) => Ok(local.backend()?.describe().contract),
            Self::Worker(supervisor) => supervisor.start(),
        }
    }

    fn close(&mut self, is_hung: bool) {
        match self {
            Self::Here(local) => local.close(),
            Self::Worker(supervisor) => supervisor.close(is_hung),
        }
    }
}
