//! SPIR-V modules and their kernels, the built-in one among them.

use super::api::{call, enumerate, text};
use super::context::{Context, Native};
use super::queue::{Appender, Edges};
use crate::common::{Owned, Owner, c_text};
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Error, Grid, KernelSource, Result};
use parking_lot::Mutex;
use std::ptr::{null, null_mut};
use std::{ffi::CStr, sync::Arc};

/// The OpenCL backend's `mix.cl`, compiled by `build-kernel.sh`.
const MIX: &[u8] = include_bytes!("mix.spv");

type Module = Native<ze::_ze_module_handle_t>;

/// A user's kernel. It is destroyed once no submitted command uses it.
pub struct Kernel(pub(super) Arc<Entry>);

impl Kernel {
    pub(super) fn load(context: &Arc<Context>, source: &KernelSource, entry: &str) -> Result<Self> {
        let KernelSource::SpirV(bytes) = source else {
            return Err(source.unsupported());
        };
        let entry = Entry::new(&build(context, bytes)?, &c_text(entry)?)?;
        Ok(Self(entry))
    }
}

impl Owned for Kernel {
    fn owner(&self) -> Owner {
        Owner::of(&self.0.module.context)
    }
}

fn build(context: &Arc<Context>, spir_v: &[u8]) -> Result<Arc<Module>> {
    let description = ze::ze_module_desc_t {
        stype: ze::ZE_STRUCTURE_TYPE_MODULE_DESC,
        pNext: null(),
        format: ze::ZE_MODULE_FORMAT_IL_SPIRV,
        inputSize: spir_v.len(),
        pInputModule: spir_v.as_ptr(),
        pBuildFlags: c"".as_ptr(),
        pConstants: null(),
    };
    let (loader, mut log) = (context.loader(), null_mut());
    // SAFETY: the context and its device are live, and the description outlives the call.
    let mut module = Native::new(context, |into| unsafe {
        call!(
            loader,
            zeModuleCreate(
                context.raw(),
                context.device(),
                &description,
                into,
                &mut log
            )
        )
    });
    let log = (!log.is_null()).then(|| Native::own(context, log));
    if let (Err(Error::Driver { answer, .. }), Some(log)) = (&mut module, log) {
        // SAFETY: the log is live, and `enumerate` passes room for the size that it passes.
        let characters = enumerate(0, |count, into| unsafe {
            let mut size = *count as usize;
            call!(
                loader,
                zeModuleBuildLogGetString(log.raw(), &mut size, into)
            )?;
            *count = size as u32;
            Ok(())
        });
        *answer = format!(
            "{answer}\n{}",
            text(&characters.unwrap_or_default()).trim_end()
        );
    }
    module.map(Arc::new)
}

/// A kernel object, which is destroyed before its module.
pub(super) struct Entry {
    /// Its arguments and group size are state, so one launch at a time sets them.
    kernel: Mutex<Native<ze::_ze_kernel_handle_t>>,
    module: Arc<Module>,
}

impl Entry {
    /// The kernel of `mix.cl`.
    pub(super) fn built_in(context: &Arc<Context>) -> Result<Arc<Self>> {
        Self::new(&build(context, MIX)?, c"inflight_mix")
    }

    fn new(module: &Arc<Module>, name: &CStr) -> Result<Arc<Self>> {
        let description = ze::ze_kernel_desc_t {
            stype: ze::ZE_STRUCTURE_TYPE_KERNEL_DESC,
            pKernelName: name.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the module is live, and the description outlives the call.
        let kernel = Native::new(&module.context, |into| unsafe {
            call!(
                module.loader(),
                zeKernelCreate(module.raw(), &description, into)
            )
        })?;
        Ok(Arc::new(Self {
            kernel: Mutex::new(kernel),
            module: Arc::clone(module),
        }))
    }

    /// Appends a launch. The list takes a copy of the arguments.
    ///
    /// # Safety
    ///
    /// The arguments fit the kernel, and the queue keeps the kernel and the memory they point to.
    pub(super) unsafe fn launch<'a>(
        &self,
        to: &Appender,
        grid: Grid,
        arguments: impl IntoIterator<Item = &'a [u8]>,
        edges: &mut Edges,
    ) -> Result<()> {
        let (loader, locked) = (to.loader, self.kernel.lock());
        let (kernel, [x, y, z]) = (locked.raw(), grid.group_size);
        let groups = ze::ze_group_count_t {
            groupCountX: grid.groups[0],
            groupCountY: grid.groups[1],
            groupCountZ: grid.groups[2],
        };
        let (signal, count, waits) = edges.arguments();
        // SAFETY: no other thread has the kernel or the list, and the caller vouches for the rest.
        unsafe {
            for (index, bytes) in (0..).zip(arguments) {
                call!(
                    loader,
                    zeKernelSetArgumentValue(kernel, index, bytes.len(), bytes.as_ptr().cast())
                )?;
            }
            call!(loader, zeKernelSetGroupSize(kernel, x, y, z))?;
            call!(
                loader,
                zeCommandListAppendLaunchKernel(to.list, kernel, &groups, signal, count, waits)
            )
        }
    }
}
