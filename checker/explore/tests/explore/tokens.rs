//! Tokens that the first release gave, for every kind of choice.
//!
//! Each program ends with an error that lists what it saw, so a token that leads anywhere else
//! gives another text.

use inflight_explore::{
    Explorer, block_on,
    sync::{
        Arc, Barrier, Condvar, Mutex, Once, RwLock,
        atomic::{AtomicU8, Ordering::SeqCst},
        mpsc,
    },
    thread,
};
use inflight_runtime::{Arg, Device, TaskResult};
use std::{future::poll_fn, pin::pin, task::Poll};

/// What a program saw, in order.
#[derive(Clone, Default)]
struct Notes(std::sync::Arc<std::sync::Mutex<Vec<String>>>);

impl Notes {
    fn add(&self, note: impl std::fmt::Debug) {
        self.0.lock().unwrap().push(format!("{note:?}"));
    }
}

fn on_three_threads(body: impl Fn(u8) + Sync) {
    let body = &body;
    thread::scope(|scope| (0..3).for_each(|id| _ = scope.spawn(move || body(id))));
}

type Program = fn(&Device, &Notes) -> TaskResult;

const PROGRAMS: [(&str, Program); 14] = [
    ("queries", |device, notes| {
        let (first, second) = (device.queue()?, device.out_of_order_queue()?);
        let events = [first.marker()?, second.marker()?, second.marker()?];
        second.fill(&device.buffer::<u8>(1)?, 1)?;
        for event in events.iter().cycle().take(12) {
            notes.add((event.status()?, second.is_empty()?));
        }
        Ok(())
    }),
    ("faults", |device, notes| {
        let (queue, other, cell) = (device.queue()?, device.queue()?, device.buffer::<u8>(1)?);
        for _ in 0..3 {
            let (filled, marked) = (queue.fill(&cell, 1), other.marker());
            notes.add(device.buffer::<u8>(1).is_ok());
            notes.add(filled.map(|event| event.wait().is_ok()).ok());
            notes.add(marked.map(|event| event.wait().is_ok()).ok());
        }
        Ok(())
    }),
    ("stalls", |device, notes| {
        let (gate, queue) = (device.gate()?, device.queue()?);
        let held = device.queue()?.held_by(&gate).marker()?;
        let theirs = notes.clone();
        thread::spawn(move || theirs.add(gate.open().is_ok()));
        for round in 0..2 {
            queue.marker()?.wait()?;
            notes.add((round, held.status()?));
        }
        while !held.status()?.is_finished() {
            notes.add(0);
        }
        Ok(())
    }),
    ("atomic-kernels", |device, notes| {
        let mix = device.rust_kernel(|data| {
            let mixed = data.read::<u32>(0)[0] * 10 + data.value::<u32>(1);
            data.write(0, &[mixed]);
        })?;
        let (cell, queues) = (
            device.buffer_from(&[0u32])?,
            [(); 3].map(|()| device.queue().unwrap()),
        );
        for digit in 1..7u32 {
            queues[digit as usize % 3].run(&mix, &[cell.atomics(), Arg::value(&digit)])?;
        }
        queues.iter().try_for_each(|queue| queue.wait())?;
        notes.add(cell.to_vec()?);
        Ok(())
    }),
    ("host-tasks", |device, notes| {
        let queues = [device.queue()?, device.out_of_order_queue()?];
        for step in 0..6 {
            let theirs = notes.clone();
            let task = queues[step % 2].host_task(move || {
                theirs.add(step);
                Ok(())
            })?;
            notes.add(task.status()?);
            if step == 3 {
                task.wait()?;
            }
        }
        Ok(queues.iter().try_for_each(|queue| queue.wait())?)
    }),
    ("mutex", |device, notes| {
        let (lock, queue) = (Mutex::new(()), device.queue()?);
        on_three_threads(|id| {
            let guard = lock.lock();
            notes.add((id, queue.marker().is_ok()));
            drop(guard);
            notes.add((id, lock.try_lock().is_ok()));
        });
        Ok(())
    }),
    ("rwlock-once-barrier", |_, notes| {
        let (lock, once, barrier) = (RwLock::new(0), Once::new(), Barrier::new(3));
        on_three_threads(|id| {
            once.call_once(|| notes.add(id));
            *lock.write().unwrap() += id;
            notes.add((id, barrier.wait().is_leader()));
            notes.add((id, *lock.read().unwrap()));
            notes.add((id, lock.try_write().is_ok()));
        });
        Ok(())
    }),
    ("condvar", |_, notes| {
        let (tokens, changed) = (Mutex::new(0), Condvar::new());
        on_three_threads(|id| {
            for round in 0..2 {
                let mut tokens = tokens.lock().unwrap();
                if id == 2 {
                    *tokens += 2;
                    changed.notify_one();
                    [Condvar::notify_one, Condvar::notify_all][round](&changed);
                } else {
                    tokens = changed.wait_while(tokens, |tokens| *tokens == 0).unwrap();
                    *tokens -= 1;
                }
                notes.add((id, *tokens));
            }
        });
        Ok(())
    }),
    ("channel", |_, notes| {
        let (sender, receiver) = mpsc::channel();
        let threads = [(0, sender.clone()), (10, sender)].map(|(id, sender)| {
            thread::spawn(move || (id..id + 2).for_each(|it| _ = sender.send(it)))
        });
        notes.add(receiver.try_recv());
        receiver.iter().for_each(|message| notes.add(message));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        Ok(())
    }),
    ("bounded-channels", |_, notes| {
        for bound in [1, 0] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            for (id, sender) in [(0, sender.clone()), (10, sender)] {
                let notes = notes.clone();
                thread::spawn(move || {
                    notes.add(sender.try_send(id).is_ok());
                    (1..3).for_each(|it| notes.add(sender.send(id + it).is_ok()));
                });
            }
            notes.add(receiver.try_recv().ok());
            receiver
                .iter()
                .take(3)
                .for_each(|message| notes.add(message));
        }
        Ok(())
    }),
    ("atomics-and-yields", |_, notes| {
        let turn = AtomicU8::new(0);
        on_three_threads(|id| {
            while turn.load(SeqCst) != 2 - id {
                notes.add(id);
                thread::yield_now();
            }
            turn.fetch_add(1, SeqCst);
        });
        Ok(())
    }),
    ("owners", |_, notes| {
        let shared = Arc::new(());
        let threads = [0, 1].map(|id| {
            let (shared, notes) = (shared.clone(), notes.clone());
            thread::spawn(move || {
                notes.add((id, Arc::strong_count(&shared), Arc::into_inner(shared)))
            })
        });
        notes.add(Arc::into_inner(shared));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        Ok(())
    }),
    ("awaits", |device, notes| {
        for _ in 0..3 {
            let (first, second) = (
                device.queue()?.host_task(|| Ok(()))?,
                device.queue()?.marker()?,
            );
            let (mut a, mut b) = (pin!((&first).into_future()), pin!(second.into_future()));
            notes.add(block_on(poll_fn(|context| {
                match a.as_mut().poll(context) {
                    Poll::Pending => b.as_mut().poll(context).map(|_| 1),
                    Poll::Ready(_) => Poll::Ready(0),
                }
            })));
            block_on(first)?;
        }
        Ok(())
    }),
    ("tasks-and-locks", |device, notes| {
        let (list, (sender, receiver)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
        for step in 0..4 {
            let (theirs, sender) = (list.clone(), sender.clone());
            device.queue()?.host_task(move || {
                theirs.lock().unwrap().push(step);
                Ok(sender.send(step)?)
            })?;
            notes.add(list.lock().unwrap().len());
            if step % 2 == 1 {
                notes.add((receiver.recv()?, receiver.recv()?));
            }
        }
        Ok(())
    }),
];

/// The token as it was given back, and what the program saw.
fn replay(name: &str, token: &str) -> String {
    let program = PROGRAMS.iter().find(|it| it.0 == name).unwrap().1;
    let outcome = Explorer::new().replay(token, move |device| {
        let notes = Notes::default();
        let result = program(device, &notes).is_ok();
        let notes = notes.0.lock().unwrap().join(" ");
        panic!("saw {result} {notes}")
    });
    let failure = outcome.failure().unwrap_or_else(|| panic!("{outcome}"));
    let (report, token) = (&failure.report, &failure.token);
    let saw = report.summary.split_once("saw ").map_or("", |it| it.1);
    format!("{name} {token} {} {saw}", report.rule)
        .trim()
        .into()
}

#[test]
fn tokens_of_the_first_release_replay_the_same_runs() {
    let wrong = include_str!("tokens.txt").lines().filter_map(|line| {
        let mut words = line.split(' ');
        let now = replay(words.next().unwrap(), words.next().unwrap());
        (now != line).then(|| format!("was {line}\nnow {now}\n"))
    });
    assert_eq!(wrong.collect::<String>(), "");
}
