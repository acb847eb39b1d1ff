//! Polls, gates, atomics and awaits, with one host thread.

use crate::{Form, both_forms, fails};
use inflight_explore::{Explorer, block_on, explore};
use inflight_model::{Rule, Verdict};
use inflight_runtime::{Arg, Device, QueueOptions, Status, TaskResult};

#[test]
fn a_large_program_with_no_queries_takes_one_run() {
    let coverage = explore(|device| {
        let queues = [
            device.queue()?,
            device.out_of_order_queue()?,
            device.queue()?,
        ];
        let (cells, mut last) = (device.buffer::<u32>(8)?, None);
        for step in 0..3_000 {
            last = Some(queues[step % 3].after(&last).fill(&cells, step as u32)?);
            if step % 700 == 0 {
                queues[step % 3].wait()?;
                assert_eq!(cells.to_vec()?, [step as u32; 8]);
            }
        }
        Ok(())
    });
    assert_eq!((coverage.runs, coverage.polls), (1, None));
}

#[test]
fn polling_loops_end_and_publish() {
    let loops: [fn(&inflight_runtime::Queue, &inflight_runtime::Event) -> bool; 3] = [
        |_, event| event.status() == Ok(Status::Complete),
        |queue, _| queue.is_empty() == Ok(true),
        |queue, _| queue.marker().and_then(|marker| marker.status()) == Ok(Status::Complete),
    ];
    for is_done in loops {
        let outcome = Explorer::new().polls(3).check(move |device| {
            let (queue, cell) = (device.queue()?, device.buffer::<u8>(1)?);
            let filled = queue.fill(&cell, 1)?;
            while !is_done(&queue, &filled) {}
            assert_eq!(cell.to_vec()?, [1]);
            Ok(())
        });
        assert_eq!(outcome.assert_passed().polls, Some(3));
        assert!(
            outcome
                .to_string()
                .contains("polls explored to 3 \"not yet\" answers")
        );
    }
}

#[test]
fn a_race_that_needs_a_particular_answer_is_found() {
    both_forms(Rule::Race, |device, form| {
        let cell = device.buffer::<u8>(1)?;
        let status = device.queue()?.fill(&cell, 1)?.status()?;
        if status == Status::Complete || status == Status::Running && form == Form::Buggy {
            cell.to_vec()?;
        }
        Ok(())
    });
}

#[test]
fn a_race_is_reported_rather_than_the_assertion_that_it_breaks() {
    fails(Rule::Race, |device| {
        let (queue, cell) = (device.queue()?, device.host_buffer_from(&[0u8])?);
        let written = cell.clone();
        queue.host_task(move || Ok(written.write(&[1])?))?;
        assert_eq!(cell.to_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn waiting_behind_ones_own_gate_is_a_deadlock() {
    let (failure, _) = both_forms(Rule::Deadlock, |device, form| {
        let (queue, gate) = (device.queue()?, device.gate()?);
        queue.held_by(&gate).marker()?;
        let later = queue.marker()?;
        if form == Form::Fixed {
            drop(gate);
        }
        Ok(later.wait()?)
    });
    assert_eq!(failure.report.verdict, Verdict::Violation);
    assert!(failure.report.summary.contains("behind the shut gate"));
}

fn blocks_beside_a_gate(device: &Device) -> TaskResult {
    let gate = device.gate()?;
    device.queue()?.held_by(&gate).marker()?;
    device.queue()?.marker()?.wait()?;
    Ok(gate.open()?)
}

#[test]
fn blocking_while_independent_work_is_held_is_non_portable() {
    let failure = fails(Rule::Deadlock, blocks_beside_a_gate);
    assert_eq!(failure.report.verdict, Verdict::NonPortable);
    Explorer::new()
        .assume_independent_progress()
        .check(blocks_beside_a_gate)
        .assert_passed();
}

#[test]
fn work_held_later_stalls_nothing() {
    explore(|device| {
        let (queue, gate) = (device.out_of_order_queue()?, device.gate()?);
        queue.marker()?;
        queue.after([&queue.marker()?]).marker()?;
        device.queue()?.held_by(&gate).marker()?;
        Ok(queue.wait()?)
    });
}

#[test]
fn a_non_portable_run_hides_no_violation() {
    fails(Rule::Expectation, |device| {
        let early = device.queue()?.marker()?.status()?;
        blocks_beside_a_gate(device)?;
        assert_ne!(early, Status::Complete);
        Ok(())
    });
}

#[test]
fn polling_behind_ones_own_gate_is_endless() {
    both_forms(Rule::EndlessPoll, |device, form| {
        let gate = device.gate()?;
        let held = device.queue()?.held_by(&gate).marker()?;
        let mut tries = 0;
        while held.status()? != Status::Complete {
            tries += 1;
            if tries == 100 && form == Form::Fixed {
                gate.open()?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_long_loop_of_host_work_may_ask_about_finished_work() {
    let outcome = Explorer::new().endless_after(10).check(|device| {
        let (queue, cell) = (device.queue()?, device.buffer::<u32>(1)?);
        queue.fill(&cell, 1)?.wait()?;
        for value in 0..2_000 {
            assert!(queue.is_empty()? && queue.take_errors()?.is_empty());
            cell.write(&[value])?;
        }
        Ok(())
    });
    outcome.assert_passed();
}

#[test]
fn unordered_atomics_are_tried_in_each_order() {
    let program = |device: &Device| -> TaskResult {
        let exchange = device.rust_kernel(|data| data.args[0] = data.args[1].clone())?;
        let (cell, queue) = (device.buffer::<u8>(1)?, device.out_of_order_queue()?);
        for value in [1u8, 2] {
            queue.run(&exchange, &[cell.atomics(), Arg::value(&value)])?;
        }
        queue.wait()?;
        assert_ne!(cell.to_vec()?, [2]);
        Ok(())
    };
    fails(Rule::Expectation, program);
    let assumed = Explorer::new().assume_atomics_commute().check(program);
    assert_eq!(assumed.failure().map(|failure| failure.run), Some(1));
}

#[test]
fn a_kernel_may_not_change_what_it_declares_as_read() {
    let (failure, _) = both_forms(Rule::Expectation, |device, form| {
        let (set, cell) = (
            device.rust_kernel(|data| data.write(0, &[1u8]))?,
            device.buffer_from(&[0u8])?,
        );
        let declared = if form == Form::Fixed {
            cell.writes()
        } else {
            cell.reads()
        };
        device.queue()?.run(&set, &[declared])?;
        Ok(())
    });
    assert!(failure.report.summary.contains("changed argument 0"));
}

#[test]
fn ordered_atomics_do_not_branch() {
    let coverage = explore(|device| {
        let count = device.rust_kernel(|data| data.args[0][0] += 1)?;
        let (queues, cell) = (
            [device.queue()?, device.queue()?],
            device.buffer_from(&[0u8])?,
        );
        let mut last = None;
        for step in 0..20 {
            last = Some(
                queues[step % 2]
                    .after(&last)
                    .run(&count, &[cell.atomics()])?,
            );
        }
        queues[1].wait()?;
        assert_eq!(cell.to_vec()?, [20]);
        Ok(())
    });
    assert_eq!(coverage.runs, 1);
}

#[test]
fn an_await_orders_as_a_wait_does() {
    both_forms(Rule::Race, |device, form| {
        let (queue, cell) = (device.queue()?, device.buffer::<u8>(1)?);
        let task = queue.host_task(|| Ok(()))?;
        let filled = queue.fill(&cell, 1)?;
        block_on(if form == Form::Fixed { filled } else { task }.into_future())?;
        Ok(cell.write(&[2])?)
    });
    let failure = fails(Rule::Deadlock, |device| {
        let gate = device.gate()?;
        Ok(block_on(
            device.queue()?.held_by(&gate).marker()?.into_future(),
        )?)
    });
    assert!(failure.report.summary.contains("shut gate"));
}

#[test]
fn stamps_follow_dependencies() {
    explore(|device| {
        let queue = device.queue_with(QueueOptions {
            profiling: true,
            ..QueueOptions::default()
        })?;
        let events = [
            queue.marker()?,
            queue.host_task(|| Ok(()))?,
            queue.marker()?,
        ];
        let profiles = [
            events[0].profile()?,
            events[1].profile()?,
            events[2].profile()?,
        ];
        assert!(
            profiles
                .iter()
                .all(|profile| profile.submit <= profile.start)
        );
        assert!(
            profiles
                .iter()
                .flat_map(|profile| [profile.start, profile.end])
                .is_sorted()
        );
        assert!(device.queue()?.marker()?.profile().is_err());
        Ok(())
    });
}

#[test]
fn a_long_fill_reaches_its_last_element_and_no_further() {
    explore(|device| {
        const LEN: usize = 30_001;
        let (queue, cells) = (device.queue()?, device.buffer::<u32>(LEN + 1)?);
        queue.fill(&cells.slice(..LEN)?, 0x0102_0304)?.wait()?;
        let cells = cells.to_vec()?;
        assert!(cells[..LEN] == [0x0102_0304; LEN] && cells[LEN] == 0xCDCD_CDCD);
        Ok(())
    });
}
