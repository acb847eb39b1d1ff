//! Modules of PTX, and their kernels as the program holds them.

use crate::{
    context::Context,
    device::{
        CAPABILITY, DEFAULT_SHARED_BYTES, MULTIPROCESSOR_SHARED_BYTES, RESERVED_SHARED_BYTES, WARP,
    },
    error::{Error, Result},
    sys::*,
};
use inflight_intercept::{Address, Handle};
use inflight_kernels::{Kernel, limits};
use rustc_hash::FxHashMap;
use std::{
    ffi::{CStr, CString, c_int},
    sync::Arc,
};

pub struct Module {
    /// Null for a library.
    pub context: Handle<Context>,
    pub ptx: inflight_kernels::ptx::Module,
    /// The addresses of its variables in each context that has used it.
    pub variables: FxHashMap<Handle<Context>, Arc<[u64]>>,
    /// The addresses of its managed variables, by their places among all.
    pub managed: FxHashMap<usize, Address>,
    pub functions: FxHashMap<String, Handle<Function>>,
}

/// A `CUlinkState`: the PTX of its inputs, one after another.
#[derive(Default)]
pub struct Linker(pub String);

#[derive(Clone)]
pub struct Function {
    pub context: Handle<Context>,
    pub module: Handle<Module>,
    pub kernel: Kernel,
    pub name: Arc<str>,
    /// The name again, for the program to read.
    pub c_name: Arc<CStr>,
    /// The compute capability of its PTX, by which CUB chooses its tuning.
    target: u32,
    pub most_dynamic_shared: usize,
    pub carveout: c_int,
}

impl Function {
    pub fn new(
        context: Handle<Context>,
        module: Handle<Module>,
        kernel: Kernel,
        target: u32,
    ) -> Self {
        Self {
            context,
            module,
            name: kernel.name().into(),
            c_name: CString::new(kernel.name()).unwrap_or_default().into(),
            most_dynamic_shared: DEFAULT_SHARED_BYTES.saturating_sub(kernel.shared_bytes()),
            target,
            carveout: -1,
            kernel,
        }
    }

    pub fn attribute(&self, which: u32) -> Result<c_int> {
        Ok(match which {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => self.kernel.max_threads() as c_int,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => self.kernel.shared_bytes() as c_int,
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => self.kernel.local_bytes() as c_int,
            // As many as never limit the occupancy.
            CU_FUNC_ATTRIBUTE_NUM_REGS => 32,
            CU_FUNC_ATTRIBUTE_PTX_VERSION => self.target as c_int,
            CU_FUNC_ATTRIBUTE_BINARY_VERSION => 10 * CAPABILITY[0] + CAPABILITY[1],
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => self.most_dynamic_shared as c_int,
            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => self.carveout,
            CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES
            | CU_FUNC_ATTRIBUTE_CACHE_MODE_CA
            | CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET..CU_FUNC_ATTRIBUTE_MAX => 0,
            _ => return Err(Error::InvalidValue),
        })
    }

    /// How many blocks one multiprocessor holds.
    pub fn occupancy(&self, threads: usize, dynamic_shared: usize) -> usize {
        if threads > self.kernel.max_threads() as usize || dynamic_shared > self.most_dynamic_shared
        {
            return 0;
        }
        let shared = self.kernel.shared_bytes() + dynamic_shared + RESERVED_SHARED_BYTES;
        (limits::MULTIPROCESSOR_THREADS / threads.next_multiple_of(WARP))
            .min(MULTIPROCESSOR_SHARED_BYTES / shared)
            .min(limits::MULTIPROCESSOR_BLOCKS)
    }
}
