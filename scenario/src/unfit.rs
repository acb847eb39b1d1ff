//! Why a scenario is refused.

use inflight_model::{Feature, Malformed, Position, Rule};

/// Why a scenario cannot run under a contract.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    /// It is not well formed.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The device lacks a feature.
    #[error("no {0}")]
    Lacks(Feature),
    /// It breaks a rule of programs, or relies on what the contract does not promise.
    #[error("{reason}")]
    Fault {
        /// The rule that it breaks or relies on.
        rule: Rule,
        /// Where and how.
        reason: Malformed,
    },
}

impl Unfit {
    pub(super) fn fault(rule: Rule, at: Position, message: String) -> Self {
        Self::Fault {
            rule,
            reason: at.error(format!("{rule}: {message}")),
        }
    }
}

impl From<Unfit> for Malformed {
    fn from(unfit: Unfit) -> Self {
        match unfit {
            Unfit::Malformed(reason) | Unfit::Fault { reason, .. } => reason,
            Unfit::Lacks(_) => Position::default().error(unfit.to_string()),
        }
    }
}
