//! The accesses to an allocation that a later one could still race with, or synchronise with.

use super::{Act, Deed, Touch};
use inflight_model::Access;
use inflight_races::{Shadow, VectorClock};
use std::{ops::Range, sync::Arc};

#[derive(Default)]
pub(crate) struct History {
    /// The stream-ordered allocation, which every access must follow.
    allocation: Option<Arc<Act>>,
    shadow: Shadow<Arc<Act>>,
    /// These race with plain writes alone. Among the other reads, one would hide a plain read.
    atomic_reads: Shadow<Arc<Act>>,
}

impl History {
    /// Records an act, and returns an earlier one that it races with, and on which bytes.
    #[inline]
    pub fn record(
        &mut self,
        bytes: Range<usize>,
        act: &Arc<Act>,
    ) -> Option<(Arc<Act>, Range<usize>)> {
        let (access, at) = (act.deed.access(), &act.moment);
        let conflict = match act.deed {
            Deed::Allocate => {
                self.allocation = Some(act.clone());
                self.shadow.find(bytes.clone(), access, at, |_| true)
            }
            // Nothing is recorded after a free.
            Deed::Free(_) => self.shadow.find(bytes.clone(), access, at, |_| true),
            Deed::Touch(Touch::AtomicRead) => {
                self.atomic_reads.access(bytes.clone(), access, at, act);
                let is_plain = |writer: &Arc<Act>| writer.deed.access() == Access::Write;
                self.shadow.find(bytes.clone(), access, at, is_plain)
            }
            Deed::Touch(_) | Deed::Use => self.shadow.access(bytes.clone(), access, at, act),
        };
        let conflict = match (conflict, access) {
            (None, Access::Write) => self.atomic_reads.find(bytes.clone(), access, at, |_| true),
            (conflict, _) => conflict,
        };
        let unordered = || {
            self.allocation
                .as_ref()
                .filter(|it| !it.moment.precedes(at))
        };
        (conflict.map(|conflict| (conflict.earlier, conflict.bytes)))
            .or_else(|| Some((unordered()?.clone(), bytes)))
    }

    /// A `wanted` write of any of `bytes` that is not ordered before `at`.
    pub fn unordered_write(
        &self,
        bytes: Range<usize>,
        at: &VectorClock,
        wanted: impl Fn(&Act) -> bool,
    ) -> Option<Arc<Act>> {
        let found = self.shadow.find(bytes, Access::Read, at, |act| wanted(act));
        found.map(|conflict| conflict.earlier)
    }
}
