//! The host's own reads and writes of a large buffer, beside a plain copy of as many bytes.

use crate::{Result, median};
use inflight::Device;
use std::{hint::black_box, time::Instant};

const BYTES: usize = 64 << 20;

fn millis(mut copy: impl FnMut() -> inflight::Result<()>) -> Result<f64> {
    let sample = |_| {
        let began = Instant::now();
        copy().map(|()| began.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..7).map(sample).collect::<inflight::Result<_>>()?))
}

pub fn host_buffer(device: &Device) -> Result<()> {
    let (from, mut into) = (vec![1_u8; BYTES], vec![2; BYTES]);
    let buffer = device.host_buffer(BYTES)?;
    let plain = millis(|| {
        black_box(&mut into).copy_from_slice(&from);
        Ok(())
    })?;
    let write = millis(|| buffer.write(&from))?;
    let read = millis(|| buffer.read(&mut into))?;
    println!(
        "  a host buffer of 64 MiB   copy_from_slice {plain:.1} ms   write {write:.1} ms, {:.2}x   read {read:.1} ms, {:.2}x",
        write / plain,
        read / plain
    );
    Ok(())
}
