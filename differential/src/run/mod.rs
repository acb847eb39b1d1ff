//! Takes a plan's steps on a backend and records what it answers.

mod findings;
mod patience;
mod session;
mod stage;
mod watchdog;

pub use patience::Patience;
pub use watchdog::Watchdog;

use inflight_model::{Contract, backend::AnyBackend, history::History};
use inflight_scenario::Plan;
use parking_lot::Mutex;
use session::Session;
use std::{sync::Arc, time::Duration};

/// What one run of a plan observed.
#[derive(Clone, Debug)]
pub struct Run {
    /// The calls and their answers.
    pub history: History,
    /// The device's contract.
    pub(crate) contract: Contract,
    /// For each record, the position of the plan's step that made it.
    pub(crate) steps: Vec<Option<usize>>,
    /// The records whose answers the scenario did not expect.
    pub(crate) unexpected: Vec<usize>,
    /// What the device or the host turned out to lack, if that ended the run.
    pub(crate) lacked: Option<String>,
}

/// Runs plans, one at a time. The default one is not watched; a [`Watchdog`] lends one that is.
#[derive(Default)]
pub struct Runner {
    current: Mutex<Option<Arc<Session>>>,
}

impl Runner {
    /// Runs a plan that was made for the backend's contract. Every gate is open afterwards.
    pub fn run(&self, backend: &AnyBackend, plan: &Plan) -> Run {
        self.run_allowing(backend, plan, Duration::ZERO)
    }

    /// As [`run`](Self::run), but any call may take `extra` longer before the watchdog minds it.
    pub(crate) fn run_allowing(&self, backend: &AnyBackend, plan: &Plan, extra: Duration) -> Run {
        let session = Arc::new(Session::new(backend.clone(), plan, extra));
        *self.current.lock() = Some(session.clone());
        stage::perform(&session, plan);
        *self.current.lock() = None;
        session.take_run()
    }
}
