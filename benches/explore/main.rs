//! `explore` on grids and other shapes, and beside PyTorch's stream sanitizer if `python3` can find it.

mod sweep;

use inflight::{
    Device, Event, Status, TaskResult,
    explore::{Explorer, Outcome},
};
use std::{process::Command, time::Instant};

const REPEATS: usize = 5;
const LAUNCHES: usize = 100_000;

/// In-order queues, where the middle command of each odd one waits for that of the one before.
fn grid(device: &Device, width: usize, length: usize, polls: bool) -> TaskResult {
    let kernel = device.rust_kernel(|data| data.args[0][0] ^= 1)?;
    let lanes = (0..width).map(|_| Ok((device.queue()?, device.buffer_from(&[0u8])?)));
    let lanes = lanes.collect::<inflight::Result<Vec<_>>>()?;
    let mut row: Vec<Event> = Vec::new();
    for step in 0..length {
        row.clear();
        for (at, (queue, cell)) in lanes.iter().enumerate() {
            let neighbour = row.last().filter(|_| step == length / 2 && at % 2 == 1);
            row.push(queue.after(neighbour).run(&kernel, &[cell.writes()])?);
        }
    }
    for (last, (_, cell)) in row.iter().zip(&lanes) {
        while polls && last.status()? != Status::Complete {}
        last.wait()?;
        assert_eq!(cell.to_vec()?, [length as u8 % 2]);
    }
    Ok(())
}

/// Launches of three buffers each, round the queues. Every fourth has an event that the next awaits.
fn launches(device: &Device, width: usize, count: usize) -> TaskResult {
    let kernel = device.rust_kernel(|_| ())?;
    let cell = || device.buffer::<u32>(1);
    let lanes = (0..width).map(|_| Ok((device.queue()?, cell()?, cell()?, cell()?)));
    let lanes = lanes.collect::<inflight::Result<Vec<_>>>()?;
    let mut event = None;
    for (launch, (queue, x, y, z)) in lanes.iter().cycle().take(count).enumerate() {
        let args = [x.reads(), y.reads(), z.writes()];
        if launch % 4 == 3 {
            event = Some(queue.run(&kernel, &args)?);
        } else {
            let command = queue
                .without_event()
                .after(event.as_ref().filter(|_| launch % 4 == 0));
            command.run(&kernel, &args)?;
        }
    }
    Ok(lanes.iter().try_for_each(|lane| lane.0.wait())?)
}

/// The best time in seconds, and the verdict, which must be a pass.
fn time(program: impl Fn(&Device) -> TaskResult + Copy + Send + Sync + 'static) -> (f64, Outcome) {
    let timed = (0..REPEATS).map(|_| {
        let (started, outcome) = (Instant::now(), Explorer::new().check(program));
        assert!(matches!(outcome, Outcome::Passed(_)), "{outcome}");
        (started.elapsed().as_secs_f64(), outcome)
    });
    timed
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .expect("there are repeats")
}

fn sanitizer_seconds(width: usize) -> Option<f64> {
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("sanitizer.py")]);
    python.args([width, LAUNCHES].map(|number| number.to_string()));
    let output = python.output().ok()?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().parse().ok()
}

fn main() {
    for (width, length, polls) in [
        (2, 2, false),
        (4, 6, false),
        (64, 1_000, false),
        (4, 6, true),
    ] {
        let (seconds, outcome) = time(move |device| grid(device, width, length, polls));
        let kind = if polls { "polled" } else { "plain" };
        println!(
            "{kind} grid {width}x{length}: {:.2} ms, {outcome}",
            seconds * 1e3
        );
    }
    for width in [4, 64] {
        let rate = |count| count as f64 / time(move |device| launches(device, width, count)).0;
        let (ours, longer) = (rate(LAUNCHES), rate(10 * LAUNCHES));
        print!("{width} queues: {ours:.0} launches/s ({longer:.0} on ten times as many); ");
        match (0..REPEATS)
            .map_while(|_| sanitizer_seconds(width))
            .reduce(f64::min)
        {
            Some(seconds) => {
                let theirs = LAUNCHES as f64 / seconds;
                println!(
                    "PyTorch's sanitizer {theirs:.0}; ratio {:.1}",
                    ours / theirs
                );
            }
            None => println!("PyTorch is not installed"),
        }
    }
    sweep::print();
}
