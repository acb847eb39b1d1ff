//! The interpreter against `data/recorded.txt`, which holds what an H100 computed.

use super::cases::{self, Case, ROWS};
use crate::device::{Device, line, words};
use crate::tables::float_format;
use inflight_kernels::{Geometry, Status, ptx::Module};
use std::collections::HashMap;

/// The results of an approximate case that are recorded.
const SAMPLES: usize = 16;
const SHARED_BYTES: usize = 1024;

fn interpret(case: &Case) -> Vec<u64> {
    let module = Module::parse(&case.ptx).unwrap_or_else(|error| panic!("{}: {error}", case.name));
    let mut device = Device::new(&[&case.input, &[0; 8 * ROWS]]);
    let geometry = Geometry {
        shared_bytes: SHARED_BYTES,
        ..line(8, 256)
    };
    let progress = device.run(&module, &case.kernel, geometry);
    assert_eq!(progress.status, Status::Finished, "{}", case.name);
    words(&device.bytes(1))
}

/// PTX does not say which NaN an operation gives.
fn with_one_nan(case: &Case, results: Vec<u64>) -> Vec<u64> {
    let Some((exponent, fraction)) = float_format(&case.result) else {
        return results;
    };
    let magnitude = (1 << (exponent + fraction)) - 1;
    let one = |bits: u64| match bits & magnitude > magnitude >> fraction << fraction {
        true => magnitude,
        false => bits,
    };
    let both = |bits: u64| one(bits & 0xffff) | one(bits >> 16) << 16;
    results
        .into_iter()
        .map(|bits| {
            if case.result.ends_with("x2") {
                both(bits)
            } else {
                one(bits)
            }
        })
        .collect()
}

/// A hash of exact results, or the first approximate ones.
fn summary(case: &Case, results: &[u64]) -> Vec<u64> {
    let mix =
        |hash: u64, &bits: &u64| (hash.rotate_left(29) ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    match case.tolerance {
        Some(_) => results[..SAMPLES].to_vec(),
        None => vec![results.iter().fold(1, mix)],
    }
}

fn agree(case: &Case, ours: u64, theirs: u64) -> bool {
    let [a, b] = [ours, theirs].map(|bits| f32::from_bits(bits as u32));
    ours == theirs
        || case
            .tolerance
            .is_some_and(|(error, least)| (a - b).abs() <= error * a.abs().max(least))
}

fn check(cases: impl Iterator<Item = Case>) {
    let lines = include_str!("data/recorded.txt").lines();
    let recorded: HashMap<_, _> = lines.filter_map(|line| line.split_once(" = ")).collect();
    let differs = |case: &Case| {
        let theirs = recorded[&*case.name]
            .split(' ')
            .map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let ours = summary(case, &with_one_nan(case, interpret(case)));
        !ours
            .into_iter()
            .zip(theirs)
            .all(|(ours, theirs)| agree(case, ours, theirs))
    };
    let differing: Vec<String> = cases.filter(differs).map(|case| case.name).collect();
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn instructions_give_what_an_h100_gave() {
    check(cases::instructions());
}

#[test]
fn programs_give_what_an_h100_gave() {
    check(cases::programs().into_iter());
}

/// Compares every result with the GPU's, and writes `recorded.txt` in the working directory.
#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 9.0"]
fn record() {
    let context = cudarc::driver::CudaContext::new(0).unwrap();
    context.bind_to_thread().unwrap();
    let (mut recorded, mut differences) = (String::new(), String::new());
    for case in cases::programs().into_iter().chain(cases::instructions()) {
        let theirs = with_one_nan(&case, on_gpu(&case).expect(&case.name));
        let ours = with_one_nan(&case, interpret(&case));
        let hex: Vec<String> = summary(&case, &theirs)
            .iter()
            .map(|bits| format!("{bits:x}"))
            .collect();
        recorded += &format!("{} = {}\n", case.name, hex.join(" "));
        let inputs = words(&case.input);
        for row in (0..ROWS)
            .filter(|&row| !agree(&case, ours[row], theirs[row]))
            .take(24)
        {
            let (name, inputs) = (&case.name, inputs.get(4 * row..4 * row + 4));
            differences += &format!(
                "{name}: {inputs:x?} gives {:x}, not {:x}\n",
                ours[row], theirs[row]
            );
        }
    }
    std::fs::write("recorded.txt", recorded).unwrap();
    assert!(differences.is_empty(), "{differences}");
}

#[allow(unsafe_code)]
fn on_gpu(case: &Case) -> Result<Vec<u64>, cudarc::driver::DriverError> {
    use cudarc::driver::result as cuda;
    let [ptx, name] =
        [&case.ptx, &case.kernel].map(|text| std::ffi::CString::new(&**text).unwrap());
    let mut results = vec![0; ROWS];
    // SAFETY: a context is current, and each kernel takes these two buffers and stays within them.
    unsafe {
        let module = cuda::module::load_data(ptx.as_ptr().cast())?;
        let kernel = cuda::module::get_function(module, name)?;
        let mut buffers = [
            cuda::malloc_sync(case.input.len())?,
            cuda::malloc_sync(8 * ROWS)?,
        ];
        cuda::memcpy_htod_sync(buffers[0], &case.input)?;
        cuda::memcpy_htod_sync(buffers[1], &results)?;
        let mut parameters = buffers
            .each_mut()
            .map(|buffer| std::ptr::from_mut(buffer).cast());
        let stream = cuda::stream::null();
        cuda::launch_kernel(
            kernel,
            (8, 1, 1),
            (256, 1, 1),
            SHARED_BYTES as u32,
            stream,
            &mut parameters,
        )?;
        cuda::memcpy_dtoh_sync(&mut results, buffers[1])?;
        buffers
            .into_iter()
            .try_for_each(|buffer| cuda::free_sync(buffer))?;
        cuda::module::unload(module)?;
    }
    Ok(results)
}
