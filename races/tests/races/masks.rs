//! Accesses with masks, against the same accesses as plain ranges.

use inflight_model::{Api, BufferId, Place, Span, ThreadId};
use inflight_races::{AccessKind, Actor, Detector, Event, Mask, MaskBuilder, Precision, SignalId};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use std::ops::Range;

const BUFFER: BufferId = BufferId(0);

fn detector(size: usize) -> Detector<usize> {
    let mut detector = Detector::new(Api::Cuda.contract());
    let (buffer, place) = (BUFFER, Place::Device);
    let event = Event::Buffer {
        buffer,
        size,
        place,
    };
    detector.apply(event).unwrap();
    detector
}

/// Makes one access, with a mask unless it has one range. Gives the label and bytes of a conflict.
fn access(
    detector: &mut Detector<usize>,
    (thread, kind, label): (u32, AccessKind, usize),
    ranges: &[Range<usize>],
) -> Option<(usize, Range<usize>)> {
    let mut builder = MaskBuilder::default();
    ranges.iter().for_each(|it| builder.add_range(it.clone()));
    let mask = Mask::from(builder);
    let event = Event::Access {
        by: Actor::Thread(ThreadId(thread)),
        bytes: Span::new(BUFFER, mask.hull()),
        mask: (ranges.len() > 1).then_some(mask),
        kind,
        precision: Precision::Exact,
        label,
    };
    detector.apply(event).unwrap();
    let conflict = detector.conflicts().next()?;
    Some((conflict.earlier.label, conflict.bytes.range()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_first_race_is_that_of_the_plain_ranges(
        steps in vec((0..3u32, 0..4usize, any::<bool>(), vec((0..500usize, 1..12usize), 1..4)), 1..30)
    ) {
        use AccessKind::*;
        let (mut masked, mut plain, mut made) = (detector(512), detector(512), Vec::new());
        for (label, (thread, kind, is_ordered, ranges)) in steps.into_iter().enumerate() {
            let who = (thread, [Read, Write, AtomicRead, AtomicWrite][kind], label);
            let ranges = Vec::from_iter(ranges.iter().map(|&(start, len)| start..start + len));
            let (by, signal) = (Actor::Thread(ThreadId(thread)), SignalId(0));
            for detector in [&mut masked, &mut plain].into_iter().filter(|_| is_ordered) {
                detector.apply(Event::Signal { by, signal }).unwrap();
                detector.apply(Event::Await { by, signal }).unwrap();
            }
            let found = access(&mut masked, who, &ranges);
            let expected = ranges.chunks(1).find_map(|one| access(&mut plain, who, one));
            prop_assert_eq!(found.is_some(), expected.is_some());
            made.push(ranges);
            if let Some((earlier, bytes)) = found {
                let has = |label: usize, at| made[label].iter().any(|it| it.contains(&at));
                prop_assert!(!bytes.is_empty());
                prop_assert!(bytes.into_iter().all(|at| has(earlier, at) && has(label, at)));
                break;
            }
        }
    }

    #[test]
    fn bits_are_placed_from_any_start(start in 0..200usize, bits in vec(any::<u64>(), 0..4)) {
        let mut builder = MaskBuilder::default();
        builder.add_bits(start, &bits);
        let expected = (0..64 * bits.len()).filter(|at| bits[at / 64] >> (at % 64) & 1 == 1);
        let offsets = Vec::from_iter(Mask::from(builder).runs().flatten());
        prop_assert_eq!(offsets, Vec::from_iter(expected.map(|at| start + at)));
    }
}

#[test]
fn compaction_keeps_the_last_access_of_each_byte() {
    const SIZE: usize = 1 << 21;
    let mut detector = detector(SIZE + 64);
    // Each has 32,768 words, and one byte that no other has.
    for label in 0..20 {
        let own = SIZE + 2 * label;
        let who = (0, AccessKind::Write, label);
        assert_eq!(access(&mut detector, who, &[0..SIZE, own..own + 1]), None);
    }
    let mut read = |at| {
        access(
            &mut detector,
            (1, AccessKind::Read, 99),
            &[at..at + 1, at..at + 1],
        )
    };
    for label in 0..20 {
        let own = SIZE + 2 * label;
        assert_eq!(read(own), Some((label, own..own + 1)));
        assert_eq!(read(own + 1), None);
    }
    assert!(read(5).is_some_and(|(label, _)| label >= 15));
}
