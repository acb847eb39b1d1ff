//! Devices under test, and how a stall is confirmed.

use crate::{Attempt, Case, Outcome, Patience, Run, Runner, Watchdog};
use inflight_model::{
    Backend, Contract,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use inflight_scenario::Plan;
use inflight_sim_backend::{Sim, SimOptions};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Drivers compile on first use, which must not count as a stall of the first scenario.
const WARM_UP: &str = "queue q in-order\nbuffer x 64\nbuffer y 64\nq.fill x with 1\nq.kernel reads x writes y\nq.copy y to x";
const WARM_UP_PATIENCE: Duration = Duration::from_secs(30);

/// Why a device cannot be used at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// Something that runs scenarios: a device in this process or in another.
pub trait Subject {
    /// Runs a scenario once.
    fn attempt(&mut self, case: &Case, patience: Patience) -> Result<Attempt, Unavailable>;
}

/// Runs a scenario, and runs it again with more patience if a call stalled. The result is that of
/// the last run, with `stalled` set if either did. If that has no violation, those of the first run
/// that do not rest on its stall stand.
pub fn examine(
    subject: &mut dyn Subject,
    case: &Case,
    patience: Patience,
) -> Result<Attempt, Unavailable> {
    let first = subject.attempt(case, patience)?;
    // Little is promised after a failure on purpose, so a stall that is excused there needs no proof.
    if !first.stalled || (case.scenario().breaks_device() && !first.outcome.has_violation()) {
        return Ok(first);
    }
    let second = subject.attempt(case, patience.longer())?;
    Ok(
        if second.outcome.has_violation() || first.despite_stall.is_empty() {
            Attempt {
                stalled: true,
                ..second
            }
        } else {
            Attempt {
                outcome: Outcome::Ran(first.despite_stall.clone()),
                spent: second.spent,
                ..first
            }
        },
    )
}

/// A device in this process, under a watchdog. It is opened again after a hang or a failure.
pub struct InProcess<F> {
    open: F,
    layer: Layer,
    backend: Option<AnyBackend>,
    watchdog: Watchdog,
    /// Whether runs without findings keep their history too.
    pub keeps_histories: bool,
}

impl<F: FnMut() -> Result<AnyBackend, Error>> InProcess<F> {
    /// The device that `open` opens, whose faults are those of `layer`.
    pub fn new(layer: Layer, open: F) -> Self {
        Self {
            open,
            layer,
            backend: None,
            watchdog: Watchdog::default(),
            keeps_histories: false,
        }
    }

    /// The device, opened and warmed up.
    pub fn backend(&mut self) -> Result<AnyBackend, Unavailable> {
        if let Some(backend) = &self.backend {
            return Ok(backend.clone());
        }
        let backend = warmed_up(&mut self.watchdog, &mut self.open)?;
        Ok(self.backend.insert(backend).clone())
    }
}

/// Opens a device and, if it is real, runs a first scenario on it.
pub(crate) fn warmed_up(
    watchdog: &mut Watchdog,
    mut open: impl FnMut() -> Result<AnyBackend, Error>,
) -> Result<AnyBackend, Unavailable> {
    let mut open = || open().map_err(|error| Unavailable(error.to_string()));
    let mut backend = open()?;
    if !backend.describe().simulated
        && let Ok(case) = Case::unchecked("warm-up", WARM_UP)
    {
        let patience = Patience {
            before_opening: WARM_UP_PATIENCE,
            after_opening: Duration::ZERO,
        };
        if run_watched(watchdog, &backend, &case, patience, Layer::Driver, false)?.spent {
            backend = open()?;
        }
    }
    Ok(backend)
}

fn run_watched(
    watchdog: &mut Watchdog,
    backend: &AnyBackend,
    case: &Case,
    patience: Patience,
    layer: Layer,
    keeps_history: bool,
) -> Result<Attempt, Unavailable> {
    let contract = backend.describe().contract;
    let judged = move |case: &Case, run: &mut dyn FnMut(&Plan) -> Run| {
        case.plan(&contract).map_or_else(Attempt::of_unfit, |plan| {
            Attempt::of(run(&plan), &plan, layer, keeps_history)
        })
    };
    let (backend, sent) = (backend.clone(), case.clone());
    let ended = watchdog.watch(patience, move |runner| {
        judged(&sent, &mut |plan| runner.run(&backend, plan))
    })?;
    Ok(ended.unwrap_or_else(|run| judged(case, &mut |_| (*run).clone())))
}

impl<F: FnMut() -> Result<AnyBackend, Error>> Subject for InProcess<F> {
    fn attempt(&mut self, case: &Case, patience: Patience) -> Result<Attempt, Unavailable> {
        let backend = self.backend()?;
        let attempt = run_watched(
            &mut self.watchdog,
            &backend,
            case,
            patience,
            self.layer,
            self.keeps_histories,
        )?;
        self.backend.take_if(|_| attempt.spent);
        Ok(attempt)
    }
}

/// The simulated device under one contract. Each scenario runs on an eager, a random and an
/// unhelpful one, and the first run that is not clean counts.
#[derive(Clone, Copy, Debug)]
pub struct Simulator {
    /// The contract.
    pub contract: Contract,
    /// Whether runs without findings keep their history too.
    pub keeps_histories: bool,
}

impl Subject for Simulator {
    fn attempt(&mut self, case: &Case, _patience: Patience) -> Result<Attempt, Unavailable> {
        let plan = match case.plan(&self.contract) {
            Ok(plan) => plan,
            Err(unfit) => return Ok(Attempt::of_unfit(unfit)),
        };
        let on = |options| {
            Attempt::of(
                Runner::default().run(&AnyBackend::new(Sim::new(options)), &plan),
                &plan,
                Layer::Driver,
                self.keeps_histories,
            )
        };
        let helpful = [
            SimOptions::eager(self.contract),
            SimOptions::random(self.contract, 1),
        ];
        let found = helpful
            .into_iter()
            .map(on)
            .find(|attempt| attempt.outcome != Outcome::Ran(Vec::new()));
        Ok(found.unwrap_or_else(|| on(SimOptions::unhelpful(self.contract))))
    }
}
