//! The interpreter against Intel's CPU OpenCL, on the same SPIR-V. `.ci/steps/spirv.sh` runs this.
#![allow(unsafe_code)]

use super::generator::{self, Case, GROUP, ITEMS, PRELUDE, SLOT};
use crate::device::{Device, address, line};
use inflight_kernels::{Clock, Launch, Status, spirv::Module};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::path::Path;
use std::process::Command;

const OFFSET: usize = 1000;
const SCRATCH: usize = 8 * GROUP;

fn compile(cases: &[Case], options: &[&str]) -> Vec<u8> {
    let tools = std::env::var_os("INFLIGHT_CLANG_FOLDER").expect("the folder of DPC++'s clang");
    let folder = tempfile::tempdir().unwrap();
    let kernel = |(index, case): (usize, &Case)| {
        let Case {
            sub_group_size,
            code,
            ..
        } = case;
        format!(
            "__attribute__((intel_reqd_sub_group_size({sub_group_size}))) kernel void k{index}{code}"
        )
    };
    let kernels: String = cases.iter().enumerate().map(kernel).collect();
    std::fs::write(folder.path().join("a.cl"), PRELUDE.to_owned() + &kernels).unwrap();
    let run = |tool: &str, words: &str, more: &[&str]| {
        let mut command = Command::new(Path::new(&tools).join(tool));
        let status = command
            .args(words.split(' '))
            .args(more)
            .current_dir(&folder)
            .status();
        assert!(status.unwrap().success(), "{tool} failed");
    };
    run(
        "clang",
        "-cc1 -triple spir64 -cl-std=CL2.0 -finclude-default-header -w -emit-llvm-bc a.cl -o a.bc",
        options,
    );
    run(
        "llvm-spirv",
        "a.bc -o a.spv --spirv-ext=+SPV_INTEL_subgroups,+SPV_INTEL_arbitrary_precision_integers,+SPV_KHR_bit_instructions",
        &[],
    );
    std::fs::read(folder.path().join("a.spv")).unwrap()
}

fn interpret(module: &Module, name: &str, case: &Case) -> Result<Vec<u8>, String> {
    let kernel = module.kernel(name).map_err(|error| error.to_string())?;
    let mut device = Device::new(&[&case.input, &[0; ITEMS * SLOT]]);
    let parameters = [address(0), address(1), SCRATCH as u64]
        .map(u64::to_le_bytes)
        .concat();
    let (geometry, variables) = (
        line((ITEMS / GROUP) as u32, GROUP as u32),
        device.allocate(module.variables()),
    );
    let launch = Launch::new(&kernel, geometry, &parameters, &variables).unwrap();
    let mut launch = launch.with_global_offset([OFFSET as u64, 0, 0]);
    match launch.run(&device, Clock::default(), 10_000_000).status {
        Status::Finished => Ok(device.bytes(1)),
        status => Err(format!("{status:?}")),
    }
}

fn on_intel(
    context: &Context,
    program: &Program,
    name: &str,
    case: &Case,
) -> opencl3::Result<Vec<u8>> {
    let (queue, kernel) = (
        CommandQueue::create_default(context, 0)?,
        Kernel::create(program, name)?,
    );
    let mut output = vec![0; ITEMS * SLOT];
    // SAFETY: buffers copy slices of their own length, and each kernel takes these arguments.
    unsafe {
        let buffer = |from: &[u8]| {
            Buffer::<u8>::create(
                context,
                CL_MEM_COPY_HOST_PTR,
                from.len(),
                from.as_ptr().cast_mut().cast(),
            )
        };
        let (input, results) = (buffer(&case.input)?, buffer(&output)?);
        ExecuteKernel::new(&kernel)
            .set_arg(&input)
            .set_arg(&results)
            .set_arg_local_buffer(SCRATCH)
            .set_global_work_offset(OFFSET)
            .set_global_work_size(ITEMS)
            .set_local_work_size(GROUP)
            .enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&results, CL_BLOCKING, 0, &mut output, &[])?;
    }
    Ok(output)
}

/// Whether two results agree: exactly, or for floats as NaNs or within the case's tolerance.
fn agree(case: &Case, ours: &[u8], theirs: &[u8]) -> bool {
    let (size, epsilon, smallest, largest) = match case.result {
        "f32" => (
            4,
            f32::EPSILON.into(),
            f32::MIN_POSITIVE.into(),
            f32::MAX.into(),
        ),
        "f64" => (8, f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
        _ => return ours == theirs,
    };
    let number = |bytes: &[u8]| match bytes.try_into() {
        Ok(single) => f32::from_le_bytes(single).into(),
        Err(_) => f64::from_le_bytes(bytes.try_into().unwrap()),
    };
    ours.chunks(size)
        .zip(theirs.chunks(size))
        .all(|(ours, theirs)| {
            let [a, b] = [ours, theirs].map(number);
            let is_near = |(units, least): (f64, f64)| {
                let binade = f64::from_bits(
                    b.abs().max(least).clamp(smallest, largest).to_bits() >> 52 << 52,
                );
                (a.clamp(-largest, largest) - b.clamp(-largest, largest)).abs()
                    <= units * (epsilon * binade)
            };
            ours == theirs || a.is_nan() && b.is_nan() || case.tolerance.is_some_and(is_near)
        })
}

fn compare(cases: &[Case], options: &[&str]) {
    let spirv = compile(cases, options);
    let devices = get_all_devices(CL_DEVICE_TYPE_CPU).unwrap().into_iter();
    let mut devices = devices.map(opencl3::device::Device::new);
    let intel = devices
        .find(|device| device.vendor().unwrap().contains("Intel"))
        .expect("Intel's CPU OpenCL");
    let context = Context::from_device(&intel).unwrap();
    let program = Program::create_and_build_from_il(&context, &spirv, "-cl-std=CL2.0").unwrap();
    let module = Module::parse(&spirv, |_, _| None).unwrap();
    let difference = |(index, case): (usize, &Case)| {
        let name = format!("k{index}");
        let theirs = on_intel(&context, &program, &name, case).unwrap();
        if theirs.iter().all(|&byte| byte == 0) {
            return Some(format!("{}: gives only zeros", case.name));
        }
        let ours = match interpret(&module, &name, case) {
            Ok(ours) => ours,
            Err(error) => return Some(format!("{}: {error}", case.name)),
        };
        let mut rows = ours
            .chunks(SLOT)
            .zip(theirs.chunks(SLOT))
            .zip(case.input.chunks(3 * SLOT));
        let ((ours, theirs), input) =
            rows.find(|((ours, theirs), _)| !agree(case, ours, theirs))?;
        let first = |slot: &[u8]| u64::from_le_bytes(*slot.first_chunk().unwrap());
        let inputs: Vec<u64> = input.chunks(SLOT).map(first).collect();
        Some(format!(
            "{}: {inputs:x?} gives {:x}, not {:x}",
            case.name,
            first(ours),
            first(theirs)
        ))
    };
    let differences: Vec<String> = cases.iter().enumerate().filter_map(difference).collect();
    assert!(differences.is_empty(), "{differences:#?}");
    println!("{} kernels agree", cases.len());
}

#[test]
#[ignore = "needs DPC++'s clang and Intel's CPU OpenCL"]
fn intel_cpu_agrees_on_expressions() {
    compare(&generator::expressions().collect::<Vec<_>>(), &["-O1"]);
}

#[test]
#[ignore = "needs DPC++'s clang and Intel's CPU OpenCL"]
fn intel_cpu_agrees_on_random_programs() {
    let seeds = std::env::var("INFLIGHT_SPIRV_PROGRAMS").map_or(24, |count| count.parse().unwrap());
    let programs: Vec<_> = (0..seeds).map(generator::program).collect();
    compare(&programs, &["-O2"]);
    compare(&programs[..programs.len() / 4], &["-O0"]);
}
