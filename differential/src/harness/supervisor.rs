//! Jobs on a device in a worker: both ends of that exchange.

use super::{
    job::{Done, Job, Source},
    local::{Local, OpenSeeded},
    process::{Process, START_TIME, WorkerFailure, listen, send},
    progress::ProgressFile,
};
use crate::{attempt::Attempt, outcome::Unavailable, run::Patience};
use inflight_model::{Api, Backend, Contract, Features, Rules};
use inflight_report::Layer;
use std::{io, process::Command, time::Duration};

/// More than the delays and the work of any generated scenario.
const LONGEST_CASE: Duration = Duration::from_secs(6);

/// A worker's first message: its device's API, features and promised rules.
type Greeting = (Api, u64, u64);

/// The life of a worker.
pub(super) fn serve(layer: Layer, open: OpenSeeded) -> io::Result<()> {
    let mut local = Local::seeded(layer, open, Some(ProgressFile::take_standard_output()?));
    let (jobs, socket) = listen::<Job>()?;
    let contract = local.backend().map(|backend| backend.describe().contract);
    let greeting: Result<Greeting, _> =
        contract.map(|it| (it.api, it.features.as_u64(), it.promises.as_u64()));
    // Only a parent that has gone takes no answer, and then there is nobody to tell.
    _ = send(&socket, &greeting)
        .and_then(|()| (jobs.iter()).try_for_each(|job| send(&socket, &local.work(&job))));
    Ok(())
}

/// Keeps one worker at a time on a device. A worker that is killed from outside is replaced once,
/// and then the device is unavailable.
pub(super) struct Supervisor {
    command: Box<dyn FnMut() -> Command>,
    layer: Layer,
    progress: ProgressFile,
    worker: Option<(Process, Contract)>,
}

impl Supervisor {
    pub fn new(layer: Layer, command: impl FnMut() -> Command + 'static) -> io::Result<Self> {
        Ok(Self {
            command: Box::new(command),
            layer,
            progress: ProgressFile::new()?,
            worker: None,
        })
    }

    /// Starts a worker if there is none, and gives its device's contract.
    pub fn start(&mut self) -> Result<Contract, Unavailable> {
        let worker = self.with_one_retry(Self::take_or_start)?;
        Ok(self.worker.insert(worker).1)
    }

    /// Ends the worker, and kills it at once if its driver hangs.
    pub fn close(&mut self, is_hung: bool) {
        if let Some((process, _)) = self.worker.take().filter(|_| is_hung) {
            process.kill();
        }
    }

    /// A hang or a crash of the worker becomes a finding of the case that it was running.
    pub fn work(&mut self, job: &Job) -> Result<Done, Unavailable> {
        let work = match &job.source {
            Source::Repeated(case) => Patience::allowance(case.scenario()).saturating_mul(2),
            Source::Generated { .. } => LONGEST_CASE,
        };
        let limit = job.time + job.patience.of_a_process() + work;
        self.with_one_retry(|this| {
            let ((mut process, contract), mut done) = (this.take_or_start()?, Done::before(job));
            (this.progress.write(done.progress)).map_err(Unavailable::from)?;
            process.send(job);
            match process.receive(limit) {
                Err(failure @ (WorkerFailure::TimedOut | WorkerFailure::Died(_))) => {
                    done.progress = this.progress.read().map_err(Unavailable::from)?;
                    let case = job.case(&contract, done.progress.number);
                    let mut attempt =
                        Attempt::of_lost_worker(&failure, case.scenario(), &contract, this.layer);
                    attempt.stalled = failure == WorkerFailure::TimedOut;
                    done.add(job, attempt);
                    Ok(done)
                }
                result => result.inspect(|_| this.worker = Some((process, contract))),
            }
        })
    }

    fn take_or_start(&mut self) -> Result<(Process, Contract), WorkerFailure> {
        if let Some(worker) = self.worker.take() {
            return Ok(worker);
        }
        let output = self.progress.share().map_err(Unavailable::from)?;
        let mut process = Process::spawn((self.command)(), output.into())?;
        let (api, features, promises): Greeting = process.receive(START_TIME)?;
        let contract = Contract {
            features: Features::from_u64_truncated(features),
            promises: Rules::from_u64_truncated(promises),
            ..api.contract()
        };
        Ok((process, contract))
    }

    fn with_one_retry<T>(
        &mut self,
        act: impl Fn(&mut Self) -> Result<T, WorkerFailure>,
    ) -> Result<T, Unavailable> {
        match act(self) {
            Err(WorkerFailure::Killed(_)) => Ok(act(self)?),
            result => Ok(result?),
        }
    }
}
