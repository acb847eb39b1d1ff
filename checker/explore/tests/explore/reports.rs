//! Verdicts, budgets, tokens and wording.

use crate::{fails, increment};
use inflight_explore::{Explorer, Outcome, TokenError, Unfinished, explore, sync};
use inflight_model::Rule;
use inflight_runtime::{Device, Status, TaskResult};
use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

#[track_caller]
pub fn why_inconclusive(outcome: Outcome) -> Unfinished {
    assert!(std::panic::catch_unwind(|| outcome.assert_no_failure()).is_err());
    assert!(outcome.to_string().starts_with("inconclusive"), "{outcome}");
    let Outcome::Inconclusive(_, why) = outcome else {
        panic!("{outcome}");
    };
    why
}

/// Polls thirty independent events once each, and objects to one pair of answers.
fn wide(device: &Device) -> TaskResult {
    let answers = (0..30).map(|_| device.queue()?.marker()?.status());
    let answers = answers.collect::<Result<Vec<_>, _>>()?;
    assert!(answers[..2] != [Status::Complete, Status::Running]);
    Ok(())
}

#[test]
fn a_race_names_both_lines_and_the_missing_wait() {
    let line = line!();
    let failure = fails(Rule::Race, |device| {
        let x = device.buffer::<u32>(4)?;
        let y = device.buffer::<u32>(2)?;
        let kernel = increment(device)?;
        let (a, b) = (device.queue()?, device.queue()?);
        a.fill(&x, 1)?;
        b.run(&kernel, &[x.slice(2..)?.reads(), y.writes()])?;
        Ok(())
    });
    let site = |offset, column| format!("{}:{}:{column}", file!(), line + offset);
    let (buffer, fill, kernel) = (site(2, 24), site(6, 11), site(7, 11));
    let expected = format!(
        "violation: race
  the fill at {fill} writes bytes 8..16 of the buffer from {buffer}, and the kernel at {kernel} reads them. Nothing orders the two.
  rule: Two accesses to the same bytes, one of them a write, are ordered. (the memory model of every API)

    queue q0          | queue q1
  > fill c0 writes b0 |                      {fill}
  >                   | kernel c1 reads b0   {kernel}

  missing wait: submit the kernel at {kernel} with `.after([&event])`, where `event` comes from the fill at {fill}
  replay: Explorer::new().replay(\"x1-2-0-3\", program)
"
    );
    assert_eq!(failure.report.to_string(), expected);
}

#[test]
#[should_panic(expected = "the program returned an error: no luck")]
fn explore_panics_with_the_report() {
    explore(|_| Err("no luck".into()));
}

#[test]
fn a_spent_budget_is_never_a_pass() {
    let explorer = Explorer::new();
    assert_eq!(
        why_inconclusive(explorer.runs(20).check(wide)),
        Unfinished::Runs
    );
    let hurried = why_inconclusive(explorer.time(Duration::ZERO).check(wide));
    assert!(matches!(hurried, Unfinished::Time | Unfinished::Silent(_)));
    let spins = explorer.steps(500).check(|_| {
        let flag = sync::atomic::AtomicBool::new(false);
        while !flag.load(Ordering::SeqCst) {}
        Ok(())
    });
    assert_eq!(why_inconclusive(spins), Unfinished::Steps(500));
}

#[test]
fn a_sample_finds_what_the_budget_could_not_and_repeats() {
    let outcome = Explorer::new().runs(2_000).sample(3, wide);
    let failure = outcome.failure().expect("the sample finds it");
    assert_eq!(outcome, Explorer::new().runs(2_000).sample(3, wide));
    let replayed = Explorer::new().replay(&failure.token.to_string(), wide);
    assert_eq!(
        replayed.failure().map(|again| &again.report),
        Some(&failure.report)
    );
}

#[test]
fn a_clean_sample_is_not_a_pass() {
    let outcome = Explorer::new().runs(10).sample(0, |device| {
        device.queue()?.marker()?.status()?;
        Ok(())
    });
    assert_eq!(outcome.assert_no_failure().runs, 10);
    assert!(std::panic::catch_unwind(|| outcome.assert_passed()).is_err());
}

#[test]
fn tokens_of_version_1_keep_their_meaning() {
    let replay = |token| Explorer::new().replay(token, wide);
    assert!(replay("x1-2-0-3-0.2-1.1").failure().is_some());
    assert!(replay(" X1-2-0-3-0.2-1.1\r\n").failure().is_some());
    assert_eq!(
        why_inconclusive(replay("x1-2-0-3-0.2")),
        Unfinished::NotReproduced
    );
    assert_eq!(
        why_inconclusive(replay("x2-2-0-3")),
        TokenError::Version("x2".into()).into()
    );
    for damaged in [
        "x1",
        "x1-2-0-99",
        "x1-2-0-3-0.",
        "x1-2-0-3-1.1-0.2",
        "x1-2-0-3-99999999999.1",
    ] {
        assert_eq!(
            why_inconclusive(replay(damaged)),
            TokenError::Damaged.into()
        );
    }
}

#[test]
fn a_program_that_does_not_repeat_itself_is_inconclusive() {
    let has_run = AtomicBool::new(false);
    let outcome = Explorer::new().check(move |device| {
        if !has_run.swap(true, Ordering::Relaxed) {
            device.queue()?.marker()?.status()?;
        }
        Ok(())
    });
    assert_eq!(why_inconclusive(outcome), Unfinished::Nondeterministic);
}

#[test]
fn a_thread_of_std_is_inconclusive() {
    let outcome = Explorer::new().check(|device| {
        std::thread::scope(|scope| drop(scope.spawn(|| device.queue().is_ok())));
        Ok(())
    });
    assert_eq!(why_inconclusive(outcome), Unfinished::Escaped);
}

#[test]
fn blocking_on_a_channel_of_std_is_inconclusive_and_no_hang() {
    let outcome = Explorer::new().time(Duration::ZERO).check(|device| {
        let (sender, receiver) = std::sync::mpsc::channel();
        device.queue()?.host_task(move || Ok(sender.send(())?))?;
        Ok(receiver.recv()?)
    });
    assert!(matches!(why_inconclusive(outcome), Unfinished::Silent(_)));
}

#[test]
fn two_commands_of_one_line_are_told_apart() {
    let failure = fails(Rule::Race, |device| {
        let cell = device.buffer::<u8>(1)?;
        (0..2).try_for_each(|_| device.queue()?.fill(&cell, 1).map(drop))?;
        Ok(())
    });
    let advice = &failure.report.next[0];
    assert!(advice.contains("submit c1, the fill at") && advice.contains("comes from c0,"));
}
