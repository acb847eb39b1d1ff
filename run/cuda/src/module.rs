//! Modules of PTX, and their kernels as the program holds them.

use crate::{
    context::Context,
    device::{
        CAPABILITY, DEFAULT_SHARED_BYTES, MULTIPROCESSOR_SHARED_BYTES, RESERVED_SHARED_BYTES, WARP,
    },
    error::{Error, Result},
    sys::*,
};
use inflight_intercept::Handle;
use inflight_kernels::{Kernel, limits};
use rustc_hash::FxHashMap;
use std::{ffi::c_int, sync::Arc};

pub struct Module {
    /// Null for a library.
    pub context: Handle<Context>,
    pub ptx: inflight_kernels::ptx::Module,
    pub variables: Arc<[u64]>,
    pub functions: FxHashMap<String, Handle<Function>>,
}

#[derive(Clone)]
pub struct Function {
    pub context: Handle<Context>,
    pub module: Handle<Module>,
    pub kernel: Kernel,
    pub name: Arc<str>,
    pub variables: Arc<[u64]>,
    pub most_dynamic_shared: usize,
    pub carveout: c_int,
}

impl Function {
    pub fn new(
        context: Handle<Context>,
        module: Handle<Module>,
        kernel: Kernel,
        variables: Arc<[u64]>,
    ) -> Self {
        Self {
            context,
            module,
            name: kernel.name().into(),
            variables,
            most_dynamic_shared: DEFAULT_SHARED_BYTES.saturating_sub(kernel.shared_bytes()),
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
            CU_FUNC_ATTRIBUTE_PTX_VERSION | CU_FUNC_ATTRIBUTE_BINARY_VERSION => {
                10 * CAPABILITY[0] + CAPABILITY[1]
            }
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
