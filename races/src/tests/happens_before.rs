//! Happens-before against a naive version that keeps every ancestor and every access.

use super::Probe;
use crate::{VectorClock, clock::ClockAllocator, shadow::Shadow};
use inflight_model::Access;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use std::{collections::HashSet, ops::Range};

/// What each moment follows, and what else it comes after, among the earlier ones.
type Edges = Vec<(Option<Index>, Vec<Index>)>;

fn edges(count: Range<usize>, follows: f64) -> impl Strategy<Value = Edges> {
    vec(
        (
            option::weighted(follows, any::<Index>()),
            vec(any::<Index>(), 0..3),
        ),
        count,
    )
}

/// The moments, and for each, which of those up to it precede it. Edges reach back by `reach`.
fn build(edges: &Edges, reach: usize) -> (Vec<VectorClock>, Vec<Vec<bool>>) {
    let (mut allocator, mut moments) = (ClockAllocator::default(), Vec::<VectorClock>::new());
    let mut pasts = Vec::<Vec<bool>>::new();
    for (at, (follows, after)) in edges.iter().enumerate() {
        let resolve = |index: &Index| (at > 0).then(|| at - 1 - index.index(at.min(reach)));
        let follows = follows.as_ref().and_then(resolve);
        let after: Vec<_> = after.iter().filter_map(resolve).collect();
        let mut past = vec![false; at];
        for &earlier in after.iter().chain(&follows) {
            past.iter_mut()
                .zip(&pasts[earlier])
                .for_each(|(ours, theirs)| *ours |= theirs);
        }
        past.push(true);
        pasts.push(past);
        let moment = allocator.next(
            follows.map(|at| &moments[at]),
            after.iter().map(|at| &moments[*at]),
        );
        moments.push(moment);
    }
    (moments, pasts)
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(8))]

    /// Up to 1,500 lanes, so that clocks have three levels.
    #[test]
    fn precedes_is_reachability(edges in prop_oneof![edges(1..200, 0.9), edges(1300..1500, 0.1)]) {
        let (moments, pasts) = build(&edges, usize::MAX);
        for (later, past) in moments.iter().zip(&pasts) {
            let precedes = |at: usize| past.get(at) == Some(&true);
            prop_assert!(moments.iter().enumerate().all(|(at, moment)| moment.precedes(later) == precedes(at)));
        }
        for pair in moments.windows(2).step_by(7) {
            let mut lanes = HashSet::new();
            pair[1].components_since(&pair[0], |lane| _ = lanes.insert(lane));
            let mut learned = moments.iter().filter(|it| it.precedes(&pair[1]) && !it.precedes(&pair[0]));
            prop_assert!(learned.all(|it| lanes.contains(&it.component())));
        }
    }
}

proptest! {
    #![proptest_config(config(1_000))]

    #[test]
    fn shadow_finds_exactly_the_races(
        edges in edges(1..60, 0.9),
        reach in 1..6usize,
        accesses in prop_oneof![
            vec((0..10usize, 0..5usize, select(&[Access::Read, Access::Write, Access::Atomic][..])), 60),
            // The same range is read again and again, between accesses to its parts.
            vec(prop_oneof![
                2 => Just((0, 6, Access::Read)),
                1 => (0..7usize, 1..3usize, select(&[Access::Read, Access::Write, Access::Atomic][..])),
            ], 60),
        ],
    ) {
        finds_exactly_the_races(&edges, reach, &accesses)?;
    }
}

proptest! {
    #![proptest_config(config(30))]

    /// Enough ranges and lanes for parts of the shadow to be passed over as already known.
    #[test]
    fn shadow_finds_exactly_the_races_among_many_ranges(
        edges in edges(300..301, 0.95),
        reach in 2..12usize,
        accesses in vec(prop_oneof![
            12 => (0..200usize, 1..3usize, select(&[Access::Read, Access::Write, Access::Atomic][..])),
            4 => (0..20usize, 100..200usize, Just(Access::Read)),
            1 => (0..100usize, 50..200usize, select(&[Access::Write, Access::Atomic][..])),
        ], 300),
    ) {
        finds_exactly_the_races(&edges, reach, &accesses)?;
    }
}

/// An access that would race is tried on a copy, so that the shadow grows deep and race-free.
fn finds_exactly_the_races(
    edges: &Edges,
    reach: usize,
    accesses: &[(usize, usize, Access)],
) -> Result<(), TestCaseError> {
    let (moments, pasts) = build(edges, reach);
    let (mut shadow, mut recorded) = (Shadow::default(), Vec::<usize>::new());
    let bytes = |at: usize| accesses[at].0..accesses[at].0 + accesses[at].1;
    for (at, moment) in moments.iter().enumerate() {
        let access = accesses[at].2;
        let races = |earlier: usize| {
            let overlaps =
                bytes(at).start.max(bytes(earlier).start) < bytes(at).end.min(bytes(earlier).end);
            overlaps && access.conflicts_with(accesses[earlier].2) && !pasts[at][earlier]
        };
        let found = shadow.find(bytes(at), access, moment, |_| true);
        prop_assert_eq!(
            found.is_some(),
            recorded.iter().any(|earlier| races(*earlier))
        );
        let even = shadow.find(bytes(at), access, moment, |earlier| earlier % 2 == 0);
        prop_assert!(even.is_none_or(|it| it.earlier % 2 == 0 && races(it.earlier)));
        let mut tried = shadow.clone();
        if let Some(conflict) = tried.access(bytes(at), access, moment, &at) {
            prop_assert!(races(conflict.earlier));
            let is_shared =
                |byte| bytes(at).contains(&byte) && bytes(conflict.earlier).contains(&byte);
            prop_assert!(!conflict.bytes.is_empty() && conflict.bytes.clone().all(is_shared));
        } else {
            prop_assert!(!recorded.iter().any(|earlier| races(*earlier)));
            shadow = tried;
            recorded.push(at);
        }
    }
    Ok(())
}

#[test]
fn no_reader_is_forgotten_among_many() {
    const LANES: usize = 70;
    let (mut allocator, mut shadow) = (ClockAllocator::default(), Shadow::default());
    let (mut latest, mut previous) = (vec![None; LANES], vec![None; LANES]);
    for read in 0..8 * LANES {
        let moment = allocator.next(latest[read % LANES].as_ref(), []);
        assert_eq!(shadow.access(0..4, Access::Read, &moment, &read), None);
        previous[read % LANES] = latest[read % LANES].replace(moment);
    }
    for missed in 0..=LANES {
        let known = (0..LANES)
            .filter_map(|lane| if lane == missed { &previous } else { &latest }[lane].as_ref());
        let conflict = shadow
            .clone()
            .access(0..4, Access::Write, &allocator.next(None, known), &0);
        let expected = (missed < LANES).then_some(7 * LANES + missed);
        assert_eq!(conflict.map(|conflict| conflict.earlier), expected);
    }
}

#[test]
fn commands_after_a_barrier_take_the_lanes_of_those_before_it() {
    let (mut allocator, mut barrier, mut lanes) = (ClockAllocator::default(), None, HashSet::new());
    for _ in 0..50 {
        let batch = [(); 100].map(|()| allocator.next(barrier.as_ref(), []));
        lanes.extend(batch.iter().map(VectorClock::component));
        barrier = Some(allocator.next(batch.first(), &batch));
    }
    assert!(lanes.len() < 200, "{}", lanes.len());
}
