//! The reduced search against the unreduced one, on generated programs.

use crate::{
    programs::{LISTS, Program, Seen, program},
    unreduced::{self, Fault},
};
use inflight_explore::{Explorer, Outcome, Unfinished};
use inflight_model::Rule;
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
    match outcome.failure().map(|failure| failure.report.rule) {
        Some(Rule::Race) => Some(Fault::Race),
        Some(Rule::Deadlock | Rule::EndlessPoll) => Some(Fault::Stuck),
        None if !matches!(outcome, Outcome::Inconclusive(..)) => None,
        _ => panic!("{outcome}"),
    }
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more or other programs.
fn agrees(lengths: [RangeInclusive<usize>; LISTS], polls_often: bool) {
    let mut config = Config {
        failure_persistence: None,
        max_global_rejects: Config::default().cases / 100,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let [racy, stuck, branching, apart] = [(); 4].map(|()| Cell::new(0));
    let result = TestRunner::new(config).run(&program(lengths, polls_often), |program| {
        let (expected, faults) = unreduced::search(&program);
        let explorer = Explorer::new()
            .polls(program.queries().max(1))
            .faults(program.faults)
            .endless_after(50)
            // Random runs, a hundredth of these, must be too few to make up for the search.
            .runs(if polls_often { 2_000 } else { 10_000 })
            .time(Duration::MAX)
            .assume_device_survives()
            .assume_independent_progress();
        let ends = Ends::default();
        let outcome = explorer.check(collecting(&program, &ends));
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
            if found == Fault::Race { &racy } else { &stuck }.update(|count| count + 1);
        } else {
            prop_assert!(faults.is_empty(), "missed {faults:?}");
            prop_assert_eq!(&*ends.lock().unwrap(), &expected);
            let sampled = explorer.runs(5).sample(7, collecting(&program, &ends));
            prop_assert_eq!(fault(&sampled), None);
            prop_assert_eq!(&*ends.lock().unwrap(), &expected);
            branching.update(|count| count + u32::from(expected.len() > 1));
            let is_apart = matches!(outcome, Outcome::Passed(coverage) if coverage.loops_apart);
            apart.update(|count| count + u32::from(is_apart && expected.len() > 1));
        }
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
    let counts = [racy, stuck, branching].map(Cell::into_inner);
    println!("racy, stuck and branching programs: {counts:?}");
    assert!(
        counts.iter().all(|count| *count > 0),
        "some kind is missing"
    );
    assert!(!polls_often || 2 * apart.get() > counts[2], "{apart:?}");
}

#[test]
fn one_thread_finds_the_outcomes_and_faults_of_the_unreduced_search() {
    agrees([4..=8, 0..=0, 0..=0, 0..=0], false);
}

#[test]
fn two_threads_find_the_outcomes_and_faults_of_the_unreduced_search() {
    agrees([1..=2, 2..=3, 2..=3, 0..=0], false);
}

#[test]
fn three_threads_find_the_outcomes_and_faults_of_the_unreduced_search() {
    agrees([0..=1, 1..=2, 1..=2, 1..=2], false);
}

#[test]
fn loops_that_are_varied_apart_lose_no_outcome_or_fault() {
    agrees([4..=7, 0..=0, 0..=0, 0..=0], true);
    agrees([1..=2, 2..=3, 2..=3, 0..=0], true);
}
