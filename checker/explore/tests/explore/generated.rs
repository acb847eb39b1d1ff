//! The reduced search against the unreduced one, on generated programs.

use crate::{
    programs::{LISTS, Program, Seen, program},
    unreduced::{self, Fault},
};
use inflight_explore::{Explorer, Outcome, Unfinished};
use inflight_model::{Rule, Verdict};
use inflight_runtime::{Device, TaskResult};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use std::{
    cell::Cell,
    collections::BTreeSet,
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::Duration,
};

type Ends = Arc<Mutex<BTreeSet<Seen>>>;

fn collecting(program: &Program, ends: &Ends) -> impl Fn(&Device) -> TaskResult + use<> {
    let (program, ends) = (program.clone(), ends.clone());
    move |device| {
        let seen = program.run(device)?;
        ends.lock().unwrap().insert(seen);
        Ok(())
    }
}

fn fault(outcome: &Outcome) -> Option<Fault> {
    match (outcome.failure()).map(|failure| (failure.report.rule, failure.report.verdict)) {
        Some((Rule::Race, _)) => Some(Fault::Race),
        Some((Rule::Deadlock, Verdict::NonPortable)) => Some(Fault::Stalled),
        Some((Rule::Deadlock | Rule::EndlessPoll, _)) => Some(Fault::Stuck),
        // Some programs submit nothing.
        None if matches!(outcome, Outcome::Inconclusive(_, Unfinished::Unused)) => None,
        None if !matches!(outcome, Outcome::Inconclusive(..)) => None,
        _ => panic!("{outcome}"),
    }
}

/// Counts the racy, stuck, stalled and branching programs, and those that can lose the device.
/// `PROPTEST_RNG_SEED` asks for other programs.
fn agrees(cases: u32, lengths: [RangeInclusive<usize>; LISTS], polls_often: bool) -> [u32; 5] {
    let mut config = Config {
        cases,
        failure_persistence: None,
        max_global_rejects: 1 + cases / 20,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let counts = [(); 5].map(|()| Cell::new(0));
    let result = TestRunner::new(config).run(&program(lengths, polls_often), |program| {
        let (expected, mut faults) = unreduced::search(&program);
        let mut explorer = Explorer::new()
            .exhaustive()
            .polls(program.queries().max(1))
            .faults(program.faults)
            .endless_after(50)
            .runs(10_000)
            .time(Duration::MAX);
        let ends = Ends::default();
        let mut outcome = explorer.check(collecting(&program, &ends));
        if outcome.failure().and_then(|_| fault(&outcome)) == Some(Fault::Stalled) {
            prop_assert!(faults.remove(&Fault::Stalled), "a false alarm: {outcome}");
            counts[Fault::Stalled as usize].update(|count| count + 1);
            // The search stopped at the stall, so the rest is compared without it.
            explorer = explorer.assume_independent_progress();
            outcome = explorer.check(collecting(&program, &ends));
        }
        // A rare program with several tasks and polls is too large to compare.
        prop_assume!(!matches!(
            outcome,
            Outcome::Inconclusive(_, Unfinished::Runs)
        ));
        if let (Some(found), Some(failure)) = (fault(&outcome), outcome.failure()) {
            prop_assert!(faults.contains(&found), "a false alarm: {outcome}");
            let again = explorer.replay(&failure.token.to_string(), collecting(&program, &ends));
            prop_assert_eq!(
                again.failure().map(|again| &again.report),
                Some(&failure.report)
            );
            counts[found as usize].update(|count| count + 1);
        } else {
            prop_assert!(faults.is_empty(), "missed {faults:?}");
            prop_assert_eq!(&*ends.lock().unwrap(), &expected);
            let sampled = explorer.runs(5).sample(7, collecting(&program, &ends));
            prop_assert_eq!(fault(&sampled), None);
            prop_assert_eq!(&*ends.lock().unwrap(), &expected);
            counts[3].update(|count| count + u32::from(expected.len() > 1));
            counts[4].update(|count| count + u32::from(expected.iter().any(|end| end.is_lost)));
        }
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
    counts.map(Cell::into_inner)
}

fn all_agree(cases: u32) {
    let counts = [
        agrees(2 * cases, [4..=8, 0..=0, 0..=0, 0..=0], false),
        agrees(cases, [4..=7, 0..=0, 0..=0, 0..=0], true),
        agrees(cases, [1..=2, 2..=3, 2..=3, 0..=0], false),
        agrees(cases / 2, [1..=2, 2..=3, 2..=3, 0..=0], true),
        agrees(cases, [0..=1, 1..=2, 1..=2, 1..=2], false),
    ];
    let counts: [u32; 5] = std::array::from_fn(|at| counts.iter().map(|it| it[at]).sum());
    println!("racy, stuck, stalled, branching and losing programs: {counts:?}");
    assert!(!counts.contains(&0), "some kind is missing");
}

#[test]
fn the_search_finds_the_outcomes_and_faults_of_the_unreduced_search() {
    all_agree(16);
}

/// `PROPTEST_CASES` asks for more programs.
#[test]
#[ignore = "slow"]
fn slow_it_does_on_many_more_programs() {
    all_agree(Config::default().cases / 2);
}
