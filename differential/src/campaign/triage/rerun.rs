//! Running one scenario again and again, to see how often it shows a finding.

use super::Triage;
use crate::{
    Attempt, Patience, Unavailable,
    campaign::job::{Job, Source},
};
use inflight_scenario::Scenario;
use serde::Serialize;
use std::{
    fmt,
    time::{Duration, Instant},
};

/// How often a scenario shows a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Rate {
    /// The runs that showed it.
    pub hits: u64,
    /// All the runs.
    pub runs: u64,
}

impl Rate {
    pub(super) fn share(self) -> f64 {
        self.hits as f64 / self.runs.max(1) as f64
    }

    pub(super) fn is_reliable(self) -> bool {
        self.share() >= 0.8
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} runs", self.hits, self.runs)
    }
}

/// When the reruns of a scenario end: at the first of these.
#[derive(Clone, Copy)]
pub(super) struct Until {
    pub hits: u64,
    pub runs: u64,
    pub time: Duration,
}

impl Triage<'_> {
    /// How often the scenario shows the finding, and the last run that did.
    pub(super) fn rerun(
        &mut self,
        scenario: &Scenario,
        until: Until,
        patience: Patience,
    ) -> Result<(Rate, Option<Attempt>), Unavailable> {
        let source = Source::Repeated {
            text: scenario.to_string(),
            sought: self.sought.clone(),
        };
        let mut job = Job {
            source,
            seed: self.seed,
            first: 0,
            runs: 0,
            time: until.time,
            counted: Vec::new(),
            patience,
        };
        let (mut rate, mut last) = (Rate::default(), None);
        while rate.hits < until.hits
            && rate.runs + (until.hits - rate.hits) <= until.runs
            && !job.time.is_zero()
        {
            (job.first, job.runs) = (
                self.runs,
                until.runs + 1 - (until.hits - rate.hits) - rate.runs,
            );
            self.rig.prepare(self.runs)?;
            let began = Instant::now();
            let done = self.rig.work(&job)?;
            job.time = job.time.saturating_sub(began.elapsed());
            self.runs = done.progress.number;
            rate.runs += done.progress.runs;
            if let Some(stop) = done
                .stop
                .filter(|stop| !stop.attempt.outcome.findings().is_empty())
            {
                rate.hits += 1;
                last = Some(stop.attempt);
            }
        }
        Ok((rate, last))
    }
}
