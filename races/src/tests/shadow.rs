//! A crowded [`Shadow`] against a list of every access.
//!
//! Random programs race everywhere at once, so a shadow that passed over too much would still find
//! some race. Here each access follows just what it must, and is first tried with one thing less.

use super::Probe;
use crate::{VectorClock, clock::ClockAllocator, shadow::Shadow};
use inflight_model::Access;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use std::ops::Range;

const CELLS: usize = 96;

#[derive(Clone, Debug)]
struct Use {
    bytes: Range<usize>,
    access: Access,
    /// Which queue makes it.
    queue: Index,
}

impl Use {
    fn conflicts_with(&self, other: &Self) -> bool {
        self.access.conflicts_with(other.access)
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }
}

/// Single cells are used in one way, and stretches mostly in another that leaves those recorded.
fn uses() -> impl Strategy<Value = Vec<Use>> {
    use Access::{Atomic, Read, Write};
    let some = |starts: Range<usize>, lengths: Range<usize>, access| {
        (starts, lengths, any::<Index>()).prop_map(move |(start, length, queue)| Use {
            bytes: start..start + length,
            access,
            queue,
        })
    };
    let ways = &[(Write, Read), (Read, Atomic), (Atomic, Read)][..];
    (select(ways), select(&[0, 6][..])).prop_flat_map(move |((narrow, wide), wholes)| {
        let one = prop_oneof![
            20 => some(0..CELLS, 1..2, narrow),
            6 => some(0..CELLS, 10..CELLS, wide),
            wholes => some(0..1, CELLS..2 * CELLS, wide),
            2 => some(0..CELLS, 1..4, Write),
        ];
        vec(one, 400)
    })
}

#[derive(Default)]
struct Naive {
    moments: Vec<VectorClock>,
    /// For each access, which of those up to it precede it.
    pasts: Vec<Vec<bool>>,
}

impl Naive {
    fn knows(&self, later: usize, earlier: usize) -> bool {
        self.pasts[later].get(earlier) == Some(&true)
    }

    fn moment(
        &self,
        allocator: &mut ClockAllocator,
        first: &VectorClock,
        after: &[usize],
    ) -> VectorClock {
        allocator.next(Some(first), after.iter().rev().map(|at| &self.moments[*at]))
    }
}

fn misses_no_single_race(uses: &[Use], queues: usize, spacing: usize) {
    let (mut allocator, mut shadow) = (ClockAllocator::default(), Shadow::default());
    // Lanes that lie far apart give clocks several levels.
    let lanes = Vec::from_iter((0..queues * spacing).map(|_| allocator.next(None, [])));
    let mut lasts = vec![None::<usize>; queues];
    let mut naive = Naive::default();
    for (at, this) in uses.iter().enumerate() {
        let queue = this.queue.index(queues);
        let start = &lanes[queue * spacing];
        let rivals = Vec::from_iter((0..at).filter(|other| this.conflicts_with(&uses[*other])));
        for &missed in rivals.iter().rev().take(4) {
            let mut after = rivals.clone();
            after.retain(|other| !naive.knows(*other, missed));
            let moment = naive.moment(&mut allocator.clone(), start, &after);
            let found = shadow.find(this.bytes.clone(), this.access, &moment, |_| true);
            let earlier = found.expect("a race is missed").earlier;
            assert!(rivals.contains(&earlier));
            assert!(!after.iter().any(|other| naive.knows(*other, earlier)));
        }

        let last = lasts[queue].replace(at);
        let first = last.map_or(start, |last| &naive.moments[last]);
        let moment = naive.moment(&mut allocator, first, &rivals);
        let conflict = shadow.access(this.bytes.clone(), this.access, &moment, &at);
        assert_eq!(conflict, None);
        let mut past = vec![false; at + 1];
        for &earlier in rivals.iter().rev().chain(&last) {
            if !past[earlier] {
                (0..=earlier).for_each(|other| past[other] |= naive.pasts[earlier][other]);
            }
        }
        past[at] = true;
        naive.moments.push(moment);
        naive.pasts.push(past);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..ProptestConfig::default()
    })]

    #[test]
    fn one_unordered_access_among_many_is_found(
        uses in uses(),
        queues in select(&[1, 2, 8, 30, 200][..]),
        spacing in select(&[1, 7, 40][..]),
    ) {
        misses_no_single_race(&uses, queues, spacing);
    }
}

#[test]
fn a_range_that_is_read_again_is_no_longer_passed_over() {
    for cell in 0..CELLS {
        let (mut allocator, mut shadow) = (ClockAllocator::default(), Shadow::default());
        let read = allocator.next(None, []);
        (0..CELLS).for_each(|at| _ = shadow.access(at..at + 1, Access::Read, &read, &0));
        let updated = allocator.next(Some(&read), []);
        shadow.access(0..CELLS, Access::Atomic, &updated, &1);
        let again = allocator.next(Some(&updated), []);
        shadow.access(cell..cell + 1, Access::Read, &again, &2);
        let conflict = shadow.find(0..CELLS, Access::Write, &updated, |_| true);
        assert_eq!(conflict.map(|conflict| conflict.earlier), Some(2));
    }
}
