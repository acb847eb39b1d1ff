//! The exact bytes of global memory that a launch touches.

use crate::bitmap::runs;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A run of bytes that a launch touched in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// The device address of the allocation.
    pub allocation: u64,
    /// The bytes, counted from the start of the allocation.
    pub range: Range<usize>,
    /// What was done to them.
    pub kind: AccessKind,
}

/// How bytes were touched. Two unordered accesses race if one writes and one is not atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum AccessKind {
    /// A plain load.
    #[strum(to_string = "a read")]
    Read,
    /// A plain store.
    #[strum(to_string = "a write")]
    Write,
    /// A volatile, relaxed or acquiring load. It races only with [`Write`](Self::Write).
    #[strum(to_string = "an atomic read")]
    AtomicRead,
    /// An `atom` or `red`, or a volatile, relaxed or releasing store.
    #[strum(to_string = "an atomic write")]
    AtomicWrite,
}

const WORDS: usize = 64;
/// The bytes that one bitmap covers.
const PAGE: usize = 64 * WORDS;

/// An allocation, a kind of access, and the number of a page of that allocation.
type Key = (u64, AccessKind, usize);

/// A bit for each byte touched, in pages that exist once they are touched. So its size follows
/// the memory that a launch uses, however often and in whatever order.
#[derive(Default)]
pub(crate) struct Footprint {
    pages: Vec<(Key, [u64; WORDS])>,
    index: FxHashMap<Key, usize>,
    latest: usize,
}

impl Footprint {
    /// Records `size` bytes at each of `starts`.
    pub fn record(
        &mut self,
        allocation: u64,
        kind: AccessKind,
        size: usize,
        mut starts: impl Iterator<Item = usize>,
    ) {
        let Some(first) = starts.next() else { return };
        let mut run = first..first + size;
        for start in starts {
            if start == run.end {
                run.end += size;
            } else if !run.contains(&start) {
                self.mark(
                    allocation,
                    kind,
                    std::mem::replace(&mut run, start..start + size),
                );
            }
        }
        self.mark(allocation, kind, run);
    }

    #[inline]
    fn mark(&mut self, allocation: u64, kind: AccessKind, mut bytes: Range<usize>) {
        while !bytes.is_empty() {
            let key = (allocation, kind, bytes.start / PAGE);
            if self.pages.get(self.latest).is_none_or(|page| page.0 != key) {
                self.latest = *self.index.entry(key).or_insert_with(|| {
                    self.pages.push((key, [0; WORDS]));
                    self.pages.len() - 1
                });
            }
            let bit = bytes.start % 64;
            let count = bytes.len().min(64 - bit);
            self.pages[self.latest].1[bytes.start % PAGE / 64] |= u64::MAX >> (64 - count) << bit;
            bytes.start += count;
        }
    }

    pub fn into_accesses(mut self) -> Vec<Access> {
        self.pages.sort_by_cached_key(|page| page.0);
        let mut accesses: Vec<Access> = Vec::new();
        for &((allocation, kind, page), ref words) in &self.pages {
            for run in runs(words) {
                let range = page * PAGE + run.start..page * PAGE + run.end;
                match accesses.last_mut() {
                    Some(last)
                        if (last.allocation, last.kind, last.range.end)
                            == (allocation, kind, range.start) =>
                    {
                        last.range.end = range.end;
                    }
                    _ => accesses.push(Access {
                        allocation,
                        range,
                        kind,
                    }),
                }
            }
        }
        accesses
    }
}
