//! Which pages may ever have been watched. Asking takes no lock and allocates nothing, so it costs
//! other faults and calls little, and is safe in any signal handler.

use crate::Address;
use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// No system has smaller pages.
const PAGE_BYTES: usize = 4096;
const LEAF_PAGES: usize = 1 << 20;

type Leaf = OnceLock<Box<[AtomicBool]>>;

/// A mark for each page. Pages that are 4 TiB apart share one.
static LEAVES: [Leaf; 1 << 10] = [const { OnceLock::new() }; _];

/// The leaves that `bytes` lie in, each with the part that they take of it.
fn leaves(bytes: &Range<Address>) -> impl Iterator<Item = (&'static Leaf, Range<usize>)> {
    let pages = bytes.start.0 as usize / PAGE_BYTES..(bytes.end.0 as usize).div_ceil(PAGE_BYTES);
    let numbers = pages.start / LEAF_PAGES..pages.end.div_ceil(LEAF_PAGES);
    let count = if bytes.is_empty() { 0 } else { LEAVES.len() };
    numbers.take(count).map(move |number| {
        let first = number * LEAF_PAGES;
        let part = pages.start.saturating_sub(first)..LEAF_PAGES.min(pages.end - first);
        (&LEAVES[number % LEAVES.len()], part)
    })
}

pub fn set(bytes: &Range<Address>) {
    // SAFETY: a zero byte is a valid `AtomicBool`.
    let new = || unsafe { Box::new_zeroed_slice(LEAF_PAGES).assume_init() };
    for (leaf, part) in leaves(bytes) {
        for mark in &leaf.get_or_init(new)[part] {
            mark.store(true, Relaxed);
        }
    }
}

/// Whether any of `bytes` is on a marked page.
pub fn touches(bytes: &Range<Address>) -> bool {
    leaves(bytes).any(|(leaf, part)| {
        (leaf.get()).is_some_and(|marks| marks[part].iter().any(|mark| mark.load(Relaxed)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_cross_leaves() {
        let edge = (5 * LEAF_PAGES * PAGE_BYTES) as u64;
        set(&(Address(edge - 100)..Address(edge + 100)));
        let probes = [edge - 4097, edge - 4096, edge + 4095, edge + 4096];
        assert_eq!(
            probes.map(|at| touches(&(Address(at)..Address(at + 1)))),
            [false, true, true, false]
        );
        assert!(touches(&(Address(0)..Address(u64::MAX))));
        assert!(!touches(&(Address(edge + 1)..Address(edge + 1))));
    }
}
