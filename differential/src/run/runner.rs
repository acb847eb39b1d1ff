//! Runs one plan after another.

use super::{findings::Run, session::Session, stage};
use inflight_model::backend::AnyBackend;
use inflight_scenario::Plan;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

/// Runs plans, one at a time. The default one is not watched; a [`Watchdog`](super::Watchdog) lends one that is.
#[derive(Default)]
pub struct Runner {
    pub(super) current: Mutex<Option<Arc<Session>>>,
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
