//! Who last touched each byte of one buffer.

use super::{
    clock::VectorClock,
    interval_tree::{IntervalTree, Record},
};
use inflight_model::Access;
use std::ops::Range;

/// An earlier access that is not ordered before a new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict<L> {
    /// The label of the earlier access.
    pub earlier: L,
    /// What it did.
    pub access: Access,
    /// Bytes that both touched.
    pub bytes: Range<usize>,
}

/// The accesses to one buffer that a later one could still race with. `L` labels an access.
///
/// Record accesses in any order that agrees with happens-before. A release counts as a write of
/// the whole buffer.
#[derive(Clone, Debug)]
pub struct Shadow<L> {
    /// The last write of each byte.
    writes: IntervalTree<L>,
    /// These two keep an access until one write covers all of it.
    reads: IntervalTree<L>,
    atomics: IntervalTree<L>,
}

impl<L> Default for Shadow<L> {
    fn default() -> Self {
        Self {
            writes: IntervalTree::default(),
            reads: IntervalTree::default(),
            atomics: IntervalTree::default(),
        }
    }
}

impl<L: Clone> Shadow<L> {
    /// Records an access to `bytes` at a clock, and returns an earlier one that it races with.
    #[inline]
    pub fn access(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        at: &VectorClock,
        label: &L,
    ) -> Option<Conflict<L>> {
        if bytes.is_empty() {
            return None;
        }
        let is_ordered = self.writes.precedes(&bytes, at)
            && (access == Access::Read || self.reads.precedes(&bytes, at))
            && (access == Access::Atomic || self.atomics.precedes(&bytes, at));
        let conflict = match is_ordered {
            true => None,
            false => self.find(bytes.clone(), access, at, |_| true),
        };
        let record = Record {
            bytes,
            epoch: at.epoch,
            label: label.clone(),
        };
        match access {
            Access::Read => self.reads.add(record),
            Access::Atomic => self.atomics.add(record),
            Access::Write => self.write(record),
        }
        conflict
    }

    /// An earlier access with a `wanted` label that this one would race with. Nothing is recorded.
    #[inline(never)]
    pub fn find(
        &self,
        bytes: Range<usize>,
        access: Access,
        at: &VectorClock,
        wanted: impl Fn(&L) -> bool,
    ) -> Option<Conflict<L>> {
        let trees = [
            (&self.writes, Access::Write),
            (&self.reads, Access::Read),
            (&self.atomics, Access::Atomic),
        ];
        trees
            .into_iter()
            .filter(|(_, other)| !bytes.is_empty() && access.conflicts_with(*other))
            .find_map(|(tree, other)| {
                let record = tree.find(&bytes, at, &wanted)?;
                Some(Conflict {
                    earlier: record.label.clone(),
                    access: other,
                    bytes: bytes.start.max(record.bytes.start)..bytes.end.min(record.bytes.end),
                })
            })
    }

    #[inline]
    fn write(&mut self, record: Record<L>) {
        self.reads.remove(&record.bytes);
        self.atomics.remove(&record.bytes);
        match self.writes.first(&record.bytes) {
            Some(old) if old.bytes == record.bytes => return self.writes.replace(record),
            Some(_) => self.clear(&record.bytes),
            None => {}
        }
        self.writes.add(record);
    }

    /// Forgets who wrote `bytes`.
    fn clear(&mut self, bytes: &Range<usize>) {
        for edge in [bytes.start, bytes.end] {
            // An empty range overlaps only what lies on both sides of it.
            if let Some(whole) = self.writes.first(&(edge..edge)).cloned() {
                self.writes.remove(&whole.bytes);
                for bytes in [whole.bytes.start..edge, edge..whole.bytes.end] {
                    self.writes.add(Record {
                        bytes,
                        ..whole.clone()
                    });
                }
            }
        }
        self.writes.remove(bytes);
    }
}
