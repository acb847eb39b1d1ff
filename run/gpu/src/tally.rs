//! What was not observed, for the verdict.

use inflight_intercept::channel::{self, Record};
use std::collections::BTreeMap;

/// A reason why a race could have been missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "`sentence` describes each")]
pub enum Gap {
    Reused,
    Unconfirmed,
    NotPatched,
    NotCollected,
    Overflowed,
    UnknownTensor,
    Programmatic,
    OpaqueGraph,
    Texture,
    OtherProcess,
    UnknownCommand,
    HostMemory,
}

impl Gap {
    /// What follows the count.
    fn sentence(self) -> &'static str {
        match self {
            Self::Reused => "launches reused a footprint (--measure-all measures each)",
            Self::Unconfirmed => {
                "conflicts rested on a reused or inferred footprint, and were not confirmed"
            }
            Self::NotPatched => "launches were of kernels that could not be patched",
            Self::NotCollected => "launches failed, or ended too late to be measured",
            Self::Overflowed => "launches accessed more memory than could be recorded",
            Self::UnknownTensor => "launches made TMA loads that are only partly recorded",
            Self::Programmatic => "programmatic dependencies were taken as complete ones",
            Self::OpaqueGraph => "launches were of graphs whose nodes could not be followed",
            Self::Texture => "arrays, textures or surfaces were made, whose accesses are not seen",
            Self::OtherProcess => "objects were shared with another process or API",
            Self::UnknownCommand => "commands were of a kind whose accesses are not seen",
            Self::HostMemory => "accesses to host memory were not checked against the host's",
        }
    }
}

/// The counts that the launcher has not been told yet.
#[derive(Default)]
pub struct Tally(BTreeMap<Gap, u64>);

impl Tally {
    pub fn count(&mut self, gap: Gap) {
        *self.0.entry(gap).or_default() += 1;
    }

    pub fn get(&self, gap: Gap) -> u64 {
        self.0.get(&gap).copied().unwrap_or_default()
    }

    pub fn send(&mut self) {
        for (gap, count) in std::mem::take(&mut self.0) {
            let what = gap.sentence().into();
            channel::send(&Record::Unwatched { what, count });
        }
    }
}
