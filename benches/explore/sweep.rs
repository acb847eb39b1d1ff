//! Shapes of programs, each timed at a size and at ten times that size.

use inflight::{
    Buffer, Device, Queue, Status, TaskResult,
    explore::{Explorer, Outcome, Unfinished},
};
use std::time::Instant;

/// What every shape starts with.
struct Bench {
    size: usize,
    in_order: Queue,
    out_of_order: Queue,
    /// One element for each step.
    table: Buffer<u8>,
}

impl Bench {
    fn cell(&self, at: usize) -> inflight::Result<Buffer<u8>> {
        self.table.slice(at..=at)
    }

    /// Copies `from` into a new buffer.
    fn read(&self, queue: &Queue, from: &Buffer<u8>) -> TaskResult {
        queue.copy(from, &queue.device().buffer(from.len())?)?;
        Ok(())
    }

    fn atomics(&self, pick: impl Fn(usize) -> inflight::Result<(Queue, Buffer<u8>)>) -> TaskResult {
        let kernel = self.in_order.device().rust_kernel(|_| ())?;
        for step in 0..self.size {
            let (queue, target) = pick(step)?;
            queue.run(&kernel, &[target.atomics()])?;
        }
        Ok(())
    }

    fn tasks(&self) -> TaskResult {
        for step in 0..self.size {
            self.in_order.fill(&self.cell(step)?, 1)?;
            self.in_order.host_task(|| Ok(()))?;
        }
        Ok(())
    }
}

type Shape = fn(&Device, &Bench) -> TaskResult;

/// Shapes whose first run is timed, with the smaller size.
const ONE_RUN: [(&str, usize, Shape); 11] = [
    ("deep queue", 100_000, |_, b| {
        let cell = b.cell(0)?;
        (0..b.size).try_for_each(|_| b.in_order.without_event().fill(&cell, 1))?;
        Ok(())
    }),
    ("256 queues in a ring", 20_000, |device, b| {
        let queues: Result<Vec<_>, _> = (0..256).map(|_| device.queue()).collect();
        let (cell, mut last) = (b.cell(0)?, None);
        for queue in queues?.iter().cycle().take(b.size) {
            last = Some(queue.after(&last).fill(&cell, 1)?);
        }
        Ok(())
    }),
    ("wait lists of 64", 2_000, |_, b| {
        let mut events = Vec::new();
        for step in 0..b.size {
            let list = &events[step.saturating_sub(64)..];
            events.push(b.out_of_order.after(list).fill(&b.cell(step % 64)?, 1)?);
        }
        Ok(())
    }),
    ("small buffers", 20_000, |device, b| {
        for _ in 0..b.size {
            b.out_of_order.fill(&device.buffer::<u32>(4)?, 1)?;
        }
        Ok(())
    }),
    ("disjoint ranges", 20_000, |_, b| {
        for step in 0..b.size {
            b.out_of_order.fill(&b.cell(step)?, 1)?;
        }
        Ok(())
    }),
    (
        "unordered reads of all ranges, between writes",
        1_000,
        |_, b| {
            for _ in 0..2 {
                (0..b.size).try_for_each(|at| b.out_of_order.fill(&b.cell(at)?, 1).map(drop))?;
                b.out_of_order.barrier()?;
                (0..b.size).try_for_each(|_| b.read(&b.out_of_order, &b.table))?;
                b.out_of_order.barrier()?;
            }
            Ok(())
        },
    ),
    ("unordered atomics on one range", 1_000, |_, b| {
        b.atomics(|_| Ok((b.out_of_order.clone(), b.cell(0)?)))
    }),
    ("atomics of two queues on one range", 1_000, |device, b| {
        let queues = [device.queue()?, device.queue()?];
        b.atomics(|step| Ok((queues[step % 2].clone(), b.cell(0)?)))
    }),
    ("host tasks", 1_000, |_, b| b.tasks()),
    ("host tasks of 64 queues", 200, |device, b| {
        let queues: Result<Vec<_>, _> = (0..64).map(|_| device.queue()).collect();
        for queue in queues?.iter().cycle().take(b.size) {
            queue.host_task(|| Ok(()))?;
        }
        Ok(())
    }),
    ("polling loops", 5_000, polls),
];

/// Shapes whose search is timed. Their runs grow with the size, and so does each run.
const WHOLE_SEARCH: [(&str, usize, Shape); 2] = [
    ("polling loops", 20, polls),
    ("host tasks", 10, |_, b| b.tasks()),
];

fn polls(_: &Device, b: &Bench) -> TaskResult {
    for step in 0..b.size {
        let filled = b.in_order.fill(&b.cell(step)?, 1)?;
        while filled.status()? != Status::Complete {}
    }
    Ok(())
}

/// The best time in milliseconds, and the number of runs.
fn time(explorer: Explorer, size: usize, shape: Shape) -> (f64, u64) {
    let timed = (0..3).map(|_| {
        let started = Instant::now();
        let outcome = explorer.check(move |device| {
            let bench = Bench {
                size,
                in_order: device.queue()?,
                out_of_order: device.out_of_order_queue()?,
                table: device.buffer(size)?,
            };
            shape(device, &bench)?;
            bench.in_order.wait()?;
            Ok(bench.out_of_order.wait()?)
        });
        let runs = match outcome {
            Outcome::Passed(coverage) => coverage.runs,
            Outcome::Inconclusive(coverage, Unfinished::Runs) if coverage.runs == 1 => 1,
            _ => panic!("{outcome}"),
        };
        (started.elapsed().as_secs_f64() * 1e3, runs)
    });
    let best = timed.min_by(|a, b| a.0.total_cmp(&b.0));
    best.expect("there are repeats")
}

pub fn print() {
    let one_run = Explorer::new().runs(1);
    for (name, size, shape) in ONE_RUN {
        let [(small, _), (large, _)] = [size, 10 * size].map(|size| time(one_run, size, shape));
        let ratio = large / small;
        println!(
            "one run, {name}: {small:.1} ms at {size}, {large:.1} ms at ten times; {ratio:.1}x"
        );
    }
    for (name, size, shape) in WHOLE_SEARCH {
        let [(small, few), (large, many)] =
            [size, 10 * size].map(|size| time(Explorer::new().bound(1), size, shape));
        println!(
            "search to bound 1, {name}: {few} runs in {small:.1} ms at {size}, {many} in {large:.1} ms at ten times"
        );
    }
}
