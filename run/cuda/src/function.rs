//! Kernels as the program holds them: their attributes and their occupancy.

use crate::{
    device::{
        CAPABILITY, DEFAULT_SHARED_BYTES, Device, MULTIPROCESSOR_SHARED_BYTES,
        RESERVED_SHARED_BYTES, WARP,
    },
    entry::{Cx, Out, require},
    error::{Error, Result},
    state::{Handle, state},
};
use inflight_kernels::{Kernel, limits};
use std::{
    ffi::{c_int, c_uint},
    sync::Arc,
};

/// `CUfunction_attribute`s that a program may set.
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const CARVEOUT: c_int = 9;

#[derive(Clone)]
pub struct Function {
    pub context: Handle,
    module: Handle,
    pub kernel: Kernel,
    pub name: Arc<str>,
    pub variables: Arc<[u64]>,
    pub most_dynamic_shared: usize,
    carveout: c_int,
}

impl Function {
    pub fn new(context: Handle, module: Handle, kernel: Kernel, variables: Arc<[u64]>) -> Self {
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

    fn attribute(&self, which: c_int) -> Result<c_int> {
        Ok(match which {
            0 => self.kernel.max_threads() as c_int,
            1 => self.kernel.shared_bytes() as c_int,
            3 => self.kernel.local_bytes() as c_int,
            // NUM_REGS: as many as never limit the occupancy.
            4 => 32,
            // PTX_VERSION, BINARY_VERSION
            5 | 6 => 10 * CAPABILITY[0] + CAPABILITY[1],
            MAX_DYNAMIC_SHARED_BYTES => self.most_dynamic_shared as c_int,
            CARVEOUT => self.carveout,
            // Constant bytes, the cache mode, and all about clusters.
            2 | 7 | 10..=15 => 0,
            _ => return Err(Error::InvalidValue),
        })
    }

    /// How many blocks one multiprocessor holds.
    fn occupancy(&self, threads: usize, dynamic_shared: usize) -> usize {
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

fn function(cx: &Cx<'_>, handle: Handle) -> Result<Function> {
    state().functions.get(cx, handle).cloned()
}

fn set_attribute(cx: &Cx<'_>, handle: Handle, which: c_int, value: c_int) -> Result {
    let mut state = state();
    let function = state.functions.get(cx, handle)?;
    match which {
        MAX_DYNAMIC_SHARED_BYTES => {
            require(
                value >= 0
                    && value as usize + function.kernel.shared_bytes() <= limits::SHARED_BYTES,
            )?;
            function.most_dynamic_shared = value as usize;
        }
        CARVEOUT => function.carveout = value,
        11..=15 => return Err(cx.refuse("thread block clusters")),
        _ => return Err(Error::InvalidValue),
    }
    Ok(())
}

type SharedBytesOf = Option<unsafe extern "C" fn(c_int) -> usize>;

// The `WithFlags` forms take one more argument, which is about caching.
entries! {
    Healthy [cuFuncGetAttribute, cuKernelGetAttribute]
    (cx, value: Out<c_int>, which: c_int, handle: Handle) {
        value.set(function(cx, handle)?.attribute(which)?)?;
    }
    Healthy [cuFuncSetAttribute] (cx, handle: Handle, which: c_int, value: c_int) {
        set_attribute(cx, handle, which, value)?;
    }
    Healthy [cuKernelSetAttribute]
    (cx, which: c_int, value: c_int, handle: Handle, device: Device) {
        device.check()?;
        set_attribute(cx, handle, which, value)?;
    }
    // The second argument of the last two is a preference, which a device may ignore.
    Healthy [cuFuncLoad, cuFuncSetCacheConfig, cuFuncSetSharedMemConfig] (cx, handle: Handle) {
        function(cx, handle)?;
    }
    Healthy [cuFuncIsLoaded] (cx, is_loaded: Out<c_uint>, handle: Handle) {
        function(cx, handle)?;
        is_loaded.set(1)?;
    }
    Healthy [cuFuncGetModule] (cx, module: Out<Handle>, handle: Handle) {
        module.set(function(cx, handle)?.module)?;
    }
    Healthy [cuKernelGetFunction] (cx, out: Out<Handle>, handle: Handle) {
        function(cx, handle)?;
        out.set(handle)?;
    }
    Healthy [cuFuncGetParamInfo, cuKernelGetParamInfo]
    (cx, handle: Handle, index: usize, offset: Out<usize>, size: Out<usize>) {
        let parameter = *function(cx, handle)?.kernel.parameters().get(index).ok_or(Error::InvalidValue)?;
        offset.set(parameter.offset)?;
        size.set_if_wanted(parameter.size);
    }
    Healthy [cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags]
    (cx, blocks: Out<c_int>, handle: Handle, threads: c_int, dynamic_shared: usize) {
        require(threads > 0)?;
        blocks.set(function(cx, handle)?.occupancy(threads as usize, dynamic_shared) as c_int)?;
    }
    Healthy [cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSizeWithFlags]
    (cx, grid: Out<c_int>, block: Out<c_int>, handle: Handle, shared_of: SharedBytesOf, shared: usize, limit: c_int) {
        require(limit >= 0)?;
        let function = function(cx, handle)?;
        let most = function.kernel.max_threads() as usize;
        let most = if limit == 0 { most } else { most.min(limit as usize) };
        let sizes = (WARP..most).step_by(WARP).chain([most]).map(|threads| {
            // SAFETY: the program asked for this call.
            let shared = shared_of.map_or(shared, |shared_of| unsafe { shared_of(threads as c_int) });
            (threads, function.occupancy(threads, shared))
        });
        let (threads, blocks) = sizes.max_by_key(|(threads, blocks)| threads * blocks).unwrap_or_default();
        grid.set(blocks as c_int * limits::MULTIPROCESSORS as c_int)?;
        block.set(threads as c_int)?;
    }
    Healthy [cuOccupancyAvailableDynamicSMemPerBlock]
    (cx, bytes: Out<usize>, handle: Handle, blocks: c_int, threads: c_int) {
        require(blocks > 0 && threads > 0)?;
        let function = function(cx, handle)?;
        let taken = function.kernel.shared_bytes() + RESERVED_SHARED_BYTES;
        let left = (MULTIPROCESSOR_SHARED_BYTES / blocks as usize).saturating_sub(taken);
        bytes.set(left.min(function.most_dynamic_shared))?;
    }
}
