//! Jobs on a device in a worker, which may hang, crash or be killed.

use super::{
    job::{Done, Job},
    local::Local,
    trail::Trail,
};
use crate::{
    Attempt, Unavailable,
    memory::Room,
    worker::{self, Keeper},
};
use inflight_model::{Api, Backend, Contract, Features, Rules};
use inflight_report::Layer;
use std::{io, process::Command, sync::Arc, time::Duration};

/// More than the delays and the work of any generated scenario, and its benefit of the doubt.
const LONGEST_CASE: Duration = Duration::from_secs(6);

/// A contract as a worker tells it: its API, the features that it has, and the rules it promises.
type Terms = (Api, u64, u64);

/// The life of a worker.
pub(super) fn serve(mut local: Local) -> io::Result<()> {
    local.trail = Some(Arc::new(Trail::take_standard_output()?));
    let (jobs, socket) = worker::listen::<Job>()?;
    let terms: Result<Terms, _> = local.backend(0).map(|backend| {
        let contract = backend.describe().contract;
        (
            contract.api,
            contract.features.as_u64(),
            contract.promises.as_u64(),
        )
    });
    // Only a parent that has gone takes no answer, and then there is nobody to tell.
    _ = worker::send(&socket, &terms).and_then(|()| {
        jobs.iter()
            .try_for_each(|job| worker::send(&socket, &local.work(&job)))
    });
    Ok(())
}

fn no_trail(error: io::Error) -> Unavailable {
    Unavailable(format!("cannot keep track of a worker: {error}"))
}

/// The parent's side.
pub(super) struct Isolated {
    keeper: Keeper<Terms>,
    trail: Trail,
}

impl Isolated {
    pub fn new(command: impl FnMut() -> Command + Send + 'static) -> Result<Self, Unavailable> {
        let (mut keeper, trail) = (Keeper::new(command), Trail::new().map_err(no_trail)?);
        keeper.output = Some(trail.share().map_err(no_trail)?);
        Ok(Self { keeper, trail })
    }

    /// Starts a worker if there is none, and gives its device's contract.
    pub fn prepare(&mut self) -> Result<Contract, Unavailable> {
        let (api, features, promises) = self.keeper.prepare()?;
        let mut contract = api.contract();
        contract.features = Features::from_u64_truncated(features);
        contract.promises = Rules::from_u64_truncated(promises);
        Ok(contract)
    }

    pub fn work(&mut self, job: &Job, layer: Layer) -> Result<Done, Unavailable> {
        let (contract, mut done) = (self.prepare()?, Done::before(job));
        self.trail.write(done.progress).map_err(no_trail)?;
        let limit = job.time + job.patience.of_a_process() + LONGEST_CASE;
        match self.keeper.ask(job, limit, Room::USUAL)? {
            Ok(answer) => done = answer,
            Err(silence) => {
                done.progress = self.trail.read().map_err(no_trail)?;
                let scenario = job.scenario(&contract, done.progress.number);
                let attempt = Attempt::of_silence(&silence, &scenario, &contract, layer);
                done.add(job, &scenario, attempt);
            }
        }
        if let Some(stop) = &done.stop {
            self.keeper.note(&stop.attempt);
        }
        Ok(done)
    }
}
