//! What must not grow: the time of a query, and memory.

use crate::{
    Result,
    costs::{Subject, Typed},
    median,
};
use inflight::{
    Device, DeviceId, Order, QueueOptions, Runtime,
    backend::{Backend, Feature, Hold, Mix, Submission, Work},
};
use std::{hint::black_box, time::Instant};

fn nanos<T>(query: impl Fn() -> T) -> f64 {
    let sample = |_| {
        let began = Instant::now();
        (0..1_000).for_each(|_| drop(black_box(query())));
        began.elapsed().as_nanos() as f64 / 1e3
    };
    median((0..21).map(sample).collect())
}

/// Times queries of a queue that grows behind a kernel which is held while it runs.
pub fn queries(id: &str) -> Result<()> {
    let runtime = Runtime::new(id.parse::<DeviceId>()?.backend()?);
    if !runtime.describe().contract.has(Feature::HoldInKernel) {
        println!("  queries: not measured, since the device cannot hold a kernel");
        return Ok(());
    }
    for order in [Order::InOrder, Order::OutOfOrder] {
        let mut shortest = None;
        for length in [10, 1_000, 100_000] {
            let profiling = true;
            let queue = runtime.create_queue(QueueOptions { order, profiling })?;
            let gate = runtime.create_gate()?;
            let launch = |after: &[&_], hold| {
                let (input, output, salt, faults) = (None, None, 0, false);
                let kernel = Submission::new(Work::Mix(Mix {
                    input,
                    output,
                    salt,
                    faults,
                }));
                runtime.submit(
                    &queue,
                    Submission {
                        after,
                        hold,
                        ..kernel
                    },
                )
            };
            let head = launch(&[], Some(Hold::During(&gate)))?.ok_or("no event")?;
            (1..length).try_for_each(|_| launch(&[&head], None).map(drop))?;
            let (empty, status) = (
                nanos(|| runtime.is_empty(&queue)),
                nanos(|| runtime.status(&head)),
            );
            let (empty_at_10, status_at_10) = *shortest.get_or_insert((empty, status));
            println!(
                "  {length:>6} pending, {order:<12}  is_empty {empty:4.0} ns, {:.2}x   status {status:4.0} ns, {:.2}x",
                empty / empty_at_10,
                status / status_at_10,
            );
            if runtime.status(&head)?.is_finished() {
                return Err("the held kernel gave up, so a submission must have blocked".into());
            }
            runtime.open_gate(&gate)?;
            runtime.finish(&queue)?;
        }
    }
    Ok(())
}

fn resident_mib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mut words = status
        .split_whitespace()
        .skip_while(|word| *word != "VmRSS:");
    Ok(words.nth(1).ok_or("no VmRSS")?.parse::<f64>()? / 1024.0)
}

/// A submission never waits for the device, so a host that is the faster of the two has to.
pub fn memory(device: &Device) -> Result<()> {
    let queues = [
        Typed::new(device, Order::InOrder, true)?,
        Typed::new(device, Order::OutOfOrder, false)?,
    ];
    let mut resident = Vec::new();
    for queue in queues.iter().cycle().take(1_000) {
        (0..10_000).try_for_each(|_| queue.launch(false))?;
        queue.finish()?;
        resident.push(resident_mib()?);
    }
    let (early, last) = (resident[99], resident[999]);
    println!(
        "  memory after 10,000,000 submissions {last:.1} MiB   after 1,000,000 {early:.1} MiB, {:.2}x",
        last / early
    );
    Ok(())
}
