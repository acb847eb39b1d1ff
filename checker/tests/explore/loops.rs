//! Programs with many polling loops.

use crate::{Form, both_forms, fails};
use inflight_checker::explore::{Explorer, explore, thread};
use inflight_model::Rule;
use inflight_runtime::{Device, Event, Queue, Result, Status, TaskResult};

/// How many polls answered "not yet".
fn poll(event: &Event) -> Result<u32> {
    let mut count = 0;
    while event.status()? != Status::Complete {
        count += 1;
    }
    Ok(count)
}

#[test]
fn loops_in_a_row_add_their_runs() {
    const LOOPS: u64 = 30;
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
        let coverage = explore(move |device| {
            let queue = device.queue()?;
            let loops = if at < 3 { LOOPS } else { 8 };
            Ok((0..loops).try_for_each(|_| wait(&queue))?)
        });
        assert!(coverage.runs <= 15 * LOOPS, "{at}: {coverage}");
        assert!(coverage.to_string().contains("varied on its own"));
    }
}

fn counts(device: &Device, loops: usize) -> Result<Vec<u32>> {
    let queue = device.queue()?;
    (0..loops).map(|_| poll(&queue.marker()?)).collect()
}

#[test]
fn few_loops_are_tried_in_every_combination_and_so_are_many_on_request() {
    let combines = |explorer: Explorer, loops| {
        let outcome = explorer.check(move |device| Ok(counts(device, loops).map(drop)?));
        let coverage = outcome.assert_passed();
        (coverage.runs, coverage.loops_apart)
    };
    assert_eq!(combines(Explorer::new(), 2), (36, false));
    let all = Explorer::new().combine_polling_loops();
    assert_eq!(combines(all, 3), (216, false));
}

#[test]
fn each_count_of_each_loop_is_still_tried() {
    for (at, count) in [(0, 0), (0, 1), (9, 1), (19, 0), (19, 2)] {
        fails(Rule::Expectation, move |device| {
            assert_ne!(counts(device, 20)?[at], count);
            Ok(())
        });
    }
}

#[test]
fn a_program_that_acts_on_how_long_a_loop_took_gets_every_combination() {
    fails(Rule::Race, |device| -> TaskResult {
        let (counts, cells) = (counts(device, 4)?, device.buffer::<u8>(9)?);
        // They meet only if the first loop is slow and the last is not.
        for at in [4 - counts[0] as usize % 2, 3 + counts[3] as usize * 2] {
            device.queue()?.fill(&cells.slice(at..=at)?, 1)?;
        }
        Ok(())
    });
}

#[test]
fn an_answer_after_many_loops_is_explored() {
    both_forms(Rule::Race, |device, form| {
        counts(device, 20)?;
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
