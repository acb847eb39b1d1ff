//! Where a campaign's cases run: in this process, or in a worker that may hang or crash.

use super::{
    isolated::{self, Isolated},
    job::{Done, Job},
    local::Local,
};
use crate::Unavailable;
use inflight_model::{
    Backend, Contract,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use std::{io, process::Command, sync::Arc};

/// A device that a [`Campaign`](super::Campaign) runs its cases on.
pub struct Rig {
    pub(super) contract: Contract,
    pub(super) layer: Layer,
    site: Site,
}

enum Site {
    Here(Local),
    Worker(Isolated),
}

impl Rig {
    /// The device that `open` opens, in this process. Its faults are those of `layer`.
    ///
    /// `open` is given a seed. It is called again after a hang or a failure, and for every case
    /// if the device's time is virtual.
    pub fn in_process(
        layer: Layer,
        open: impl Fn(u64) -> Result<AnyBackend, Error> + Send + Sync + 'static,
    ) -> Result<Self, Unavailable> {
        let mut local = Local::new(layer, Arc::new(open));
        Ok(Self {
            contract: local.backend(0)?.describe().contract,
            layer,
            site: Site::Here(local),
        })
    }

    /// The device that the program of `command` [`serve`](Self::serve)s. That program is started
    /// again after a hang, a crash or a failure.
    pub fn in_worker(
        layer: Layer,
        command: impl FnMut() -> Command + Send + 'static,
    ) -> Result<Self, Unavailable> {
        let mut isolated = Isolated::new(command)?;
        Ok(Self {
            contract: isolated.prepare()?,
            layer,
            site: Site::Worker(isolated),
        })
    }

    /// The life of a worker for [`in_worker`](Self::in_worker).
    pub fn serve(
        layer: Layer,
        open: impl Fn(u64) -> Result<AnyBackend, Error> + Send + Sync + 'static,
    ) -> io::Result<()> {
        isolated::serve(Local::new(layer, Arc::new(open)))
    }

    pub(super) fn work(&mut self, job: &Job) -> Result<Done, Unavailable> {
        match &mut self.site {
            Site::Here(local) => local.work(job),
            Site::Worker(isolated) => isolated.work(job, self.layer),
        }
    }

    /// Opens the device now, if its last run spent it.
    pub(super) fn prepare(&mut self, seed: u64) -> Result<(), Unavailable> {
        match &mut self.site {
            Site::Here(local) => local.backend(seed).map(drop),
            Site::Worker(isolated) => isolated.prepare().map(drop),
        }
    }
}
