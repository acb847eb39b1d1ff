//! A batch of runs on one device, and what comes back from it.

use crate::{
    attempt::Attempt, case::Case, coverage::Coverage, generate::Scenarios, run::Patience,
    signature::Signature,
};
use inflight_model::Contract;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Where a job's scenarios come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    /// Every `stride`th generated case.
    Generated {
        seed: u64,
        stride: u64,
        /// Cases that include one of these are not run.
        skipped: Vec<Signature>,
        /// Cases that include one of these are expected to stall, and get little patience.
        stalling: Vec<Signature>,
    },
    /// One scenario, again and again.
    Repeated(Case),
}

/// A job ends after `runs` runs, after `time`, or at the first run that is not clean.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub source: Source,
    /// The number of the first case.
    pub first: u64,
    pub runs: u64,
    pub time: Duration,
    pub patience: Patience,
    /// Whether the last of the `runs` keeps its history, even if it has no finding.
    pub keeps_history: bool,
}

impl Job {
    /// The seed of a case, which decides both a generated scenario and a simulator's schedule.
    pub fn seed(&self, number: u64) -> u64 {
        match self.source {
            Source::Generated { seed, .. } => {
                xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), seed)
            }
            Source::Repeated(_) => number,
        }
    }

    pub fn case(&self, contract: &Contract, number: u64) -> Case {
        match &self.source {
            Source::Generated { .. } => {
                Case::generated(Scenarios::with_driver_calls(*contract).generate(self.seed(number)))
            }
            Source::Repeated(case) => case.clone(),
        }
    }

    pub fn stride(&self) -> u64 {
        match self.source {
            Source::Generated { stride, .. } => stride,
            Source::Repeated(_) => 1,
        }
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The case that is running or, between cases, the next one.
    pub number: u64,
    pub runs: u64,
}

/// The result of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Done {
    pub progress: Progress,
    /// What the generated cases have exercised.
    pub coverage: Coverage,
    /// The last run, with the number of its case.
    pub last: Option<(u64, Attempt)>,
}

impl Done {
    pub fn before(job: &Job) -> Self {
        let mut done = Self::default();
        done.progress.number = job.first;
        done
    }

    /// Takes in the run of the current case, and moves on to the next.
    pub fn add(&mut self, job: &Job, attempt: Attempt) {
        self.last = Some((self.progress.number, attempt));
        self.progress.number += job.stride();
        self.progress.runs += 1;
    }

    /// The run that ended the job early.
    pub fn stop(&self) -> Option<&Attempt> {
        let last = self.last.as_ref().map(|(_, attempt)| attempt);
        last.filter(|attempt| !attempt.is_clean())
    }
}
