//! A batch of runs: what a campaign asks of a rig, and what comes back.

use super::{
    Coverage,
    pattern::{Makeup, Pattern},
    tolls::Costly,
};
use crate::{Attempt, Outcome, Patience, generate::Scenarios};
use inflight_model::Contract;
use inflight_scenario::Scenario;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The seed of one case, from which both its scenario and a simulator's schedule come.
pub(super) fn case_seed(seed: u64, number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), seed)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Source {
    /// Every `stride`th generated case. The first of `costly` that one includes decides its fate.
    Generated { stride: u64, costly: Vec<Costly> },
    /// One scenario again and again, where only findings like this one matter.
    Repeated { text: String, sought: Pattern },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub source: Source,
    pub seed: u64,
    /// The number of the first case.
    pub first: u64,
    /// The job ends after this many runs or this much time, or at a finding that is not `counted`.
    pub runs: u64,
    pub time: Duration,
    pub counted: Vec<Pattern>,
    pub patience: Patience,
}

impl Job {
    pub fn stride(&self) -> u64 {
        match self.source {
            Source::Generated { stride, .. } => stride,
            Source::Repeated { .. } => 1,
        }
    }

    /// The scenario of a case. A repeated one was printed from a scenario, so it parses.
    pub fn scenario(&self, contract: &Contract, number: u64) -> Scenario {
        match &self.source {
            Source::Generated { .. } => {
                Scenarios::new(*contract).generate(case_seed(self.seed, number))
            }
            Source::Repeated { text, .. } => text.parse().unwrap_or_default(),
        }
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The case that is running or, between cases, the next one.
    pub number: u64,
    pub runs: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Done {
    pub progress: Progress,
    /// For each of the job's `counted`.
    pub counts: Vec<u64>,
    pub coverage: Coverage,
    /// The run that ended the job early.
    pub stop: Option<Stop>,
}

/// A run with a finding that was not counted, or that stalled, or that spent its device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stop {
    pub number: u64,
    /// Only the findings that were not counted are left in it.
    pub attempt: Attempt,
}

impl Done {
    pub fn before(job: &Job) -> Self {
        Self {
            progress: Progress {
                number: job.first,
                runs: 0,
            },
            counts: vec![0; job.counted.len()],
            ..Self::default()
        }
    }

    /// Takes in the run of the current case, and moves on to the next.
    pub fn add(&mut self, job: &Job, scenario: &Scenario, mut attempt: Attempt) {
        let number = self.progress.number;
        self.progress.number += job.stride();
        if let Outcome::Ran(findings) = &mut attempt.outcome {
            self.progress.runs += 1;
            findings.retain(|found| {
                let used = &Makeup::of(scenario);
                // The pattern with the most ingredients is the most telling one.
                let matching = (0..job.counted.len()).filter(|&at| job.counted[at].matches(found, used));
                let counted = matching.max_by_key(|&at| job.counted[at].needs.whole.len());
                counted.inspect(|&at| self.counts[at] += 1).is_none()
                    && !matches!(&job.source, Source::Repeated { sought, .. } if !sought.matches(found, used))
            });
        }
        if attempt.spent || attempt.stalled || !attempt.outcome.findings().is_empty() {
            self.stop = Some(Stop { number, attempt });
        }
    }
}
