//! `explore::sync` and `explore::thread`: timed waits, independence, and use outside a search.

use crate::{
    Form, both_forms, fails,
    verdicts::{download, then},
};
use inflight_explore::{
    block_on, explore,
    sync::{
        Arc, Barrier, Condvar, Mutex, Once, RwLock,
        atomic::{AtomicU32, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
};
use inflight_model::Rule;
use std::time::Duration;

const SHORT: Duration = Duration::from_millis(1);
const LONG: Duration = Duration::from_secs(600);

/// Uses every type once.
fn tour() {
    let (count, barrier, once) = (AtomicU32::new(0), Barrier::new(2), Once::new());
    let meet = || {
        once.call_once(|| _ = count.fetch_add(1, SeqCst));
        barrier.wait().is_leader()
    };
    thread::scope(|scope| {
        let (other, is_leader) = (scope.spawn(meet), meet());
        assert_ne!(other.join().unwrap(), is_leader);
    });
    assert_eq!(count.into_inner(), 1);

    let shared = Arc::new((Mutex::new(false), Condvar::new(), RwLock::new(0)));
    let (theirs, (sender, receiver)) = (shared.clone(), mpsc::sync_channel(0));
    let worker = thread::Builder::new().name("worker".into()).spawn(move || {
        *theirs.2.write().unwrap() = receiver.recv_timeout(LONG).unwrap();
        *theirs.0.lock().unwrap() = true;
        theirs.1.notify_one();
        thread::current().name().map(String::from)
    });
    let (guard, result) = (shared.1)
        .wait_timeout(shared.0.lock().unwrap(), SHORT)
        .unwrap();
    assert!(result.timed_out());
    sender.send(5).unwrap();
    let (guard, result) = (shared.1)
        .wait_timeout_while(guard, LONG, |is_set| !*is_set)
        .unwrap();
    assert!(*guard && !result.timed_out());
    drop(guard);
    assert_eq!(worker.unwrap().join().unwrap().as_deref(), Some("worker"));
    assert_eq!(*shared.2.read().unwrap(), 5);

    let (sender, receiver) = mpsc::channel::<()>();
    assert_eq!(receiver.recv_timeout(SHORT), Err(RecvTimeoutError::Timeout));
    drop(sender);
    assert_eq!(
        receiver.recv_timeout(LONG),
        Err(RecvTimeoutError::Disconnected)
    );
    thread::sleep(SHORT);
    assert_eq!(block_on(async { 3 }), 3);
}

#[test]
fn the_stand_ins_act_alike_outside_a_search_and_inside() {
    tour();
    explore(|_| {
        tour();
        Ok(())
    });
}

#[test]
fn a_lock_in_a_static_is_free_in_each_run() {
    static LOCK: Mutex<()> = Mutex::new(());
    explore(|device| {
        let (other, guard) = (thread::spawn(|| drop(LOCK.lock())), LOCK.lock());
        device.queue()?.marker()?.status()?;
        drop(guard);
        other.join().unwrap();
        Ok(())
    });
    assert!(LOCK.try_lock().is_ok());
}

#[test]
fn a_wait_that_times_out_orders_nothing() {
    both_forms(Rule::Race, |device, form| {
        let ((queue, host), shared) = (
            download(device)?,
            Arc::new((Mutex::new(false), Condvar::new())),
        );
        let theirs = shared.clone();
        then(&queue, move || {
            *theirs.0.lock().unwrap() = true;
            theirs.1.notify_all();
        })?;
        let waited = (shared.1).wait_timeout_while(shared.0.lock().unwrap(), LONG, |it| !*it);
        if !waited.unwrap().1.timed_out() || form == Form::Buggy {
            host.to_vec()?;
        }
        Ok(())
    });
}

#[test]
fn when_nothing_can_go_on_the_earliest_deadline_passes_and_what_follows_counts() {
    let program = |ours: Duration| {
        move |_: &inflight_runtime::Device| {
            let ((_idle, ticks), (sender, receiver)) = (mpsc::channel::<()>(), mpsc::channel());
            thread::spawn(move || _ = sender.send(ticks.recv_timeout(10 * SHORT)));
            Ok(receiver.recv_timeout(ours).map(drop)?)
        }
    };
    explore(program(LONG));
    fails(Rule::Expectation, program(SHORT));
}

#[test]
fn threads_on_different_locks_and_atomics_take_one_run() {
    let coverage = explore(|_| {
        let objects = [(); 4].map(|()| (Mutex::new(0), AtomicU32::new(0), RwLock::new(0)));
        thread::scope(|scope| {
            for (mutex, atomic, lock) in &objects {
                scope.spawn(move || {
                    for _ in 0..20 {
                        *mutex.lock().unwrap() += atomic.fetch_add(1, SeqCst);
                        *lock.write().unwrap() += 1;
                    }
                });
            }
        });
        Ok(())
    });
    assert_eq!((coverage.runs, coverage.bound), (1, None));
}

#[test]
fn a_read_lock_does_not_order_two_readers() {
    both_forms(Rule::Race, |device, form| {
        let cell = RwLock::new(device.host_buffer::<u8>(1)?);
        let write = || match form {
            Form::Buggy => cell.read().unwrap().write(&[1]),
            Form::Fixed => cell.write().unwrap().write(&[1]),
        };
        Ok(thread::scope(|scope| (scope.spawn(write), write()).1)?)
    });
}
