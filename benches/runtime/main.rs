//! The runtime beside the bare driver and DPC++.
//!
//! `cargo bench --bench runtime -- [costs] [transfers] [sweep] [DEVICE...]` picks parts and devices.

#![allow(unsafe_code)]

mod costs;
mod raw_cuda;
mod raw_opencl;
mod sweep;
mod transfers;

use inflight::backend::Api;

const PARTS: [&str; 3] = ["costs", "transfers", "sweep"];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() -> Result<()> {
    let words = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'));
    let (parts, named): (Vec<_>, Vec<_>) = words.partition(|word| PARTS.contains(&word.as_str()));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let mut ids = named;
    if ids.is_empty() {
        ids.push("sim".into());
        for api in [Api::Cuda, Api::OpenCl] {
            match inflight_real_backends::names(api) {
                Ok(names) => ids.extend((0..names.len()).map(|index| format!("{api}:{index}"))),
                Err(why) => println!("{api}: not measured, since {why}"),
            }
        }
    }
    for id in ids {
        let device = inflight::open(&id)?;
        println!("\n{id}: {}", device.describe().name);
        if wants("costs") {
            costs::compare(&id, &device)?;
        }
        if wants("transfers") {
            transfers::host_buffer(&device)?;
        }
        if wants("sweep") {
            sweep::run(&device)?;
        }
    }
    Ok(())
}
