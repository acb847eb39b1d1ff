//! Runs a job on Oclgrind, with its race detection off.
#![allow(unsafe_code)]

use crate::Job;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::error::Error;
use std::time::{Duration, Instant};

/// Where Debian's package puts it.
const LIBRARY: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";

pub struct Oclgrind {
    context: Context,
    program: Program,
}

impl Oclgrind {
    /// To be called before any thread starts.
    pub fn open() -> Result<Self, Box<dyn Error>> {
        std::fs::metadata(LIBRARY)?;
        // SAFETY: no other thread exists.
        unsafe { std::env::set_var("OPENCL_DYLIB_PATH", LIBRARY) };
        let device = Device::new(
            *get_all_devices(CL_DEVICE_TYPE_ALL)?
                .first()
                .ok_or("no device")?,
        );
        assert!(device.name()?.contains("Oclgrind"));
        let context = Context::from_device(&device)?;
        let program =
            Program::create_and_build_from_source(&context, include_str!("kernels.cl"), "")?;
        Ok(Self { context, program })
    }

    pub fn run(&self, job: &Job, input: &[f32], output: &mut [f32]) -> opencl3::Result<Duration> {
        let queue = CommandQueue::create_default(&self.context, 0)?;
        let kernel = Kernel::create(&self.program, job.kernel)?;
        let local = job.block.map(|extent| extent as usize);
        let global = [0, 1].map(|axis| local[axis] * job.grid[axis] as usize);
        // SAFETY: buffers copy slices of their own length, and the kernel takes these arguments.
        unsafe {
            let buffer = |from: &[f32]| {
                Buffer::<f32>::create(
                    &self.context,
                    CL_MEM_COPY_HOST_PTR,
                    from.len(),
                    from.as_ptr().cast_mut().cast(),
                )
            };
            let (a, b, c) = (buffer(input)?, buffer(input)?, buffer(output)?);
            let start = Instant::now();
            ExecuteKernel::new(&kernel)
                .set_arg(&a)
                .set_arg(&b)
                .set_arg(&c)
                .set_arg(&(job.n as i32))
                .set_global_work_sizes(&global)
                .set_local_work_sizes(&local)
                .enqueue_nd_range(&queue)?;
            queue.finish()?;
            let elapsed = start.elapsed();
            queue.enqueue_read_buffer(&c, CL_BLOCKING, 0, output, &[])?;
            Ok(elapsed)
        }
    }
}
