//! Awaits, alone and beside other futures.

use crate::{Form, both_forms, fails};
use inflight_explore::{block_on, explore, thread};
use inflight_model::{Rule, Verdict};
use std::{future::poll_fn, pin::pin, task::Poll};

/// Whether `first` ends before `second`.
async fn wins(first: impl IntoFuture, second: impl IntoFuture) -> bool {
    let (mut first, mut second) = (pin!(first.into_future()), pin!(second.into_future()));
    poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending => second.as_mut().poll(context).map(|_| false),
    })
    .await
}

/// Ends after being pending so many times, like a timer.
fn ticks(mut count: u32) -> impl Future {
    poll_fn(move |context| {
        let Some(fewer) = count.checked_sub(1) else {
            return Poll::Ready(());
        };
        count = fewer;
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

#[test]
fn awaits_in_a_row_take_one_run() {
    let coverage = explore(|device| {
        let (queue, cell) = (device.queue()?, device.buffer::<u32>(1)?);
        block_on(async {
            for value in 0..100 {
                queue.fill(&cell, value)?.await?;
                assert_eq!(cell.to_vec()?, [value]);
            }
            Ok(())
        })
    });
    assert_eq!((coverage.runs, coverage.polls), (1, None));
}

#[test]
fn an_await_beside_another_future_may_win_or_lose() {
    for (expected, patience) in [(true, 0), (false, 0), (true, 1), (false, 1)] {
        fails(Rule::Expectation, move |device| {
            let marker = device.queue()?.marker()?;
            assert_eq!(block_on(wins(marker, ticks(patience))), expected);
            Ok(())
        });
    }
}

#[test]
fn the_loser_of_two_awaits_is_still_under_way() {
    both_forms(Rule::Race, |device, form| {
        let cell = device.buffer::<u8>(1)?;
        let (filled, other) = (device.queue()?.fill(&cell, 1)?, device.queue()?.marker()?);
        block_on(async {
            if !wins(&filled, other).await && form == Form::Fixed {
                filled.await?;
            }
            Ok(cell.write(&[2])?)
        })
    });
}

#[test]
fn an_await_lets_another_thread_open_its_gate() {
    explore(|device| {
        let gate = device.gate()?;
        let held = device.queue()?.held_by(&gate).marker()?;
        thread::spawn(move || gate.open());
        Ok(block_on(held)?)
    });
}

#[test]
fn awaiting_while_independent_work_is_held_is_non_portable() {
    let failure = fails(Rule::Deadlock, |device| {
        let gate = device.gate()?;
        device.queue()?.held_by(&gate).marker()?;
        Ok(block_on(device.queue()?.marker()?)?)
    });
    assert_eq!(failure.report.verdict, Verdict::NonPortable);
}
