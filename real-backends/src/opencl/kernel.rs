//! Building kernels, the built-in ones among them.

use super::api::{Called, check, error};
use super::context::{Context, Released};
use crate::common::{Raw, c_text, owned_through_context};
use cl3::device::{CL_DEVICE_SVM_ATOMICS, CL_DEVICE_SVM_FINE_GRAIN_BUFFER};
use cl3::kernel::CL_KERNEL_WORK_GROUP_SIZE;
use cl3::program::{self, CL_PROGRAM_BUILD_LOG};
use inflight_model::backend::{Error, KernelSource, Result};
use opencl3::types::{cl_kernel, cl_program, cl_uint};
use parking_lot::Mutex;
use std::{ffi::CStr, ptr, sync::Arc};

owned_through_context!(Kernel);

/// A kernel object.
pub struct Kernel {
    context: Arc<Context>,
    /// Its arguments are state, so one launch at a time sets them.
    pub(super) raw: Mutex<Raw<cl_kernel>>,
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.context.release(Released::Kernel(*self.raw.get_mut()));
    }
}

impl Kernel {
    pub(super) fn load(context: &Arc<Context>, source: &KernelSource, entry: &str) -> Result<Self> {
        Program::build(context, source, c"")?.kernel(&c_text(entry)?)
    }
}

/// Sets argument `index` of `kernel` to the bytes of `value`.
pub(super) fn set_argument<T: ?Sized>(
    context: &Context,
    kernel: cl_kernel,
    index: usize,
    value: &T,
) -> Result<()> {
    let (size, value) = (size_of_val(value), ptr::from_ref(value).cast());
    let answer = context
        .table
        .clSetKernelArg(kernel, index as cl_uint, size, value);
    check("clSetKernelArg", answer)
}

struct Program<'a> {
    context: &'a Arc<Context>,
    raw: cl_program,
}

impl<'a> Program<'a> {
    fn build(context: &'a Arc<Context>, source: &KernelSource, options: &CStr) -> Result<Self> {
        let takes_spir_v = || {
            let languages = context.device.il_version();
            languages.is_ok_and(|languages| languages.contains("SPIR-V"))
        };
        let raw = match source {
            // The length of an empty source would tell the driver to look for a terminator.
            KernelSource::OpenClC(text) => {
                program::create_program_with_source(context.raw.0, &[&format!("{text}\n")])
                    .called("clCreateProgramWithSource")
            }
            KernelSource::SpirV(module) if takes_spir_v() => {
                program::create_program_with_il(context.raw.0, module)
                    .called("clCreateProgramWithIL")
            }
            _ => Err(source.unsupported()),
        }?;
        let (built, device) = (Self { context, raw }, context.device.id());
        let Err(code) = program::build_program(raw, &[device], options, None, ptr::null_mut())
        else {
            return Ok(built);
        };
        let mut failure = error("clBuildProgram", code);
        if let Error::Driver { answer, .. } = &mut failure
            && let Ok(log) = program::get_program_build_info(raw, device, CL_PROGRAM_BUILD_LOG)
        {
            *answer = format!("{answer}\n{}", String::from(log).trim_end());
        }
        Err(failure)
    }

    fn kernel(&self, entry: &CStr) -> Result<Kernel> {
        let raw = cl3::kernel::create_kernel(self.raw, entry).called("clCreateKernel")?;
        Ok(Kernel {
            context: self.context.clone(),
            raw: Mutex::new(Raw(raw)),
        })
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        self.context.release(Released::Program(Raw(self.raw)));
    }
}

/// The kernels of `mix.cl`.
pub(super) struct BuiltIn {
    pub mix: Kernel,
    /// Absent unless the device promises that a running kernel sees the host's atomic stores.
    pub mix_held: Option<Kernel>,
    /// Always the same, since some drivers compile a kernel again for each size.
    pub group_size: usize,
}

impl BuiltIn {
    pub(super) fn build(context: &Arc<Context>) -> Result<Self> {
        let source = KernelSource::OpenClC(include_str!("mix.cl").into());
        let coherent = CL_DEVICE_SVM_FINE_GRAIN_BUFFER | CL_DEVICE_SVM_ATOMICS;
        let holding = [c"-DHOLDS -cl-std=CL3.0", c"-DHOLDS -cl-std=CL2.0"]
            .into_iter()
            .filter(|_| context.device.svm_mem_capability() & coherent == coherent)
            .find_map(|options| Program::build(context, &source, options).ok());
        let (mix_held, program) = match holding {
            Some(program) => (Some(program.kernel(c"inflight_mix_held")?), program),
            None => (None, Program::build(context, &source, c"")?),
        };
        let mix = program.kernel(c"inflight_mix")?;
        let mut group_size = 64;
        for kernel in mix_held.iter().chain([&mix]) {
            let (raw, device) = (kernel.raw.lock().0, context.device.id());
            let most =
                cl3::kernel::get_kernel_work_group_info(raw, device, CL_KERNEL_WORK_GROUP_SIZE);
            group_size = usize::from(most.called("clGetKernelWorkGroupInfo")?).clamp(1, group_size);
        }
        Ok(Self {
            mix,
            mix_held,
            group_size,
        })
    }
}
