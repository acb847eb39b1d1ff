//! Polls that give up, order that `explore` cannot see, and programs that it cannot follow.

use crate::{Form, both_forms, both_forms_with, fails_with, quick, reports::why_inconclusive};
use futures::channel::oneshot;
use inflight_explore::{Explorer, Unfinished, block_on, explore, sync, thread};
use inflight_model::{Api, Rule};
use inflight_runtime::{Device, HostBuffer, Queue, Result, RustKernel, TaskResult};
use inflight_sim_backend::{Sim, SimOptions};
use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    time::Duration,
};

pub fn download(device: &Device) -> Result<(Queue, HostBuffer<u32>)> {
    let (queue, host) = (device.queue()?, device.host_buffer(1)?);
    queue.copy(&device.buffer_from(&[7u32])?, &host)?;
    Ok((queue, host))
}

pub fn then(queue: &Queue, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let task = queue.host_task(|| {
        body();
        Ok(())
    });
    task.map(drop)
}

/// A way to learn that a queue's work is over.
type Poll = Box<dyn Fn() -> bool>;

const POLLS: [fn(&Queue) -> Result<Poll>; 6] = [
    |queue| {
        let queue = queue.clone();
        Ok(Box::new(move || queue.is_empty().unwrap()))
    },
    |queue| {
        let event = queue.marker()?;
        Ok(Box::new(move || event.status().unwrap().is_finished()))
    },
    |queue| {
        let event = queue.host_task(|| Ok(()))?;
        Ok(Box::new(move || event.status().unwrap().is_finished()))
    },
    |queue| {
        let flag = Arc::new(sync::atomic::AtomicBool::new(false));
        let theirs = flag.clone();
        then(queue, move || theirs.store(true, SeqCst))?;
        Ok(Box::new(move || {
            thread::yield_now();
            flag.load(SeqCst)
        }))
    },
    |queue| {
        let flag = Arc::new(AtomicBool::new(false));
        let theirs = flag.clone();
        then(queue, move || theirs.store(true, SeqCst))?;
        Ok(Box::new(move || {
            thread::sleep(Duration::from_millis(1));
            flag.load(SeqCst)
        }))
    },
    |queue| {
        let (sender, receiver) = sync::mpsc::channel();
        then(queue, move || _ = sender.send(()))?;
        Ok(Box::new(move || {
            receiver.recv_timeout(Duration::from_millis(1)).is_ok()
        }))
    },
];

#[test]
fn a_poll_that_gives_up_and_reads_anyway_is_a_race() {
    for poll in POLLS {
        both_forms_with(Explorer::new(), Rule::Race, move |device, form| {
            let (queue, host) = download(device)?;
            let is_over = poll(&queue)?;
            if !(0..100).any(|_| is_over()) && form == Form::Fixed {
                queue.wait()?;
            }
            Ok(host.to_vec().map(drop)?)
        });
    }
}

#[test]
fn a_correct_program_may_time_out() {
    for poll in POLLS {
        explore(move |device| {
            let (queue, host) = download(device)?;
            let is_over = poll(&queue)?;
            assert!((0..100).any(|_| is_over()), "timed out");
            assert_eq!(host.to_vec()?, [7]);
            Ok(())
        });
    }
}

#[test]
fn one_poll_of_many_that_gives_up_is_found() {
    both_forms_with(quick().runs(1_000), Rule::Race, |device, form| {
        for item in 0..10 {
            let (queue, host) = download(device)?;
            let tries = if item == 1 { usize::MAX } else { 20 };
            if !(0..tries).any(|_| queue.is_empty().unwrap()) && (item, form) != (7, Form::Buggy) {
                queue.wait()?;
            }
            host.to_vec()?;
        }
        Ok(())
    });
}

#[test]
fn an_async_channel_carries_order() {
    let (_, coverage) = both_forms(Rule::Race, |device, form| {
        let ((queue, host), (sender, receiver)) = (download(device)?, oneshot::channel());
        let queue = if form == Form::Fixed {
            queue
        } else {
            device.queue()?
        };
        then(&queue, move || sender.send(()).unwrap())?;
        block_on(receiver)?;
        Ok(host.to_vec().map(drop)?)
    });
    assert_eq!(coverage.suspects, 1);
}

#[test]
fn a_flag_of_std_carries_order_only_if_it_is_awaited() {
    for is_thread in [false, true] {
        both_forms_with(quick(), Rule::Race, move |device, form| {
            let ((queue, host), flag) = (download(device)?, Arc::new(AtomicBool::new(false)));
            let theirs = flag.clone();
            if is_thread {
                thread::spawn(move || theirs.store(queue.wait().is_ok(), SeqCst));
            } else {
                then(&queue, move || theirs.store(true, SeqCst))?;
            }
            thread::yield_now();
            while !flag.load(SeqCst) && form == Form::Fixed {
                thread::yield_now();
            }
            Ok(host.to_vec().map(drop)?)
        });
    }
}

#[test]
fn one_real_race_among_many_suspects_of_its_line_is_found() {
    both_forms_with(quick().runs(2_000), Rule::Race, |device, form| {
        for item in 0..8 {
            let ((queue, host), (sender, receiver)) = (download(device)?, oneshot::channel());
            then(&queue, move || _ = sender.send(()))?;
            thread::yield_now();
            if (item, form) != (5, Form::Buggy) {
                block_on(receiver)?;
            }
            host.to_vec()?;
        }
        Ok(())
    });
}

#[test]
#[ignore = "slow"]
fn slow_a_mutex_of_std_orders_what_is_done_under_it() {
    both_forms(Rule::Race, |device, form| {
        let (cell, lock) = (device.host_buffer::<u8>(1)?, Mutex::new(()));
        thread::scope(|scope| {
            scope.spawn(|| {
                let _guard = (form == Form::Fixed).then(|| lock.lock());
                cell.write(&[1]).unwrap();
            });
            let _guard = lock.lock();
            cell.write(&[2]).unwrap();
        });
        Ok(())
    });
}

#[test]
fn a_pool_behind_a_mutex_of_std_passes_unless_one_block_comes_back_early() {
    both_forms_with(quick().runs(3_000), Rule::Race, |device, form| {
        let (queues, pool) = (
            [device.queue()?, device.queue()?],
            Arc::new(Mutex::new(Vec::new())),
        );
        for item in 0..6 {
            let block = pool.lock().unwrap().pop();
            let block = block.map_or_else(|| device.buffer::<u8>(1), Ok)?;
            let (queue, theirs) = (&queues[item % 2], pool.clone());
            queue.fill(&block, 1)?;
            if (item, form) == (3, Form::Buggy) {
                // The task knows that the fill is over, but does not tell this thread.
                then(queue, || ())?;
                pool.lock().unwrap().push(block);
            } else {
                then(queue, move || theirs.lock().unwrap().push(block))?;
            }
            thread::yield_now();
        }
        Ok(queues.iter().try_for_each(Queue::wait)?)
    });
}

#[test]
fn with_threads_the_verdict_says_which_types_it_follows() {
    let verdict = |has_thread: bool| {
        let outcome = Explorer::new().check(move |device| {
            has_thread.then(|| thread::spawn(|| ()));
            Ok(download(device).map(drop)?)
        });
        outcome.to_string().contains("not at `std` types")
    };
    assert_eq!([true, false].map(verdict), [true, false]);
}

#[test]
fn a_program_on_a_device_of_its_own_is_no_pass() {
    for has_thread in [false, true] {
        let outcome = Explorer::new().check(move |_| {
            has_thread.then(|| thread::spawn(|| ()));
            let own = Device::unwrapped(Sim::new(SimOptions::eager(Api::Full.contract())))?;
            Ok(download(&own).map(drop)?)
        });
        assert_eq!(why_inconclusive(outcome), Unfinished::Unused);
    }
    let sampled = Explorer::new().sample(1, |_| Ok(()));
    assert_eq!(why_inconclusive(sampled), Unfinished::Unused);
}

#[test]
fn a_thread_of_std_that_outlives_the_program_is_no_pass() {
    for name in [None, Some("named")] {
        let (sender, receiver) = mpsc::channel::<()>();
        let receiver = Mutex::new(Some(receiver));
        let outcome = Explorer::new().check(move |device| {
            let (queue, _) = download(device)?;
            let (until, builder) = (receiver.lock().unwrap().take(), std::thread::Builder::new());
            match name {
                Some(name) => builder.name(name.into()).spawn(move || queue.wait())?,
                None => builder.spawn(move || (until.map(|it| it.recv()), queue.wait()).1)?,
            };
            Ok(())
        });
        assert_eq!(why_inconclusive(outcome), Unfinished::Escaped);
        drop(sender);
    }
}

#[test]
fn waiting_for_a_thread_of_std_is_no_deadlock() {
    let outcome = Explorer::new().check(|device| {
        let ((sender, receiver), (_keep, until)) = (oneshot::channel(), mpsc::channel::<()>());
        std::thread::spawn(move || sender.send(until.recv_timeout(Duration::from_millis(100))));
        _ = block_on(receiver)?;
        Ok(download(device).map(drop)?)
    });
    assert_eq!(why_inconclusive(outcome), Unfinished::Escaped);
}

#[test]
#[ignore = "slow"]
fn slow_blocking_on_a_lock_of_std_is_given_up_within_seconds() {
    let outcome = Explorer::new().check(|device| {
        let (queue, lock) = (device.queue()?, Arc::new(Mutex::new(())));
        let (theirs, _guard) = (lock.clone(), lock.lock());
        then(&queue, move || drop(theirs.lock()))?;
        Ok(queue.wait()?)
    });
    let why = why_inconclusive(outcome);
    assert!(
        matches!(why, Unfinished::Silent(time) if time.as_secs() < 10),
        "{why}"
    );
}

#[test]
fn a_kernel_that_is_kept_between_runs_is_not_blamed_on_the_program() {
    for unwraps in [false, true] {
        let kept = OnceLock::<RustKernel>::new();
        let outcome = Explorer::new().check(move |device| {
            let kernel = kept.get_or_init(|| device.rust_kernel(|_| ()).unwrap());
            let launched = device.queue()?.run(kernel, &[]);
            assert!(launched.is_ok() || !unwraps, "{launched:?}");
            Ok(launched?.status().map(drop)?)
        });
        assert_eq!(why_inconclusive(outcome), Unfinished::ForeignHandle);
    }
}

#[test]
fn under_opencls_rule_two_queues_may_not_share_a_buffer() {
    let program = |is_ordered: bool| {
        move |device: &Device| -> TaskResult {
            let cells = device.buffer::<u8>(2)?;
            let filled = device.queue()?.fill(&cells.slice(..1)?, 1)?;
            let queue = device.queue()?;
            (queue.after(is_ordered.then_some(&filled))).fill(&cells.slice(1..)?, 2)?;
            Ok(())
        }
    };
    explore(program(false));
    let opencl = Explorer::new().opencl_sharing();
    opencl.check(program(true)).assert_passed();
    let failure = fails_with(opencl, Rule::Race, program(false));
    assert!(
        failure
            .report
            .summary
            .contains("other bytes of that buffer")
    );
    let replayed = Explorer::new().replay(&failure.token.to_string(), program(false));
    assert_eq!(
        replayed.failure().map(|it| &it.report),
        Some(&failure.report)
    );
}
