//! Vector clocks and shadow memory against brute force.

mod happens_before;
mod shadow;

use crate::{VectorClock, shadow::Shadow};
use inflight_model::Access;
use std::ops::Range;

/// An earlier access that is not ordered before a new one.
#[derive(Debug, PartialEq, Eq)]
struct Overlap {
    earlier: usize,
    bytes: Range<usize>,
}

/// The shadow as the detector uses it.
trait Probe {
    /// An earlier access with a `wanted` label that this one would race with.
    fn find(
        &self,
        bytes: Range<usize>,
        access: Access,
        at: &VectorClock,
        wanted: impl Fn(&usize) -> bool,
    ) -> Option<Overlap>;

    /// Records an access, and returns an earlier one that it races with.
    fn access(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        at: &VectorClock,
        label: &usize,
    ) -> Option<Overlap>;
}

impl Probe for Shadow<usize> {
    fn find(
        &self,
        bytes: Range<usize>,
        access: Access,
        at: &VectorClock,
        wanted: impl Fn(&usize) -> bool,
    ) -> Option<Overlap> {
        let record = self.unordered(&bytes, access.into(), at, |record| wanted(&record.label))?;
        let bytes = bytes.start.max(record.bytes.start)..bytes.end.min(record.bytes.end);
        Some(Overlap {
            earlier: record.label,
            bytes,
        })
    }

    fn access(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        at: &VectorClock,
        label: &usize,
    ) -> Option<Overlap> {
        let is_ordered = self.precedes(&bytes, access.into(), at);
        let conflict = (!is_ordered).then(|| self.find(bytes.clone(), access, at, |_| true));
        if !bytes.is_empty() {
            self.record(bytes, None, access.into(), at, *label);
        }
        conflict.flatten()
    }
}
