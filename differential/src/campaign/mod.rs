//! Runs generated scenarios on a device, and sorts what it finds by cause.
//!
//! ```
//! use inflight_differential::campaign::{Campaign, Rig};
//! use inflight_model::{Api, backend::AnyBackend, report::Layer};
//! use inflight_sim_backend::{Sim, SimOptions};
//!
//! let open = |seed| Ok(AnyBackend::new(Sim::new(SimOptions::random(Api::Cuda.contract(), seed))));
//! let mut campaign = Campaign::new(Rig::in_process(Layer::Driver, open)?, 1);
//! while campaign.cases() < 100 {
//!     campaign.advance(100 - campaign.cases())?;
//! }
//! campaign.conclude(std::time::Duration::from_secs(20))?;
//! assert!(campaign.causes().is_empty());
//! # Ok::<(), inflight_differential::Unavailable>(())
//! ```

mod causes;
mod coverage;
mod isolated;
mod job;
mod local;
mod pattern;
mod rig;
mod tolls;
mod trail;
mod triage;
mod turns;

pub use causes::Cause;
pub use coverage::{Coverage, Pair};
pub use rig::Rig;
pub use triage::Rate;

use crate::Unavailable;
use causes::{Causes, Suspect};
use inflight_model::Rule;
use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};
use tolls::Tolls;

/// How long cases run before the caller hears of them.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// How long the end of a campaign may be put off, so that each broken rule has a small scenario.
const OVERTIME: Duration = Duration::from_secs(5);

/// One of the equal parts that a campaign's cases are dealt into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Which part, modulo `count`.
    pub index: u32,
    /// How many parts there are.
    pub count: NonZeroU32,
}

/// The cases that stalled and are not findings.
#[derive(Clone, Debug, Default)]
pub struct Stalls {
    /// Those that did not stall when they were run again with more patience.
    pub passed: Vec<Cause>,
    /// Those that there was no time to run again. Any of them may be a hang.
    pub unexamined: Vec<Cause>,
}

/// The generated cases of one seed on one device, and what they have found so far.
pub struct Campaign {
    rig: Rig,
    seed: u64,
    next: u64,
    stride: u64,
    interrupted: Arc<AtomicBool>,
    cases: u64,
    stalls: Stalls,
    causes: Causes,
    coverage: Coverage,
    tolls: Tolls,
    search_time: Duration,
    shrink_time: Duration,
}

impl Campaign {
    /// A campaign that has run no case yet.
    pub fn new(rig: Rig, seed: u64) -> Self {
        Self {
            rig,
            seed,
            next: 0,
            stride: 1,
            interrupted: Arc::default(),
            cases: 0,
            stalls: Stalls::default(),
            causes: Causes::default(),
            coverage: Coverage::default(),
            tolls: Tolls::new(),
            search_time: Duration::ZERO,
            shrink_time: Duration::ZERO,
        }
    }

    /// The same, with only the cases of one shard.
    #[must_use]
    pub fn shard(self, shard: Shard) -> Self {
        Self {
            next: (shard.index % shard.count).into(),
            stride: shard.count.get().into(),
            ..self
        }
    }

    /// The same, but shrinking ends at once when `flag` is set.
    #[must_use]
    pub fn interrupted_by(self, flag: Arc<AtomicBool>) -> Self {
        Self {
            interrupted: flag,
            ..self
        }
    }

    /// The generated cases that have run. Reruns are not counted.
    pub fn cases(&self) -> u64 {
        self.cases
    }

    /// The stalls that are not among the causes.
    pub fn stalls(&self) -> &Stalls {
        &self.stalls
    }

    /// What has been found, in that order. Until the campaign is [concluded](Self::conclude),
    /// some failing cases may be waiting to be shrunk.
    pub fn causes(&self) -> &[Cause] {
        &self.causes.known
    }

    /// The failing cases that wait to be shrunk, but for stalls that no rerun has confirmed.
    pub fn waiting(&self) -> impl Iterator<Item = &Cause> {
        let suspects = self.causes.suspects.iter();
        suspects
            .filter(|suspect| !suspect.is_doubtful)
            .map(|suspect| &suspect.case)
    }

    /// A simpler cause of which this one may be only another sign.
    pub fn root_of(&self, cause: &Cause) -> Option<&Cause> {
        self.causes.root_of(cause)
    }

    /// Each rule that the device promises, with the number of cases that exercised it.
    pub fn rules(&self) -> impl Iterator<Item = (Rule, u64)> {
        self.coverage.rules(&self.rig.contract)
    }

    /// Each pair that the device has, with the number of cases that exercised it.
    pub fn pairs(&self) -> impl Iterator<Item = (Pair, u64)> {
        self.coverage.pairs(&self.rig.contract)
    }

    /// The time spent on cases and on shrinking.
    pub fn time(&self) -> Duration {
        self.search_time + self.shrink_time
    }

    /// Runs up to `most` cases for a tenth of a second, or else gives a failing case its turn at
    /// being shrunk. New cases get a third of the time at least.
    pub fn advance(&mut self, most: u64) -> Result<(), Unavailable> {
        let earned = (2 * self.search_time).saturating_sub(self.shrink_time);
        // Many drivers hang or crash after a failure, which must not use up a short campaign.
        let has_time_to_spare = self.search_time > 2 * self.shrink_time;
        let is_turn = |_: &Causes, suspect: &Suspect| match suspect.case.scenario.breaks_device() {
            true if suspect.is_doubtful => earned > 3 * suspect.turn(),
            true if suspect.turns > 0 && !suspect.case.found.is_violation() => has_time_to_spare,
            _ => !earned.is_zero(),
        };
        let is_slowed = 2 * self.tolls.unexplained > self.search_time;
        if let Some(suspect) = self.causes.next_suspect(is_slowed, is_turn) {
            let deadline = Instant::now() + suspect.turn();
            return self.shrink(suspect, deadline);
        }
        let (began, end) = (Instant::now(), self.cases.saturating_add(most));
        let mut result = Ok(());
        while result.is_ok() && self.cases < end && began.elapsed() < BATCH_TIME {
            result = self.search(end - self.cases, BATCH_TIME.saturating_sub(began.elapsed()));
        }
        self.search_time += began.elapsed();
        result
    }

    /// Shrinks the failing cases that are left for up to `time`, and for up to five seconds more
    /// those whose rule has no cause yet. The rest become causes as they are, even on an error.
    pub fn conclude(&mut self, time: Duration) -> Result<(), Unavailable> {
        let (end, mut result) = (Instant::now() + time, Ok(()));
        let deadline = end + OVERTIME;
        while result.is_ok()
            && Instant::now() < deadline
            && !self.interrupted.load(Ordering::Relaxed)
        {
            let is_wanted = |causes: &Causes, suspect: &Suspect| {
                Instant::now() < end || causes.is_new_rule(suspect)
            };
            let Some(suspect) = self.causes.next_suspect(false, is_wanted) else {
                break;
            };
            let turn = 2 * suspect.turn();
            result = self.shrink(suspect, deadline.min(Instant::now() + turn));
        }
        self.causes
            .suspects
            .sort_by_key(|suspect| std::cmp::Reverse(suspect.case.scenario.steps.len()));
        while let Some(suspect) = self.causes.suspects.pop() {
            match suspect.is_doubtful {
                true => self.stalls.unexamined.push(suspect.case),
                false => self.causes.file(suspect.case),
            }
        }
        result
    }
}
