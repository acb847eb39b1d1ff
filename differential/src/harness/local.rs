//! Jobs on a device in this process, under a watchdog.

use super::{
    job::{Done, Job, Progress, Source},
    progress::ProgressFile,
};
use crate::{
    attempt::Attempt,
    case::Case,
    outcome::Unavailable,
    run::{Patience, Run, Runner, Watchdog},
    signature::Signature,
};
use inflight_model::{
    Backend,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use inflight_scenario::Plan;
use parking_lot::Mutex;
use std::{
    cell::LazyCell,
    sync::Arc,
    time::{Duration, Instant},
};

/// Drivers compile on first use, which must not count as a stall of the first scenario.
const WARM_UP: &str = "queue q in-order\nbuffer x 64\nbuffer y 64\nq.fill x with 1\nq.kernel reads x writes y\nq.copy y to x";
const WARM_UP_PATIENCE: Patience = Patience {
    before_opening: Duration::from_secs(30),
    after_opening: Duration::ZERO,
};
/// How much longer a call may take in a generated case that is not expected to stall. A loaded
/// machine keeps a sound driver's threads waiting for longer than a campaign's own patience.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

/// Opens a device whose schedule, if it is simulated, the seed decides.
pub(super) type OpenSeeded = Arc<dyn Fn(u64) -> Result<AnyBackend, Error> + Send + Sync>;

pub(super) struct Local<'a> {
    open: Box<dyn FnMut() -> Result<AnyBackend, Error> + 'a>,
    /// If present and the device's time is virtual, each run gets a device of its own.
    open_seeded: Option<OpenSeeded>,
    layer: Layer,
    progress: Option<Arc<ProgressFile>>,
    backend: Option<AnyBackend>,
    watchdog: Watchdog,
}

impl<'a> Local<'a> {
    pub fn new(layer: Layer, open: impl FnMut() -> Result<AnyBackend, Error> + 'a) -> Self {
        Self {
            open: Box::new(open),
            open_seeded: None,
            layer,
            progress: None,
            backend: None,
            watchdog: Watchdog::default(),
        }
    }

    pub fn seeded(layer: Layer, open: OpenSeeded, progress: Option<ProgressFile>) -> Self {
        Self {
            open_seeded: Some(open.clone()),
            progress: progress.map(Arc::new),
            ..Self::new(layer, move || open(0))
        }
    }

    /// The device, opened and, if it is real, warmed up.
    pub fn backend(&mut self) -> Result<AnyBackend, Unavailable> {
        if let Some(backend) = &self.backend {
            return Ok(backend.clone());
        }
        let mut backend = (self.open)()?;
        if !backend.describe().simulated {
            let job = Job {
                source: Source::Repeated(Case::new("warm-up", WARM_UP)?),
                first: 0,
                runs: 1,
                time: Duration::ZERO,
                patience: WARM_UP_PATIENCE,
                keeps_history: false,
            };
            let done = self.work_on(backend.clone(), &job, None)?;
            if done.stop().is_some_and(|attempt| attempt.spent) {
                backend = (self.open)()?;
            }
        }
        Ok(self.backend.insert(backend).clone())
    }

    pub fn close(&mut self) {
        self.backend = None;
    }

    pub fn work(&mut self, job: &Job) -> Result<Done, Unavailable> {
        let backend = self.backend()?;
        self.work_on(backend, job, self.progress.clone())
    }

    fn work_on(
        &mut self,
        backend: AnyBackend,
        job: &Job,
        progress: Option<Arc<ProgressFile>>,
    ) -> Result<Done, Unavailable> {
        let contract = backend.describe().contract;
        let batch = Arc::new(Batch {
            job: job.clone(),
            open: backend.virtual_now().and(self.open_seeded.clone()),
            backend,
            layer: self.layer,
            progress,
            done: Mutex::new(Some(Done::before(job))),
        });
        let watched = batch.clone();
        let ended = (self.watchdog).watch(job.patience, move |runner| watched.run(runner))?;
        let mut done = batch.done.lock().take().unwrap_or_default();
        match ended {
            Ok(result) => result?,
            Err(run) => {
                let case = job.case(&contract, done.progress.number);
                batch.judge(&mut done, &*case.plan(&contract)?, *run);
            }
        }
        Ok(done)
    }
}

/// A job under way, on the watchdog's thread. `done` is taken away if a run hangs.
struct Batch {
    job: Job,
    backend: AnyBackend,
    open: Option<OpenSeeded>,
    layer: Layer,
    progress: Option<Arc<ProgressFile>>,
    done: Mutex<Option<Done>>,
}

impl Batch {
    fn run(&self, runner: &Runner) -> Result<(), Unavailable> {
        let (job, contract, began) = (&self.job, self.backend.describe().contract, Instant::now());
        let next = || {
            let done = self.done.lock();
            let progress = done.as_ref().filter(|done| done.stop().is_none())?.progress;
            let is_first = progress.number == job.first;
            (is_first || (progress.runs < job.runs && began.elapsed() < job.time))
                .then_some(progress)
        };
        let Source::Generated {
            skipped, stalling, ..
        } = &job.source
        else {
            let case = job.case(&contract, job.first);
            let plan = case.plan(&contract)?;
            while let Some(progress) = next() {
                self.run_case(runner, &plan, progress, Duration::ZERO)?;
            }
            return Ok(());
        };
        while let Some(progress) = next() {
            let case = job.case(&contract, progress.number);
            let signature = LazyCell::new(|| Signature::of(case.scenario()));
            let is_among = |listed: &[Signature]| listed.iter().any(|it| signature.includes(it));
            if !is_among(skipped) {
                let extra = BENEFIT_OF_DOUBT * u32::from(!is_among(stalling));
                self.run_case(runner, &*case.plan(&contract)?, progress, extra)?;
            } else if let Some(done) = &mut *self.done.lock() {
                done.progress.number += job.stride();
            }
        }
        Ok(())
    }

    fn run_case(
        &self,
        runner: &Runner,
        plan: &Plan,
        progress: Progress,
        extra: Duration,
    ) -> Result<(), Unavailable> {
        if let Some(file) = &self.progress {
            file.write(progress)?;
        }
        let seed = self.job.seed(progress.number);
        let own = self.open.as_ref().map(|open| open(seed)).transpose()?;
        let run = runner.run_allowing(own.as_ref().unwrap_or(&self.backend), plan, extra);
        if let Some(done) = &mut *self.done.lock() {
            self.judge(done, plan, run);
        }
        Ok(())
    }

    fn judge(&self, done: &mut Done, plan: &Plan, run: Run) {
        let job = &self.job;
        if let Source::Generated { .. } = job.source {
            done.coverage.add(plan, &run);
        }
        let keeps_history = job.keeps_history && done.progress.runs + 1 == job.runs;
        let mut attempt = Attempt::of(run, plan, self.layer, keeps_history);
        attempt.spent &= self.open.is_none();
        done.add(job, attempt);
    }
}
