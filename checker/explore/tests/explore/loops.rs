//! Programs with many polling loops.

use crate::{Form, both_forms_with, fails_with, quick};
use inflight_explore::{Explorer, Outcome, Unfinished, thread};
use inflight_model::Rule;
use inflight_runtime::{Device, Event, Queue, Result, Status, TaskResult};
use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

/// How many polls answered "not yet".
fn poll(event: &Event) -> Result<u32> {
    let mut count = 0;
    while event.status()? != Status::Complete {
        count += 1;
    }
    Ok(count)
}

#[test]
fn many_loops_pass_within_a_stated_bound() {
    const LOOPS: u64 = 12;
    let waits: [fn(&Queue) -> Result<()>; 5] = [
        |queue| poll(&queue.marker()?).map(drop),
        |queue| {
            queue.marker()?;
            while !queue.is_empty()? {
                thread::yield_now();
            }
            Ok(())
        },
        |queue| {
            let events = [queue.marker()?, queue.marker()?];
            while (events.iter()).any(|event| event.status() != Ok(Status::Complete)) {}
            Ok(())
        },
        |queue| poll(&queue.host_task(|| Ok(()))?).map(drop),
        |queue| {
            queue.host_task(|| Ok(()))?;
            poll(&queue.marker()?).map(drop)
        },
    ];
    for (at, wait) in waits.into_iter().enumerate() {
        let outcome = quick().check(move |device| {
            let queue = device.queue()?;
            let loops = if at < 3 { LOOPS } else { 6 };
            Ok((0..loops).try_for_each(|_| wait(&queue))?)
        });
        assert!(outcome.assert_passed().bound >= Some(1), "{at}: {outcome}");
        let verdict = outcome.to_string();
        assert!(verdict.contains("passed to bound") && !verdict.contains("every schedule"));
    }
}

fn counts(device: &Device, loops: usize) -> Result<Vec<u32>> {
    let queue = device.queue()?;
    (0..loops).map(|_| poll(&queue.marker()?)).collect()
}

#[test]
fn loops_are_tried_in_every_combination_when_the_budget_allows() {
    let combines = |explorer: Explorer, loops| {
        let seen = Arc::new(Mutex::new(BTreeSet::new()));
        let theirs = seen.clone();
        let outcome = explorer.endless_after(20).check(move |device| {
            let counts = counts(device, loops)?;
            theirs.lock().unwrap().insert(counts);
            Ok(())
        });
        let seen = seen.lock().unwrap();
        let short = seen.iter().filter(|it| it.iter().all(|count| *count <= 2));
        (short.count(), outcome.assert_passed().bound)
    };
    assert_eq!(combines(Explorer::new(), 3), (27, None));
    assert_eq!(combines(Explorer::new().polls(1), 5), (32, None));
    // This budget is too small to finish before the first bounds are tried.
    assert_eq!(combines(Explorer::new().polls(1).runs(600), 5), (32, None));
    let small = Explorer::new().combine_polling_loops().runs(200);
    let outcome = small.check(|device| Ok(counts(device, 4).map(drop)?));
    assert!(matches!(
        outcome,
        Outcome::Inconclusive(_, Unfinished::Runs)
    ));
}

/// Each query that differs from an extreme schedule is one deviation.
#[test]
fn a_bound_is_true() {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let theirs = seen.clone();
    let outcome = Explorer::new().runs(1_200).check(move |device| {
        let results = (0..24).map(|_| {
            let queue = device.queue()?;
            queue.marker().and_then(|_| queue.is_empty())
        });
        theirs
            .lock()
            .unwrap()
            .insert(results.collect::<Result<Vec<_>>>()?);
        Ok(())
    });
    assert_eq!(outcome.assert_passed().bound, Some(2));
    let seen = seen.lock().unwrap();
    for (finished, ways) in [(0, 1), (1, 24), (2, 276), (22, 276), (23, 24), (24, 1)] {
        let with_so_many = |it: &&Vec<bool>| it.iter().filter(|it| **it).count() == finished;
        assert_eq!(seen.iter().filter(with_so_many).count(), ways);
    }
}

#[test]
fn each_count_of_each_loop_is_still_tried() {
    for (at, count) in [(0, 0), (0, 1), (9, 1), (19, 0), (19, 2)] {
        fails_with(quick(), Rule::Expectation, move |device| {
            assert_ne!(counts(device, 20)?[at], count);
            Ok(())
        });
    }
}

#[test]
fn a_quick_loop_after_a_slow_one_is_tried() {
    both_forms_with(quick().runs(1_500).bound(2), Rule::Race, |device, form| {
        let (queue, spare) = (device.queue()?, device.buffer::<u8>(1)?);
        let prepared = device.queue()?.fill(&spare, 0)?;
        let prepared = (form == Form::Fixed).then_some(prepared);
        // The spare is taken when the device has caught up again.
        let counts = counts(device, 6)?;
        if counts[1] > 0 && counts[2] == 0 {
            queue.after(&prepared).fill(&spare, 1)?;
        }
        Ok(())
    });
    for pair in [[2, 0], [1, 1], [2, 1]] {
        fails_with(
            quick().bound(2).runs(10_000),
            Rule::Expectation,
            move |device| {
                let counts = counts(device, 8)?;
                assert_ne!([counts[3], counts[6]], pair);
                Ok(())
            },
        );
    }
}

#[test]
fn a_program_that_acts_on_how_long_a_loop_took_gets_every_combination() {
    fails_with(quick().polls(1), Rule::Race, |device| -> TaskResult {
        let (counts, cells) = (counts(device, 5)?, device.buffer::<u8>(9)?);
        // They meet only if the first loop is slow and the last is not.
        for at in [4 - counts[0] as usize % 2, 3 + counts[4] as usize * 2] {
            device.queue()?.fill(&cells.slice(at..=at)?, 1)?;
        }
        Ok(())
    });
}

#[test]
fn an_answer_after_many_loops_is_explored() {
    both_forms_with(quick().runs(1_000), Rule::Race, |device, form| {
        counts(device, 8)?;
        let cell = device.buffer::<u8>(1)?;
        let filled = device.queue()?.fill(&cell, 1)?;
        loop {
            match filled.status()? {
                Status::Running if form == Form::Buggy => break,
                Status::Complete => break,
                _ => {}
            }
        }
        Ok(cell.write(&[2])?)
    });
}
