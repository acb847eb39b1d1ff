//! Which pages a guard or a free may ever protect. Asking takes no lock and allocates nothing, so
//! a signal handler can.

use super::{Address, Allocation, Placement, space::GAP_BYTES};
use std::{
    ops::Range,
    sync::atomic::{
        AtomicBool, AtomicPtr,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// No system has smaller pages.
const PAGE_BYTES: usize = 4096;
const LEAF_PAGES: usize = 1 << 20;

/// A mark for each page of 48 bits of addresses. Leaves are made as needed, and never freed.
static LEAVES: [AtomicPtr<AtomicBool>; 1 << 16] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

/// The leaves that `pages` lie in, each with the part that they take of it.
fn leaves(
    pages: Range<usize>,
) -> impl Iterator<Item = (&'static AtomicPtr<AtomicBool>, Range<usize>)> {
    let numbers = pages.start / LEAF_PAGES..pages.end.div_ceil(LEAF_PAGES);
    numbers.take(LEAVES.len()).map(move |number| {
        let first = number * LEAF_PAGES;
        let part = pages.start.saturating_sub(first)..LEAF_PAGES.min(pages.end - first);
        (&LEAVES[number % LEAVES.len()], part)
    })
}

fn marks(leaf: &AtomicPtr<AtomicBool>, part: Range<usize>) -> &'static [AtomicBool] {
    let first = leaf.load(Acquire);
    if first.is_null() {
        return &[];
    }
    // SAFETY: `set` made a leaf of this size, which is never freed.
    let leaf = unsafe { std::slice::from_raw_parts(first, LEAF_PAGES) };
    leaf.get(part).unwrap_or_default()
}

/// Marks the pages of an allocation that may be protected. The caller has locked the device.
pub(super) fn set(allocation: Allocation, is_watched: bool) {
    let (start, end) = (
        allocation.start.0 as usize,
        allocation.bytes().end.0 as usize,
    );
    let pages = match allocation.placement {
        Placement::Device | Placement::StreamOrdered => return,
        Placement::Pinned => start / PAGE_BYTES..end.next_multiple_of(GAP_BYTES) / PAGE_BYTES,
        Placement::Registered => start.div_ceil(PAGE_BYTES)..end / PAGE_BYTES,
    };
    for (leaf, part) in leaves(pages) {
        if leaf.load(Relaxed).is_null() {
            let new = vec![false; LEAF_PAGES].leak();
            leaf.store(new.as_mut_ptr().cast(), Release);
        }
        for mark in marks(leaf, part) {
            mark.store(is_watched, Relaxed);
        }
    }
}

/// Whether any of `bytes` is on a marked page.
pub(crate) fn touches(bytes: &Range<Address>) -> bool {
    let pages = bytes.start.0 as usize / PAGE_BYTES..(bytes.end.0 as usize).div_ceil(PAGE_BYTES);
    let is_marked = |(leaf, part)| marks(leaf, part).iter().any(|mark| mark.load(Relaxed));
    !bytes.is_empty() && leaves(pages).any(is_marked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_cross_leaves_and_cover_only_whole_pages() {
        let edge = (5 * LEAF_PAGES * PAGE_BYTES) as u64;
        let around = |before: u64, after: u64| Address(edge - before)..Address(edge + after);
        let byte = |at: u64| Address(at)..Address(at + 1);
        let registered = Allocation {
            start: Address(edge - 5000),
            size: 10_000,
            placement: Placement::Registered,
            is_freed: false,
        };
        set(registered, true);
        let probes = [edge - 4097, edge - 4096, edge + 4095, edge + 4096];
        assert_eq!(
            probes.map(|at| touches(&byte(at))),
            [false, true, true, false]
        );
        assert!(touches(&(Address(0)..Address(u64::MAX))) && !touches(&around(0, 0)));
        set(registered, false);
        assert!(!touches(&around(9000, 9000)));
    }
}
