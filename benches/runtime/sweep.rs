//! Programs of several shapes at two sizes. The time of a command must not grow with the program.

use crate::Result;
use inflight::{Device, Event, Order, QueueOptions};
use std::time::Instant;

/// Runs a program of about this many commands.
type Shape = fn(&Device, usize) -> Result<()>;

const SHAPES: [(&str, usize, Shape); 9] = [
    ("wide, to 256 queues", 2_560, wide),
    ("deep", 10_000, deep),
    ("deep behind a gate", 5_000, held),
    ("dense wait lists", 10_000, dense),
    ("small buffers", 2_000, small_buffers),
    ("ranges of one buffer", 5_000, ranges),
    ("polling", 2_000, polling),
    ("host tasks", 1_000, host_tasks),
    ("profiles", 5_000, profiles),
];

/// A queue for every hundred commands, and each command waits for the one before it.
fn wide(device: &Device, commands: usize) -> Result<()> {
    let lanes = (0..commands / 100).map(|_| Ok((device.queue()?, device.buffer(1)?)));
    let lanes = lanes.collect::<Result<Vec<_>>>()?;
    let mut last = None;
    for (queue, x) in lanes.iter().cycle().take(commands) {
        last = Some(queue.after(&last).fill(x, 1u32)?);
    }
    Ok(last.iter().try_for_each(Event::wait)?)
}

fn deep(device: &Device, commands: usize) -> Result<()> {
    let (queue, x) = (device.queue()?, device.buffer(1)?);
    (0..commands).try_for_each(|_| queue.fill(&x, 1u32).map(drop))?;
    Ok(queue.wait()?)
}

fn held(device: &Device, commands: usize) -> Result<()> {
    let (queue, x, gate) = (device.queue()?, device.buffer(1)?, device.gate()?);
    (0..commands).try_for_each(|_| queue.held_by(&gate).fill(&x, 1u32).map(drop))?;
    gate.open()?;
    Ok(queue.wait()?)
}

/// Each command waits for all those before it. Here the size counts the entries of wait lists.
fn dense(device: &Device, entries: usize) -> Result<()> {
    let queues = (0..8).map(|_| device.out_of_order_queue());
    let (queues, mut events) = (
        queues.collect::<std::result::Result<Vec<_>, _>>()?,
        Vec::new(),
    );
    for queue in queues.iter().cycle().take((2 * entries).isqrt()) {
        events.push(queue.after(&events).marker()?);
    }
    Ok(events.iter().try_for_each(Event::wait)?)
}

/// Each is dropped while its command is pending.
fn small_buffers(device: &Device, commands: usize) -> Result<()> {
    let queue = device.queue()?;
    (0..commands).try_for_each(|_| queue.fill(&device.buffer(16)?, 1u32).map(drop))?;
    Ok(queue.wait()?)
}

fn ranges(device: &Device, commands: usize) -> Result<()> {
    let (queue, x) = (device.out_of_order_queue()?, device.buffer(commands)?);
    (0..commands).try_for_each(|at| queue.fill(&x.slice(at..=at)?, 1u32).map(drop))?;
    Ok(queue.wait()?)
}

/// Asks about the queue after each submission, and then about each event until it has finished.
fn polling(device: &Device, commands: usize) -> Result<()> {
    let (queue, x, mut events) = (device.queue()?, device.buffer(1)?, Vec::new());
    for _ in 0..commands {
        events.push(queue.fill(&x, 1u32)?);
        queue.is_empty()?;
    }
    for event in events {
        while !event.status()?.is_finished() {}
    }
    Ok(())
}

/// Independent pairs of a fill and a host task that waits for it.
fn host_tasks(device: &Device, commands: usize) -> Result<()> {
    let (queue, x) = (device.out_of_order_queue()?, device.buffer(commands)?);
    for at in 0..commands / 2 {
        let filled = queue.fill(&x.slice(at..=at)?, 1u32)?;
        queue.after([&filled]).host_task(|| Ok(()))?;
    }
    Ok(queue.wait()?)
}

fn profiles(device: &Device, commands: usize) -> Result<()> {
    let (order, profiling) = (Order::InOrder, true);
    let queue = device.queue_with(QueueOptions { order, profiling })?;
    let x = device.buffer(1)?;
    let events: Vec<_> = (0..commands).map(|_| queue.fill(&x, 1u32)).collect();
    let mut events = events.into_iter().rev();
    Ok(events.try_for_each(|event| event?.profile().map(drop))?)
}

/// Times each shape at its usual size, and at ten times that.
pub fn run(device: &Device) -> Result<()> {
    for (name, size, shape) in SHAPES {
        let time = |size: usize| -> Result<f64> {
            let began = Instant::now();
            shape(device, size)?;
            Ok(began.elapsed().as_nanos() as f64 / size as f64)
        };
        let (small, large) = (time(size)?, time(10 * size)?);
        println!(
            "  {name:<21} {size:>7}: {small:6.0} ns each   ten times that: {large:6.0} ns each, {:.2}x",
            large / small
        );
    }
    Ok(())
}
