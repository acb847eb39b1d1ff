//! What became of one scenario on one device.

use inflight_model::backend::Error;
use inflight_report::Found;
use inflight_scenario::Unfit;
use serde::{Deserialize, Serialize};
use std::{fmt, io};

/// Why a device cannot be used at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        Self(format!("cannot keep track of a worker: {error}"))
    }
}

impl From<Unfit> for Unavailable {
    fn from(unfit: Unfit) -> Self {
        Self(format!("the device cannot run the scenario: {unfit}"))
    }
}

/// What became of one scenario on one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The device's contract does not cover it, for this reason.
    Skipped(String),
    /// The contract covers it, but the device or the host turned out to lack something that is
    /// named here, such as memory. That is neither a finding nor a pass.
    CutShort(String),
    /// It ran, with these findings.
    Ran(Vec<Found>),
}

impl Outcome {
    /// The findings.
    pub fn findings(&self) -> &[Found] {
        match self {
            Self::Ran(findings) => findings,
            Self::Skipped(_) | Self::CutShort(_) => &[],
        }
    }

    /// Why it was skipped or cut short.
    pub fn why_not_run(&self) -> Option<&str> {
        match self {
            Self::Ran(_) => None,
            Self::Skipped(reason) | Self::CutShort(reason) => Some(reason),
        }
    }

    /// Whether a finding breaks a promise.
    pub fn has_violation(&self) -> bool {
        self.findings().iter().any(Found::is_violation)
    }

    /// Whether it ran to its end with no violation.
    pub fn passed(&self) -> bool {
        matches!(self, Self::Ran(_)) && !self.has_violation()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skipped(reason) => writeln!(f, "skipped: {reason}"),
            Self::CutShort(reason) => writeln!(f, "cut short: {reason}"),
            Self::Ran(findings) if findings.is_empty() => writeln!(f, "no finding"),
            Self::Ran(findings) => {
                (findings.iter()).try_for_each(|found| writeln!(f, "{}", found.report))
            }
        }
    }
}
