//! Small generated programs, and how they run on a device.

use inflight_explore::{
    sync::{
        self,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};
use inflight_model::{Access, Order, QueueOptions, Status};
use inflight_runtime::{Arg, Buffer, Device, Event, Gate, Queue, Result, RustKernel};
use proptest::{collection::vec, prelude::*, sample::select};
use std::{
    ops::RangeInclusive,
    sync::{Arc, Mutex},
};

pub const CELLS: usize = 3;
pub const LISTS: usize = 4;
/// What the host reads from a lost device.
pub const REFUSED: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Kernel(usize, Access),
    /// Also notes its turn in state that it does not declare.
    Task(usize, Access),
    Marker,
    Barrier,
}

/// Events are counted back from the newest that the thread knows. A query that answers "not yet"
/// skips the next operation.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Submit {
        queue: usize,
        work: Work,
        after: Option<usize>,
        gated: bool,
    },
    Wait(usize),
    Poll(usize),
    Finish(usize),
    Status(usize),
    IsEmpty(usize),
    Open,
    FailGate,
    Host(usize, Access),
    Raise,
    IsRaised,
    /// Takes the lock or, if the thread has it, lets it go. So does the end of a list.
    Lock,
    TryLock,
}

/// The first list of operations, then each of the others on a thread of its own.
#[derive(Clone, Debug)]
pub struct Program {
    pub orders: [Order; 2],
    pub ops: [Vec<Op>; LISTS],
    pub faults: u32,
}

/// All that a run shows: each list's answers, the order of host tasks, and the final memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seen {
    pub answers: [Vec<u8>; LISTS],
    pub tasks: Vec<u8>,
    /// All 0 if the device is lost.
    pub cells: [u8; CELLS],
    pub is_lost: bool,
}

/// Tells an operation from all others of its program.
pub fn salt(list: usize, at: usize) -> u8 {
    (16 * list + at + 1) as u8
}

pub fn update(cell: u8, salt: u8) -> u8 {
    cell.wrapping_mul(3).wrapping_add(salt)
}

pub fn pick<T>(events: &[T], back: usize) -> Option<&T> {
    events.iter().rev().nth(back % events.len().max(1))
}

fn op(threaded: bool, polls_often: bool) -> impl Strategy<Value = Op> {
    let plain = || select(&[Access::Read, Access::Write][..]);
    let work = prop_oneof![
        4 => (0..CELLS, plain()).prop_map(|(cell, access)| Work::Kernel(cell, access)),
        3 => Just(Work::Kernel(0, Access::Atomic)),
        3 => (1..CELLS, plain()).prop_map(|(cell, access)| Work::Task(cell, access)),
        2 => select(&[Work::Marker, Work::Barrier][..]),
    ];
    let after = prop::option::weighted(0.3, 0..3usize);
    prop_oneof![
        14 => (0..2usize, work, after, prop::bool::weighted(0.15))
            .prop_map(|(queue, work, after, gated)| Op::Submit { queue, work, after, gated }),
        2 => (0..3usize).prop_map(Op::Wait),
        1 + 11 * u32::from(polls_often) => (0..3usize).prop_map(Op::Poll),
        2 => (0..2usize).prop_map(Op::Finish),
        6 => (0..3usize).prop_map(Op::Status),
        3 => (0..2usize).prop_map(Op::IsEmpty),
        3 => select(&[Op::Open, Op::Open, Op::FailGate][..]),
        2 => (0..CELLS, plain()).prop_map(|(cell, access)| Op::Host(cell, access)),
        6 * u32::from(threaded) => select(&[Op::Lock, Op::Lock, Op::Lock, Op::TryLock][..]),
        2 => select(&[Op::Raise, Op::IsRaised][..]),
    ]
}

/// Programs whose lists have these lengths.
pub fn program(
    lengths: [RangeInclusive<usize>; LISTS],
    polls_often: bool,
) -> impl Strategy<Value = Program> {
    let order = || select(&[Order::InOrder, Order::OutOfOrder][..]);
    let threaded = *lengths[1].end() > 0;
    let ops = lengths.map(|length| vec(op(threaded, polls_often), length));
    ([order(), order()], ops, prop::bool::weighted(0.25)).prop_map(|(orders, ops, faults)| {
        Program {
            orders,
            ops,
            faults: faults.into(),
        }
    })
}

struct Shared {
    queues: Vec<Queue>,
    cells: Buffer<u8>,
    kernel: RustKernel,
    reader: RustKernel,
    gate: Gate,
    flag: AtomicBool,
    lock: sync::Mutex<()>,
    tasks: Arc<Mutex<Vec<u8>>>,
}

impl Program {
    pub fn queries(&self) -> u32 {
        let ops = self.ops.iter().flatten();
        ops.filter(|op| matches!(op, Op::Status(_) | Op::IsEmpty(_)))
            .count() as u32
    }

    pub fn run(&self, device: &Device) -> Result<Seen> {
        let queue = |&order| {
            device.queue_with(QueueOptions {
                order,
                profiling: false,
            })
        };
        let shared = Shared {
            queues: self.orders.iter().map(queue).collect::<Result<_>>()?,
            cells: device.buffer_from(&[0; CELLS])?,
            kernel: device
                .rust_kernel(|data| data.args[0][0] = update(data.args[0][0], data.value(1)))?,
            reader: device.rust_kernel(|_| ())?,
            gate: device.gate()?,
            flag: AtomicBool::new(false),
            lock: sync::Mutex::new(()),
            tasks: Arc::default(),
        };
        let (mut seen, mut events) = (Seen::default(), Vec::new());
        seen.answers[0] = self.run_list(0, &shared, &mut events)?;
        let run = &|list| self.run_list(list, &shared, &mut events.clone());
        thread::scope(|scope| {
            let lists = (2..LISTS).filter(|list| !self.ops[*list].is_empty());
            let others: Vec<_> = lists
                .map(|list| (list, scope.spawn(move || run(list))))
                .collect();
            seen.answers[1] = run(1)?;
            others.into_iter().try_for_each(|(list, other)| {
                other
                    .join()
                    .unwrap()
                    .map(|answers| seen.answers[list] = answers)
            })
        })?;
        shared.gate.open()?;
        shared.queues.iter().for_each(|queue| _ = queue.wait());
        seen.is_lost = shared.cells.read(&mut seen.cells).is_err();
        seen.tasks = shared.tasks.lock().unwrap().clone();
        Ok(seen)
    }

    fn run_list(&self, list: usize, shared: &Shared, events: &mut Vec<Event>) -> Result<Vec<u8>> {
        let (mut answers, mut skips, mut guard) = (Vec::new(), false, None);
        for (at, op) in self.ops[list].iter().enumerate() {
            if std::mem::take(&mut skips) {
                continue;
            }
            let salt = salt(list, at);
            match *op {
                Op::Submit {
                    queue,
                    work,
                    after,
                    gated,
                } => {
                    let mut command =
                        shared.queues[queue].after(after.and_then(|back| pick(events, back)));
                    if gated {
                        command = command.held_by(&shared.gate);
                    }
                    let submitted = match work {
                        Work::Kernel(cell, access) => {
                            let cell = shared.cells.slice(cell..=cell)?;
                            let cell = match access {
                                Access::Read => cell.reads(),
                                Access::Write => cell.writes(),
                                Access::Atomic => cell.atomics(),
                            };
                            let kernel = match access {
                                Access::Read => &shared.reader,
                                _ => &shared.kernel,
                            };
                            command.run(kernel, &[cell, Arg::value(&salt)])
                        }
                        Work::Task(cell, access) => {
                            let (cells, tasks) = (shared.cells.clone(), shared.tasks.clone());
                            command.host_task(move || {
                                tasks.lock().unwrap().push(salt);
                                _ = touch(&cells, cell, access, salt);
                                Ok(())
                            })
                        }
                        Work::Marker => command.marker(),
                        Work::Barrier => command.barrier(),
                    };
                    answers.push(submitted.is_ok().into());
                    events.extend(submitted);
                }
                Op::Wait(back) => {
                    answers.extend(pick(events, back).map(|event| u8::from(event.wait().is_ok())))
                }
                Op::Poll(back) => {
                    if let Some(event) = pick(events, back) {
                        while !event.status()?.is_finished() {}
                        answers.push((event.status()? == Status::Complete).into());
                    }
                }
                Op::Finish(queue) => answers.push(shared.queues[queue].wait().is_ok().into()),
                Op::Status(back) => {
                    if let Some(status) = pick(events, back).map(Event::status).transpose()? {
                        answers.push(status as u8);
                        skips = !status.is_finished();
                    }
                }
                Op::IsEmpty(queue) => {
                    skips = !shared.queues[queue].is_empty()?;
                    answers.push(skips.into());
                }
                Op::Open => shared.gate.open()?,
                Op::FailGate => shared.gate.fail()?,
                Op::Host(cell, access) => {
                    answers.push(touch(&shared.cells, cell, access, salt).unwrap_or(REFUSED))
                }
                Op::Lock | Op::TryLock if guard.is_some() => guard = None,
                Op::Lock => guard = shared.lock.lock().ok(),
                Op::TryLock => {
                    guard = shared.lock.try_lock().ok();
                    answers.push(guard.is_some().into());
                }
                Op::Raise => shared.flag.store(true, Ordering::SeqCst),
                Op::IsRaised => {
                    skips = !shared.flag.load(Ordering::SeqCst);
                    answers.push(skips.into());
                }
            }
        }
        Ok(answers)
    }
}

fn touch(cells: &Buffer<u8>, cell: usize, access: Access, salt: u8) -> Result<u8> {
    let cell = cells.slice(cell..=cell)?;
    let old = cell.to_vec()?[0];
    if access == Access::Write {
        cell.write(&[update(old, salt)])?;
    }
    Ok(old)
}
