//! Host threads and host tasks.

use crate::{Form, both_forms, fails, fails_with};
use inflight_explore::{
    Explorer, explore,
    sync::{
        Arc, Barrier, Condvar, Mutex, RwLock,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
};
use inflight_model::Rule;
use inflight_runtime::{Device, Status, TaskResult};

type Signal = (Box<dyn FnOnce() + Send>, Box<dyn FnOnce()>);

/// Ways for one thread to let another go on.
const SIGNALS: [fn() -> Signal; 6] = [
    || {
        let (sender, receiver) = mpsc::sync_channel::<()>(1);
        (
            Box::new(move || drop(sender)),
            Box::new(move || receiver.into_iter().for_each(drop)),
        )
    },
    || {
        let (sender, receiver) = mpsc::channel();
        (
            Box::new(move || _ = sender.send(())),
            Box::new(move || receiver.recv().unwrap()),
        )
    },
    || {
        let flag = Arc::new(AtomicBool::new(false));
        let raised = flag.clone();
        let spin = move || {
            while !flag.load(Ordering::Acquire) {
                thread::yield_now();
            }
        };
        (
            Box::new(move || raised.store(true, Ordering::Release)),
            Box::new(spin),
        )
    },
    || {
        let pair = Arc::new((Mutex::new(false), Condvar::new()));
        let other = pair.clone();
        let raise = move || {
            *other.0.lock().unwrap() = true;
            other.1.notify_one();
        };
        let wait = move || drop(pair.1.wait_while(pair.0.lock().unwrap(), |raised| !*raised));
        (Box::new(raise), Box::new(wait))
    },
    || {
        let barrier = Arc::new(Barrier::new(2));
        let other = barrier.clone();
        (
            Box::new(move || _ = other.wait()),
            Box::new(move || _ = barrier.wait()),
        )
    },
    || {
        let lock = Arc::new(RwLock::new(false));
        let other = lock.clone();
        let spin = move || {
            while !*lock.read().unwrap() {
                thread::yield_now();
            }
        };
        (
            Box::new(move || *other.write().unwrap() = true),
            Box::new(spin),
        )
    },
];

#[test]
fn synchronisation_carries_a_wait_to_another_thread_and_nothing_more() {
    for signal in SIGNALS {
        let program = move |device: &Device, form| -> TaskResult {
            let (queue, cell) = (device.queue()?, device.buffer::<u8>(1)?);
            let ((raise, wait), written) = (signal(), cell.clone());
            thread::spawn(move || {
                let filled = queue.fill(&written, 1).unwrap();
                if form == Form::Fixed {
                    filled.wait().unwrap();
                }
                raise();
                filled.wait().unwrap();
            });
            wait();
            assert_eq!(cell.to_vec()?, [1]);
            Ok(())
        };
        fails(Rule::Race, move |device| program(device, Form::Buggy));
        explore(move |device| program(device, Form::Fixed));
    }
}

#[test]
fn a_host_task_can_signal_the_host() {
    for signal in SIGNALS {
        explore(move |device| {
            let (queue, cell, (raise, wait)) = (device.queue()?, device.buffer::<u8>(1)?, signal());
            queue.fill(&cell, 1)?;
            queue.host_task(move || {
                raise();
                Ok(())
            })?;
            wait();
            assert_eq!(cell.to_vec()?, [1]);
            Ok(())
        });
    }
}

#[test]
fn a_join_orders_a_threads_last_access() {
    both_forms(Rule::Race, |device, form| {
        let cell = device.buffer::<u8>(1)?;
        let written = cell.clone();
        let writer = thread::spawn(move || written.write(&[1]));
        if form == Form::Fixed {
            writer.join().unwrap()?;
        }
        device.queue()?.fill(&cell, 2)?;
        Ok(())
    });
}

#[test]
fn a_poll_ends_when_another_thread_opens_the_gate() {
    explore(|device| {
        let gate = device.gate()?;
        let held = device.queue()?.held_by(&gate).marker()?;
        let bystander = device.queue()?.marker()?;
        thread::spawn(move || gate.open());
        bystander.wait()?;
        while held.status()? != Status::Complete {}
        Ok(())
    });
}

#[test]
fn waiting_under_a_lock_that_a_host_task_needs_is_a_deadlock() {
    let (failure, _) = both_forms(Rule::Deadlock, |device, form| {
        let (queue, lock) = (device.queue()?, Arc::new(Mutex::new(())));
        let needed = lock.clone();
        queue.host_task(move || {
            drop(needed.lock());
            Ok(())
        })?;
        let guard = lock.lock().unwrap();
        if form == Form::Fixed {
            drop(guard);
        }
        Ok(queue.wait()?)
    });
    assert!(
        failure.report.summary.contains("host task at"),
        "{}",
        failure.report
    );
}

#[test]
fn locks_taken_in_two_orders_are_a_deadlock() {
    fails(Rule::Deadlock, |_| {
        let (a, b) = (Mutex::new(()), Mutex::new(()));
        thread::scope(|scope| {
            scope.spawn(|| drop((a.lock(), b.lock())));
            drop((b.lock(), a.lock()));
        });
        Ok(())
    });
}

#[test]
fn spinning_on_memory_that_a_task_writes_is_a_race() {
    fails_with(Explorer::new().steps(100), Rule::Race, |device| {
        let flag = device.host_buffer_from(&[0u8])?;
        let raised = flag.clone();
        device.queue()?.host_task(move || Ok(raised.write(&[1])?))?;
        while flag.to_vec()? == [0] {}
        Ok(())
    });
}

#[test]
fn a_panic_on_any_thread_fails_the_run() {
    let failure = fails(Rule::Expectation, |device| {
        let event = device.queue()?.marker()?;
        thread::spawn(move || assert_ne!(event.status(), Ok(Status::Running), "on a thread"));
        Ok(())
    });
    assert!(failure.report.summary.contains("on a thread"));
}

#[test]
fn a_destructor_may_wait_while_a_panic_unwinds() {
    struct Drains(inflight_runtime::Queue);
    impl Drop for Drains {
        fn drop(&mut self) {
            self.0.wait().unwrap();
        }
    }
    let failure = fails(Rule::Expectation, |device| {
        let queue = Drains(device.queue()?);
        queue.0.host_task(|| Ok(()))?;
        panic!("first");
    });
    assert!(failure.report.summary.ends_with("first"));
}

#[test]
fn a_loop_that_sleeps_lets_a_host_task_run() {
    explore(|device| {
        let is_done = Arc::new(AtomicBool::new(false));
        let flag = is_done.clone();
        device.queue()?.host_task(move || {
            flag.store(true, Ordering::Release);
            Ok(())
        })?;
        while !is_done.load(Ordering::Acquire) {
            thread::sleep(std::time::Duration::from_secs(1));
        }
        Ok(())
    });
}
