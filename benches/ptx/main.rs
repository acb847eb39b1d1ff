//! The PTX interpreter, recording accesses, beside Oclgrind and a plain Rust loop.

mod oclgrind;

use inflight_kernels::{Allocation, Clock, Geometry, Launch, Memory, Status, ptx::Module};
use std::cell::Cell;
use std::hint::black_box;
use std::time::{Duration, Instant};

/// A kernel that takes two inputs, an output that starts as zeros, and `n`.
struct Job {
    kernel: &'static str,
    n: usize,
    elements: usize,
    grid: [u32; 2],
    block: [u32; 2],
    plain: fn(&[f32], &mut [f32], usize),
}

const JOBS: [Job; 4] = [
    Job {
        kernel: "saxpy",
        n: 1 << 20,
        elements: 1 << 20,
        grid: [4096, 1],
        block: [256, 1],
        plain: saxpy,
    },
    Job {
        kernel: "product",
        n: 256,
        elements: 256 * 256,
        grid: [16, 16],
        block: [16, 16],
        plain: product,
    },
    Job {
        kernel: "uniform",
        n: 100,
        elements: 100,
        grid: [1, 1],
        block: [1024, 1],
        plain: uniform,
    },
    Job {
        kernel: "empty",
        n: 0,
        elements: 0,
        grid: [1, 1],
        block: [256, 1],
        plain: |_, _, _| {},
    },
];

fn saxpy(x: &[f32], y: &mut [f32], _: usize) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += 2.0 * x);
}

fn product(a: &[f32], c: &mut [f32], n: usize) {
    for (row, left) in c.chunks_mut(n).zip(a.chunks(n)) {
        for (factor, right) in left.iter().zip(a.chunks(n)) {
            row.iter_mut()
                .zip(right)
                .for_each(|(sum, right)| *sum += factor * right);
        }
    }
}

fn uniform(x: &[f32], y: &mut [f32], n: usize) {
    y[0] = (0..1_000_000).map(|i| x[i % n]).sum();
}

struct Buffers<'a>([&'a [Cell<u8>]; 3]);

impl Memory for Buffers<'_> {
    fn resolve(&self, address: u64) -> Option<Allocation<'_>> {
        Some(Allocation::new(
            address >> 32 << 32,
            self.0.get((address >> 32) as usize)?,
        ))
    }
}

fn interpret(module: &Module, job: &Job, input: &[f32], output: &mut [f32]) -> Duration {
    let (mut a, mut b) = (input.to_vec(), input.to_vec());
    let cells =
        |floats| Cell::from_mut(bytemuck::cast_slice_mut::<f32, u8>(floats)).as_slice_of_cells();
    let memory = Buffers([cells(&mut a[..]), cells(&mut b[..]), cells(output)]);
    let kernel = module.kernel(job.kernel).unwrap();
    let ([columns, rows], [width, height]) = (job.grid, job.block);
    let geometry = Geometry {
        grid: [columns, rows, 1],
        block: [width, height, 1],
        shared_bytes: 0,
    };
    let parameters = [0, 1 << 32, 2 << 32, job.n as u64];
    let start = Instant::now();
    let mut launch =
        Launch::new(&kernel, geometry, bytemuck::cast_slice(&parameters), &[]).unwrap();
    assert_eq!(
        launch.run(&memory, Clock::default(), u64::MAX).status,
        Status::Finished
    );
    drop(launch);
    start.elapsed()
}

/// The best of several runs, and the output.
fn best(
    job: &Job,
    runs: usize,
    mut run: impl FnMut(&mut [f32]) -> Duration,
) -> (Duration, Vec<f32>) {
    let once = |_| {
        let mut output = vec![0.0; job.elements];
        (run(&mut output), output)
    };
    (0..runs).map(once).min_by_key(|run| run.0).unwrap()
}

fn main() {
    let peer = oclgrind::Oclgrind::open();
    let module = Module::parse(include_str!("kernels.ptx")).unwrap();
    for job in &JOBS {
        // Small whole numbers, so that every order of summing gives the same.
        let input: Vec<f32> = (0..job.elements).map(|i| (i * 7 % 13) as f32).collect();
        let (floor, expected) = best(job, 10, |output| {
            let start = Instant::now();
            (job.plain)(black_box(&input), black_box(output), black_box(job.n));
            start.elapsed()
        });
        let (ours, output) = best(job, 10, |output| interpret(&module, job, &input, output));
        assert!(output == expected);
        print!("{:8} {ours:>9.2?}", job.kernel);
        if job.elements > 0 {
            print!(
                "; Rust loop {floor:.2?} ({:.0} times as fast)",
                ours.div_duration_f64(floor)
            );
        }
        match &peer {
            _ if !["saxpy", "product"].contains(&job.kernel) => println!(),
            Err(error) => println!("; Oclgrind is not installed ({error})"),
            Ok(peer) => {
                let (theirs, output) =
                    best(job, 1, |output| peer.run(job, &input, output).unwrap());
                assert!(output == expected);
                println!(
                    "; Oclgrind {theirs:.2?} ({:.0} times as slow)",
                    theirs.div_duration_f64(ours)
                );
            }
        }
    }
}
