//! The interpreter, recording accesses, beside Oclgrind and a plain Rust loop.

mod oclgrind;

use inflight_kernels::{Allocation, Clock, Geometry, Launch, Memory, Status, ptx::Module};
use std::cell::Cell;
use std::hint::black_box;
use std::time::Duration;

/// A kernel that takes two inputs, an output that starts as zeros, and `n`.
struct Job {
    kernel: &'static str,
    n: usize,
    elements: usize,
    grid: [u32; 2],
    block: [u32; 2],
    plain: fn(&[f32], &mut [f32], usize),
}

const MILLION: usize = 1 << 20;

/// A job with a thread for each of `n` elements.
const fn linear(kernel: &'static str, n: usize, plain: fn(&[f32], &mut [f32], usize)) -> Job {
    Job {
        kernel,
        n,
        elements: n,
        grid: [n as u32 / 256, 1],
        block: [256, 1],
        plain,
    }
}

/// A job with a thread for each element of a square of side `n`.
const fn square(kernel: &'static str, n: usize, plain: fn(&[f32], &mut [f32], usize)) -> Job {
    Job {
        kernel,
        n,
        elements: n * n,
        grid: [n as u32 / 16; 2],
        block: [16, 16],
        plain,
    }
}

const JOBS: [Job; 12] = [
    linear("saxpy", MILLION, saxpy),
    square("product", 256, product),
    Job {
        grid: [1, 1],
        block: [1024, 1],
        ..linear("uniform", 100, uniform)
    },
    linear("tree_sum", MILLION, sums::<256>),
    linear("warp_sum", MILLION, sums::<32>),
    square("stencil", 1024, stencil),
    linear("histogram", MILLION, |x, y, _| {
        x.iter().for_each(|&x| y[x as usize] += 1.0)
    }),
    linear("gather", MILLION, gather),
    linear("collatz", 1 << 15, collatz),
    square("transpose", 1024, |x, y, n| {
        (0..).zip(y).for_each(|(i, y)| *y = x[i % n * n + i / n])
    }),
    Job {
        elements: MILLION,
        ..linear("row_sums", 1024, sums::<1024>)
    },
    linear("vectors", MILLION, vectors),
];

fn sums<const GROUP: usize>(x: &[f32], y: &mut [f32], _: usize) {
    y.iter_mut()
        .zip(x.chunks(GROUP))
        .for_each(|(y, group)| *y = group.iter().sum());
}

fn stencil(x: &[f32], y: &mut [f32], n: usize) {
    for row in 1..n - 1 {
        for i in row * n + 1..(row + 1) * n - 1 {
            y[i] = x[i - 1] + x[i + 1] + x[i - n] + x[i + n] - 4.0 * x[i];
        }
    }
}

fn gather(x: &[f32], y: &mut [f32], n: usize) {
    (0u32..)
        .zip(y)
        .for_each(|(i, y)| *y = x[(i.wrapping_mul(2_654_435_761) % n as u32) as usize]);
}

fn vectors(x: &[f32], y: &mut [f32], _: usize) {
    for (y, &[a, b, c, d]) in y.as_chunks_mut().0.iter_mut().zip(x.as_chunks().0) {
        *y = [(a * a).sqrt(), b.max(c), c / 2.0, (d as i32 % 3) as f32];
    }
}

fn collatz(_: &[f32], y: &mut [f32], _: usize) {
    let next = |&value: &u32| {
        (value > 1).then(|| {
            if value % 2 == 1 {
                3 * value + 1
            } else {
                value / 2
            }
        })
    };
    (1..)
        .zip(y)
        .for_each(|(start, y)| *y = (std::iter::successors(Some(start), next).count() - 1) as f32);
}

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

/// The processor time that this thread has used, which other programs disturb less than real time.
#[allow(unsafe_code)]
fn thread_time() -> Duration {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is valid for writes.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    assert_eq!(status, 0);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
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
    let start = thread_time();
    let mut launch =
        Launch::new(&kernel, geometry, bytemuck::cast_slice(&parameters), &[]).unwrap();
    assert_eq!(
        launch.run(&memory, Clock::default(), u64::MAX).status,
        Status::Finished
    );
    drop(launch);
    thread_time() - start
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
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    for job in JOBS
        .iter()
        .filter(|job| wanted.is_empty() || wanted.iter().any(|name| name == job.kernel))
    {
        // Small whole numbers, so that every order of summing gives the same.
        let input: Vec<f32> = (0..job.elements).map(|i| (i * 7 % 13) as f32).collect();
        let (floor, expected) = best(job, 10, |output| {
            let start = thread_time();
            (job.plain)(black_box(&input), black_box(output), black_box(job.n));
            thread_time() - start
        });
        let (ours, output) = best(job, 10, |output| interpret(&module, job, &input, output));
        assert!(output == expected);
        print!("{:9} {ours:>9.2?}", job.kernel);
        print!(
            "; Rust loop {floor:.2?} ({:.1} times as fast)",
            ours.div_duration_f64(floor)
        );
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
