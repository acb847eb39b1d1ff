//! Loading and launching kernels.

use super::api::call;
use super::context::{Context, Released};
use super::handles::Queue;
use crate::common::{Raw, c_text, owned_through_context};
use cudarc::driver::sys::{CUfunction, CUjit_option, CUmodule};
use inflight_model::backend::{Error, Grid, KernelSource, Result};
use std::ffi::{CStr, c_void};
use std::{ptr, sync::Arc};

owned_through_context!(Kernel);

/// A function, and the module that it was loaded in.
pub struct Kernel {
    context: Arc<Context>,
    module: Raw<CUmodule>,
    function: Raw<CUfunction>,
}

impl Kernel {
    pub(super) fn load(context: &Arc<Context>, source: &KernelSource, entry: &str) -> Result<Self> {
        let KernelSource::Ptx(text) = source else {
            return Err(source.unsupported());
        };
        // The driver tells text from a binary image by its first bytes, and trusts an image's sizes.
        let lead = if text.starts_with(|first: char| first.is_ascii_control()) {
            " "
        } else {
            ""
        };
        let text = c_text(&format!(
            "{lead}{}",
            text.trim_start_matches('\u{feff}').trim_end_matches('\0')
        ))?;
        let entry = c_text(entry)?;
        context.enter()?;
        let mut kernel = Self {
            context: context.clone(),
            module: load_module(&text)?,
            function: Raw(ptr::null_mut()),
        };
        // SAFETY: the module is loaded, and the driver writes one handle.
        unsafe {
            call!(cuModuleGetFunction(
                &mut kernel.function.0,
                kernel.module.0,
                entry.as_ptr()
            ))
        }?;
        Ok(kernel)
    }

    /// # Safety
    ///
    /// `arguments` point to the kernel's parameters, and it touches only memory that it may.
    #[inline]
    pub(super) unsafe fn launch(
        &self,
        queue: &Queue,
        grid: Grid,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let Grid {
            groups: [x, y, z],
            group_size: [width, height, depth],
        } = grid;
        let (function, stream, arguments) = (self.function.0, queue.raw.0, arguments.as_mut_ptr());
        // SAFETY: both handles are alive, and the caller vouches for the rest.
        unsafe {
            call!(cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                0,
                stream,
                arguments,
                ptr::null_mut()
            ))
        }
    }
}

fn load_module(text: &CStr) -> Result<Raw<CUmodule>> {
    let (mut module, mut log) = (ptr::null_mut(), [0u8; 4096]);
    let mut options = [
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    ];
    let mut values = [
        log.as_mut_ptr().cast(),
        ptr::without_provenance_mut(log.len() - 1),
    ];
    let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
    // SAFETY: the text is terminated, and the log has the room that the options give it.
    let mut loaded = unsafe {
        call!(cuModuleLoadDataEx(
            &mut module,
            text.as_ptr().cast(),
            2,
            options,
            values
        ))
    };
    if let Err(Error::Driver { answer, .. }) = &mut loaded {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        *answer = format!("{answer}\n{}", log.to_string_lossy())
            .trim_end()
            .into();
    }
    loaded.map(|()| Raw(module))
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: the handle owns the module.
        unsafe { self.context.release(Released::Module(self.module)) };
    }
}
