//! Jobs on a device in this process.

use super::{
    job::{Done, Job, Progress, Source, case_seed},
    pattern::Makeup,
    trail::Trail,
};
use crate::{Attempt, Ingredient, Outcome, Run, Runner, Unavailable, Watchdog, subject::warmed_up};
use inflight_model::{
    Backend, Contract,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use inflight_scenario::{Plan, Scenario};
use parking_lot::Mutex;
use std::{
    cell::LazyCell,
    sync::Arc,
    time::{Duration, Instant},
};

/// How much longer a call may take in a case of no sort that is known to stall. A loaded machine
/// keeps a sound driver's threads waiting for longer than a search's own patience.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

pub(super) type Open = Arc<dyn Fn(u64) -> Result<AnyBackend, Error> + Send + Sync>;

pub(super) struct Local {
    open: Open,
    layer: Layer,
    pub trail: Option<Arc<Trail>>,
    backend: Option<AnyBackend>,
    watchdog: Watchdog,
}

/// A job under way. The watchdog takes `done` away if a run hangs.
struct Batch {
    job: Job,
    backend: AnyBackend,
    /// Present where time is virtual: each case then gets a device, and a schedule, of its own.
    open: Option<Open>,
    layer: Layer,
    trail: Option<Arc<Trail>>,
    done: Mutex<Option<Done>>,
}

/// A device that takes the generated scenario for unfit would prove nothing by passing.
fn plan<'a>(scenario: &'a Scenario, contract: &Contract) -> Result<Plan<'a>, Unavailable> {
    Plan::new(scenario, contract).map_err(|unfit| {
        Unavailable(format!(
            "Inflight made an unfit scenario: {unfit}\n{scenario}"
        ))
    })
}

/// A case that is cut short is no pass, so it ends the campaign on this device.
fn judged(run: Run, plan: &Plan, layer: Layer) -> Result<Attempt, Unavailable> {
    let attempt = Attempt::of(run, plan, layer, false);
    match &attempt.outcome {
        Outcome::CutShort(reason) => Err(Unavailable(format!("a case was cut short: {reason}"))),
        _ => Ok(attempt),
    }
}

impl Local {
    pub fn new(layer: Layer, open: Open) -> Self {
        Self {
            open,
            layer,
            trail: None,
            backend: None,
            watchdog: Watchdog::default(),
        }
    }

    pub fn backend(&mut self, seed: u64) -> Result<AnyBackend, Unavailable> {
        let backend = self
            .backend
            .take()
            .map_or_else(|| warmed_up(&mut self.watchdog, || (self.open)(seed)), Ok)?;
        Ok(self.backend.insert(backend).clone())
    }

    pub fn work(&mut self, job: &Job) -> Result<Done, Unavailable> {
        let backend = self.backend(case_seed(job.seed, job.first))?;
        let (contract, is_virtual) = (backend.describe().contract, backend.virtual_now().is_some());
        let batch = Arc::new(Batch {
            job: job.clone(),
            backend,
            open: is_virtual.then(|| self.open.clone()),
            layer: self.layer,
            trail: self.trail.clone(),
            done: Mutex::new(Some(Done::before(job))),
        });
        let ended = self.watchdog.watch(job.patience, {
            let batch = batch.clone();
            move |runner| batch.run(runner)
        })?;
        let mut done = batch.done.lock().take().unwrap_or_default();
        match ended {
            Ok(result) => result?,
            Err(run) => {
                let scenario = job.scenario(&contract, done.progress.number);
                let plan = plan(&scenario, &contract)?;
                done.coverage.add(&plan, &run);
                done.add(job, &scenario, judged(*run, &plan, self.layer)?);
            }
        }
        self.backend
            .take_if(|_| done.stop.as_ref().is_some_and(|stop| stop.attempt.spent));
        Ok(done)
    }
}

impl Batch {
    fn run(&self, runner: &Runner) -> Result<(), Unavailable> {
        let (job, contract, began) = (&self.job, self.backend.describe().contract, Instant::now());
        let next = || {
            let done = self.done.lock();
            let done = done.as_ref().filter(|done| done.stop.is_none())?;
            let is_first = done.progress.number == job.first;
            (is_first || (done.progress.runs < job.runs && began.elapsed() < job.time))
                .then_some(done.progress)
        };
        match &job.source {
            Source::Generated { costly, .. } => {
                let is_real_time = self.open.is_none();
                while let Some(progress) = next() {
                    let scenario = job.scenario(&contract, progress.number);
                    let makeup = LazyCell::new(|| Makeup::of(&scenario));
                    let mut sorts = costly.iter().filter(|sort| is_real_time || sort.is_skipped);
                    let extra = match sorts.find(|sort| makeup.includes(&sort.makeup)) {
                        None => BENEFIT_OF_DOUBT,
                        Some(sort) if !sort.is_skipped => {
                            // A sound GPU may take tenths of a second to report a kernel's fault.
                            match makeup.whole.contains(Ingredient::KernelFault) {
                                true => BENEFIT_OF_DOUBT,
                                false => Duration::ZERO,
                            }
                        }
                        Some(_) => {
                            if let Some(done) = &mut *self.done.lock() {
                                done.progress.number += job.stride();
                            }
                            continue;
                        }
                    };
                    self.run_case(runner, &plan(&scenario, &contract)?, progress, extra)?;
                }
            }
            Source::Repeated { .. } => {
                let scenario = job.scenario(&contract, job.first);
                let plan = plan(&scenario, &contract)?;
                while let Some(progress) = next() {
                    self.run_case(runner, &plan, progress, Duration::ZERO)?;
                }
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
        if let Some(trail) = &self.trail {
            // The parent has just written these same bytes, so there is room for them.
            _ = trail.write(progress);
        }
        let own = self
            .open
            .as_ref()
            .map(|open| open(case_seed(self.job.seed, progress.number)));
        let own = own
            .transpose()
            .map_err(|error| Unavailable(error.to_string()))?;
        let run = runner.run_allowing(own.as_ref().unwrap_or(&self.backend), plan, extra);
        if let Some(done) = &mut *self.done.lock() {
            done.coverage.add(plan, &run);
            let mut attempt = judged(run, plan, self.layer)?;
            attempt.spent &= own.is_none();
            done.add(&self.job, plan.scenario(), attempt);
        }
        Ok(())
    }
}
