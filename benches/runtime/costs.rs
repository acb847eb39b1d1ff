//! What a launch with an event costs. Every subject launches one thread of the same kernel.

use crate::{Result, median, raw_cuda::RawCuda, raw_opencl::RawOpenCl};
use inflight::{Arg, Buffer, Device, Kernel, Order, Queue, QueueOptions, Sources, grid};
use std::{process::Command, time::Instant};

pub const OPENCL_C: &str = "kernel void put(global uint *out, uint value) { *out = value; }";
pub const PTX: &str = "
.version 7.0
.target sm_52
.address_size 64
.visible .entry put(.param .u64 out, .param .u32 value) {
    .reg .u64 %out;
    .reg .u32 %value;
    ld.param.u64 %out, [out];
    ld.param.u32 %value, [value];
    cvta.to.global.u64 %out, %out;
    st.global.u32 [%out], %value;
    ret;
}";

const ROUNDS: usize = 41;
const FEW: u32 = 8;
const BURST: u32 = 200;
const STREAM: u32 = 5_000;
const FIGURES: [&str; 4] = ["submit 8", "submit 200", "round trip", "run 5,000"];

type Figures = [f64; FIGURES.len()];

/// An in-order queue and the kernel.
pub trait Subject {
    /// Launches the kernel with an event, waits for that if asked, and releases it.
    fn launch(&self, wait: bool) -> Result<()>;
    fn finish(&self) -> Result<()>;
}

pub struct Typed {
    queue: Queue,
    kernel: Kernel,
    out: Buffer<u32>,
}

impl Typed {
    pub fn new(device: &Device, order: Order, profiling: bool) -> Result<Self> {
        let sources = Sources::new("put").ptx(PTX).opencl_c(OPENCL_C);
        let sources = sources.rust(|data| data.write(0, &[data.value::<u32>(1)]));
        Ok(Self {
            queue: device.queue_with(QueueOptions { order, profiling })?,
            kernel: device.kernel(&sources)?,
            out: device.buffer(1)?,
        })
    }
}

impl Subject for Typed {
    fn launch(&self, wait: bool) -> Result<()> {
        let args = [self.out.writes(), Arg::value(&7u32)];
        // SAFETY: the kernel takes these two arguments and writes one element.
        let event = unsafe { self.queue.launch(&self.kernel, grid(1, 1), &args) }?;
        if wait {
            event.wait()?;
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(self.queue.wait()?)
    }
}

/// Nanoseconds a launch for each of [`FIGURES`]. The first two leave out the final wait.
fn round(subject: &dyn Subject) -> Result<Figures> {
    let time = |count: u32, wait: bool, to_the_end: bool| -> Result<f64> {
        let began = Instant::now();
        (0..count).try_for_each(|_| subject.launch(wait))?;
        let submitted = began.elapsed();
        subject.finish()?;
        let elapsed = if to_the_end {
            began.elapsed()
        } else {
            submitted
        };
        Ok(elapsed.as_nanos() as f64 / f64::from(count))
    };
    let few: Result<_> = (0..BURST / FEW).map(|_| time(FEW, false, false)).collect();
    Ok([
        median(few?),
        time(BURST, false, false)?,
        time(BURST, true, false)?,
        time(STREAM, false, true)?,
    ])
}

fn medians(rounds: &[Figures]) -> Figures {
    std::array::from_fn(|figure| median(rounds.iter().map(|round| round[figure]).collect()))
}

/// The same figures from DPC++ on Intel's CPU OpenCL, if `icpx` is on the path.
fn dpcpp(profiling: bool) -> Result<Figures> {
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/dpcpp-costs");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/runtime/dpcpp.cpp");
    if !Command::new("icpx")
        .args(["-fsycl", "-O2", source, "-o", program])
        .status()?
        .success()
    {
        return Err("icpx failed".into());
    }
    let counts = [u32::from(profiling), ROUNDS as u32, FEW, BURST, STREAM].map(|n| n.to_string());
    let output = Command::new(program).args(counts).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let rounds = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    Ok(medians(&rounds.collect::<serde_json::Result<Vec<_>>>()?))
}

pub fn compare(id: &str, device: &Device) -> Result<()> {
    let name = &device.describe().name;
    for profiling in [false, true] {
        let raws: Vec<(&str, Box<dyn Subject>)> = match id.split_once(':') {
            Some(("cuda", index)) => {
                let raw = |events| RawCuda::new(index.parse()?, profiling, events).map(Box::new);
                vec![("bare driver", raw(0)?), ("reusing events", raw(256)?)]
            }
            Some(("opencl", _)) => {
                vec![("bare driver", Box::new(RawOpenCl::new(name, profiling)?))]
            }
            _ => return Ok(()),
        };
        let typed = Typed::new(device, Order::InOrder, profiling)?;
        let (mut ours, mut bare) = (Vec::new(), vec![Vec::new(); raws.len()]);
        for _ in 0..ROUNDS {
            ours.push(round(&typed)?);
            for ((_, raw), rounds) in raws.iter().zip(&mut bare) {
                rounds.push(round(&**raw)?);
            }
        }
        let ours = medians(&ours);
        let names = raws.iter().map(|(name, _)| *name);
        let mut baselines: Vec<_> = names.zip(bare.iter().map(|bare| medians(bare))).collect();
        if name.starts_with("Intel(R) OpenCL") {
            match dpcpp(profiling) {
                Ok(figures) => baselines.push(("DPC++", figures)),
                Err(why) => println!("  DPC++ is not installed, or did not run: {why}"),
            }
        }
        for (at, figure) in FIGURES.into_iter().enumerate() {
            let mode = if profiling { "profiled" } else { "plain" };
            print!("  {figure:<11} {mode:<8} {:7.0} ns", ours[at]);
            for (baseline, figures) in &baselines {
                print!(
                    "   {baseline} {:7.0} ns, {:.2}x",
                    figures[at],
                    ours[at] / figures[at]
                );
            }
            println!();
        }
    }
    Ok(())
}
