//! Programs that run away, and large ones that must not.

use inflight_explore::{Explorer, Limit, Outcome, Unfinished, thread};
use inflight_runtime::{Device, TaskResult};

#[track_caller]
fn exceeds(limit: Limit, program: fn(&Device) -> TaskResult) {
    let outcome = Explorer::new().check(program);
    assert!(
        matches!(outcome, Outcome::Inconclusive(_, Unfinished::Limit(it)) if it == limit),
        "{outcome}"
    );
}

#[test]
#[ignore = "slow"]
fn slow_endless_calls_are_inconclusive() {
    exceeds(Limit::Calls, |device| {
        let gate = device.gate()?;
        loop {
            gate.open()?;
        }
    });
}

#[test]
#[ignore = "slow"]
fn slow_endless_host_tasks_are_inconclusive() {
    exceeds(Limit::Tasks, |device| {
        let queue = device.queue()?;
        loop {
            queue.host_task(|| Ok(()))?;
        }
    });
}

#[test]
fn endless_threads_are_inconclusive() {
    exceeds(Limit::Threads, |_| {
        loop {
            thread::spawn(|| ()).join().unwrap();
        }
    });
    exceeds(Limit::Threads, |device| {
        let (queue, gate) = (device.out_of_order_queue()?, device.gate()?);
        (0..5_000).try_for_each(|_| queue.held_by(&gate).host_task(|| Ok(())).map(drop))?;
        Ok(gate.open()?)
    });
}

#[test]
fn too_much_memory_is_inconclusive_whatever_the_program_makes_of_it() {
    exceeds(Limit::Bytes, |device| {
        device.buffer::<u8>(5 << 30).unwrap();
        Ok(())
    });
    exceeds(Limit::Bytes, |device| {
        let _held = device.buffer::<u8>(2)?;
        _ = device.buffer::<u8>((4 << 30) - 1);
        Ok(())
    });
}

#[test]
fn tasks_that_follow_one_another_share_a_thread() {
    for waits in [true, false] {
        let outcome = Explorer::new().runs(1).check(move |device| {
            let queue = device.queue()?;
            for _ in 0..5_000 {
                match waits {
                    true => device.queue()?.host_task(|| Ok(()))?.wait()?,
                    false => drop(queue.host_task(|| Ok(()))?),
                }
            }
            Ok(())
        });
        assert!(
            matches!(outcome, Outcome::Inconclusive(_, Unfinished::Runs)),
            "{outcome}"
        );
    }
}
