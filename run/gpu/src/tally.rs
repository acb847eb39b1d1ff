//! What was not observed, for the verdict.

use inflight_intercept::channel::{self, Record};
use std::collections::BTreeMap;

/// A reason why a race could have been missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "`sentence` describes each")]
pub enum Gap {
    Reused,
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

/// What the launcher has not been told yet.
#[derive(Default)]
pub struct Tally {
    /// A gap that has been sent stays, with a count of 0.
    counts: BTreeMap<Gap, u64>,
    has_new_gap: bool,
    is_behind: bool,
}

impl Tally {
    pub fn count(&mut self, gap: Gap) {
        *self.counts.entry(gap).or_insert_with(|| {
            self.has_new_gap = true;
            0
        }) += 1;
    }

    pub fn get(&self, gap: Gap) -> u64 {
        self.counts.get(&gap).copied().unwrap_or_default()
    }

    pub fn send(&mut self) {
        self.has_new_gap = false;
        for (gap, count) in self.counts.iter_mut().filter(|it| *it.1 > 0) {
            let (what, count) = (gap.sentence().into(), std::mem::take(count));
            channel::send(&Record::Unwatched { what, count });
        }
    }

    /// Sends what the verdict would lack if the process were killed now.
    pub fn send_news(&mut self, is_behind: bool) {
        if self.has_new_gap {
            self.send();
        }
        if std::mem::replace(&mut self.is_behind, is_behind) != is_behind {
            channel::send(&Record::Behind(is_behind));
        }
    }
}
