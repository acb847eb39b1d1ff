//! Programs with many polling loops.

use crate::{Form, both_forms, fails, fails_with};
use inflight_explore::{Explorer, thread};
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

/// Its budget leaves next to nothing for random runs.
fn searches_only() -> Explorer {
    Explorer::new().runs(199)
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
        let outcome = Explorer::new().runs(1_000).check(move |device| {
            let queue = device.queue()?;
            let loops = if at < 3 { LOOPS } else { 8 };
            Ok((0..loops).try_for_each(|_| wait(&queue))?)
        });
        assert!(
            outcome.assert_passed().runs <= 15 * LOOPS,
            "{at}: {outcome}"
        );
        let verdict = outcome.to_string();
        assert!(verdict.contains("only sampled") && !verdict.contains("every schedule"));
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
    assert_eq!(combines(Explorer::new(), 4), (1_296, false));
    let all = Explorer::new().combine_polling_loops();
    assert_eq!(combines(all.polls(1), 5), (243, false));
}

#[test]
fn each_count_of_each_loop_is_still_tried() {
    for (at, count) in [(0, 0), (0, 1), (9, 1), (19, 0), (19, 2)] {
        fails_with(searches_only(), Rule::Expectation, move |device| {
            assert_ne!(counts(device, 20)?[at], count);
            Ok(())
        });
    }
}

#[test]
fn a_quick_loop_after_a_slow_one_is_tried() {
    both_forms(Rule::Race, |device, form| {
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
        fails(Rule::Expectation, move |device| {
            let counts = counts(device, 20)?;
            assert_ne!([counts[3], counts[16]], pair);
            Ok(())
        });
    }
}

#[test]
fn a_program_that_acts_on_how_long_a_loop_took_gets_every_combination() {
    fails_with(
        searches_only().polls(1),
        Rule::Race,
        |device| -> TaskResult {
            let (counts, cells) = (counts(device, 5)?, device.buffer::<u8>(9)?);
            // They meet only if the first loop is slow and the last is not.
            for at in [4 - counts[0] as usize % 2, 3 + counts[4] as usize * 2] {
                device.queue()?.fill(&cells.slice(at..=at)?, 1)?;
            }
            Ok(())
        },
    );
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
