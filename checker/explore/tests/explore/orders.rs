//! The search reaches every order that shows, and few others.

use inflight_explore::{
    Explorer, explore,
    sync::{Arc, Barrier, Condvar, Mutex, Once, RwLock, mpsc},
    thread,
};
use inflight_runtime::{Arg, Device, TaskResult};
use std::collections::BTreeSet;

/// Every result of a program.
fn results(program: fn(&Device) -> Vec<u8>) -> BTreeSet<Vec<u8>> {
    let results = Arc::new(std::sync::Mutex::new(BTreeSet::new()));
    let kept = results.clone();
    explore(move |device| {
        let result = program(device);
        kept.lock().unwrap().insert(result);
        Ok(())
    });
    results.lock().unwrap().clone()
}

fn on_three_threads(body: impl Fn(u8) + Sync) {
    let body = &body;
    thread::scope(|scope| (0..3).for_each(|id| _ = scope.spawn(move || body(id))));
}

#[test]
fn three_threads_take_a_lock_a_channel_or_a_queue_in_all_six_orders() {
    let by_lock = results(|device| {
        let order = Mutex::new(Vec::new());
        on_three_threads(|id| {
            let mut order = order.lock().unwrap();
            device.queue().unwrap().marker().unwrap();
            order.push(id);
        });
        order.into_inner().unwrap()
    });
    let by_channel = results(|_| {
        let (sender, receiver) = mpsc::channel();
        on_three_threads(|id| sender.send(id).unwrap());
        receiver.try_iter().collect()
    });
    let by_write_lock = results(|device| {
        let order = RwLock::new(Vec::new());
        on_three_threads(|id| {
            let mut order = order.write().unwrap();
            device.queue().unwrap().marker().unwrap();
            order.push(id);
        });
        order.into_inner().unwrap()
    });
    let by_full_channel = results(|_| {
        let (sender, receiver) = mpsc::sync_channel(1);
        let collector = thread::spawn(move || receiver.iter().take(3).collect());
        on_three_threads(|id| sender.send(id).unwrap());
        collector.join().unwrap()
    });
    let by_queue = results(|device| {
        let (queue, order) = (
            device.queue().unwrap(),
            device.buffer_from(&[0u8; 3]).unwrap(),
        );
        let push = device.rust_kernel(|data| {
            data.args[0].rotate_left(1);
            data.args[0][2] = data.value(1);
        });
        let push = push.unwrap();
        on_three_threads(|id| {
            _ = queue
                .run(&push, &[order.writes(), Arg::value(&id)])
                .unwrap()
        });
        queue.wait().unwrap();
        order.to_vec().unwrap()
    });
    assert_eq!(by_lock.len(), 6);
    let others = [by_write_lock, by_channel, by_full_channel, by_queue];
    assert_eq!(others.each_ref(), [&by_lock; 4]);
}

#[test]
fn a_try_lock_can_find_even_a_short_hold() {
    let seen = results(|_| {
        let lock = Mutex::new(());
        thread::scope(|scope| {
            scope.spawn(|| drop(lock.lock()));
            vec![lock.try_lock().is_ok().into()]
        })
    });
    assert_eq!(seen, [vec![0], vec![1]].into());
}

#[test]
fn a_host_task_is_tried_before_and_after_the_hosts_own_lines() {
    let seen = results(|device| {
        let (queue, order) = (
            device.queue().unwrap(),
            Arc::new(std::sync::Mutex::new(Vec::new())),
        );
        let shared = order.clone();
        let task = queue.host_task(move || {
            shared.lock().unwrap().push(1);
            Ok(())
        });
        order.lock().unwrap().push(2);
        task.unwrap().wait().unwrap();
        order.lock().unwrap().clone()
    });
    assert_eq!(seen, [vec![1, 2], vec![2, 1]].into());
}

#[test]
fn host_tasks_in_a_row_take_runs_in_proportion() {
    let coverage = explore(|device| {
        let queue = device.queue()?;
        Ok((0..20).try_for_each(|_| queue.host_task(|| Ok(()))?.wait())?)
    });
    assert!(coverage.runs <= 3 * 20, "{coverage}");
}

#[test]
fn independent_threads_take_one_run() {
    let coverage = explore(|device| {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let (queue, cell) = (device.queue().unwrap(), device.buffer::<u8>(1).unwrap());
                    (0..20).for_each(|value| queue.fill(&cell, value).unwrap().wait().unwrap());
                });
            }
        });
        Ok(())
    });
    assert_eq!(coverage.runs, 1);
}

#[test]
fn host_tasks_that_commute_take_fewer_runs() {
    let program = |device: &Device| -> TaskResult {
        let queues = [device.queue()?, device.queue()?];
        for queue in queues.iter().cycle().take(6) {
            queue.host_task(|| Ok(()))?;
        }
        Ok(queues.iter().try_for_each(|queue| queue.wait())?)
    };
    let assumed = Explorer::new().assume_tasks_commute().check(program);
    assert!(assumed.assert_passed().runs < explore(program).runs);
}

#[test]
fn a_query_is_tried_before_two_waits_for_the_same_work() {
    let seen = results(|device| {
        let (queue, cell) = (device.queue().unwrap(), device.buffer::<u8>(1).unwrap());
        let event = queue
            .run(&device.rust_kernel(|_| ()).unwrap(), &[cell.atomics()])
            .unwrap();
        thread::scope(|scope| {
            scope.spawn(|| queue.wait());
            let asker = scope.spawn(|| event.status().unwrap());
            event.wait().unwrap();
            vec![asker.join().unwrap() as u8]
        })
    });
    assert_eq!(seen.len(), 3, "submitted, running and complete");
}

#[test]
fn a_query_is_tried_after_a_queue_wait_has_fixed_its_work() {
    let seen = results(|device| {
        let (queue, gate) = (device.queue().unwrap(), device.gate().unwrap());
        let first = queue.marker().unwrap();
        gate.fail().unwrap();
        thread::scope(|scope| {
            let waiter = scope.spawn(|| queue.wait().is_ok());
            queue.held_by(&gate).marker().unwrap();
            let is_finished = first.status().unwrap().is_finished();
            vec![waiter.join().unwrap().into(), is_finished.into()]
        })
    });
    assert_eq!(seen.len(), 4);
}

#[test]
fn a_try_recv_can_come_between_a_message_and_its_hang_up() {
    let seen = results(|_| {
        let (first, receiver) = mpsc::channel();
        let second = first.clone();
        thread::spawn(move || first.send(()).unwrap());
        receiver.recv().unwrap();
        drop(second);
        vec![(receiver.try_recv() == Err(mpsc::TryRecvError::Empty)).into()]
    });
    assert_eq!(seen, [vec![0], vec![1]].into());
}

#[test]
fn a_pipeline_of_host_tasks_does_not_double_its_runs_with_each() {
    let coverage = explore(|device| {
        let (queue, mut tasks) = (device.queue()?, Vec::new());
        for step in 0..12usize {
            tasks.push(queue.host_task(|| Ok(()))?);
            tasks[step.saturating_sub(2)].wait()?;
        }
        Ok(queue.wait()?)
    });
    assert!(coverage.runs <= 12 * 12, "{coverage}");
}

/// What each of three threads gives.
fn of_three_threads(body: impl Fn(u8) -> u8 + Sync) -> Vec<u8> {
    let body = &body;
    thread::scope(|scope| {
        let threads = [0, 1, 2].map(|id| scope.spawn(move || body(id)));
        threads.map(|thread| thread.join().unwrap()).into()
    })
}

/// The generated programs have only a mutex, an atomic and unbounded channels.
#[test]
fn random_runs_find_no_result_that_the_reduced_search_left_out() {
    let programs: [fn(&Device) -> Vec<u8>; 4] = [
        |_| {
            let lock = RwLock::new(0);
            of_three_threads(|id| {
                let seen = *lock.read().unwrap();
                if id < 2 {
                    *lock.write().unwrap() += id + 1;
                }
                seen
            })
        },
        |_| {
            let (tokens, changed) = (Mutex::new(0), Condvar::new());
            of_three_threads(|id| {
                let (mut tokens, mut waits) = (tokens.lock().unwrap(), 0);
                while id < 2 && *tokens == 0 {
                    (tokens, waits) = (changed.wait(tokens).unwrap(), waits + 1);
                }
                *tokens += 1;
                let seen = 10 * waits + *tokens;
                drop(tokens);
                changed.notify_one();
                seen
            })
        },
        |_| {
            let (barrier, once) = (Barrier::new(3), Once::new());
            of_three_threads(|_| {
                let mut is_first = false;
                once.call_once(|| is_first = true);
                2 * u8::from(is_first) + u8::from(barrier.wait().is_leader())
            })
        },
        |_| {
            let (sender, receiver) = mpsc::sync_channel(0);
            let receiver = Mutex::new(receiver);
            of_three_threads(|id| match id {
                0 => sender
                    .try_send(1)
                    .or_else(|_| sender.send(2).map_err(drop))
                    .is_ok()
                    .into(),
                1 => sender.send(3).is_ok().into(),
                _ => {
                    let receiver = receiver.lock().unwrap();
                    let first = receiver
                        .try_recv()
                        .or_else(|_| receiver.recv().map(|it| it + 4));
                    10 * first.unwrap() + receiver.recv().unwrap()
                }
            })
        },
    ];
    for (at, program) in programs.into_iter().enumerate() {
        let all = results(program);
        assert!(all.len() > 2, "{at}: {all:?}");
        let sampled = Explorer::new().runs(600).sample(1, move |device| {
            let result = program(device);
            assert!(all.contains(&result), "{at}: {result:?}");
            Ok(())
        });
        sampled.assert_no_failure();
    }
}
