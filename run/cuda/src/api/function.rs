//! Kernels as the program holds them: their attributes and their occupancy.

use crate::{
    device::{Device, MULTIPROCESSOR_SHARED_BYTES, RESERVED_SHARED_BYTES, WARP},
    entry::Cx,
    error::{Error, Result, require},
    module::{Function, Module},
    state::state,
    sys::*,
};
use inflight_intercept::{Handle, Out};
use inflight_kernels::limits;
use std::ffi::{c_char, c_int, c_uint};

fn function(handle: Handle<Function>) -> Result<Function> {
    Ok(state().functions.get(handle)?.clone())
}

fn set_attribute(cx: &Cx<'_>, handle: Handle<Function>, which: u32, value: c_int) -> Result {
    let mut state = state();
    let function = state.functions.get(handle)?;
    match which {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
            require(
                value >= 0
                    && value as usize + function.kernel.shared_bytes() <= limits::SHARED_BYTES,
            )?;
            function.most_dynamic_shared = value as usize;
        }
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => function.carveout = value,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH..CU_FUNC_ATTRIBUTE_MAX => {
            return Err(cx.refuse("thread block clusters"));
        }
        _ => return Err(Error::InvalidValue),
    }
    Ok(())
}

type SharedBytesOf = Option<unsafe extern "C" fn(c_int) -> usize>;

// The `WithFlags` forms take one more argument, which is about caching.
entries! {
    Healthy [cuFuncGetAttribute, cuKernelGetAttribute]
    (_, value: Out<c_int>, which: u32, handle: Handle<Function>) {
        value.set(function(handle)?.attribute(which)?)?;
    }
    Healthy [cuFuncSetAttribute] (cx, handle: Handle<Function>, which: u32, value: c_int) {
        set_attribute(cx, handle, which, value)?;
    }
    Healthy [cuKernelSetAttribute]
    (cx, which: u32, value: c_int, handle: Handle<Function>, device: Device) {
        device.check()?;
        set_attribute(cx, handle, which, value)?;
    }
    // The second argument of the last three is a preference, which a device may ignore.
    Healthy [cuFuncLoad, cuFuncSetCacheConfig, cuKernelSetCacheConfig, cuFuncSetSharedMemConfig] (_, handle: Handle<Function>) {
        function(handle)?;
    }
    Healthy [cuFuncIsLoaded] (_, is_loaded: Out<c_uint>, handle: Handle<Function>) {
        function(handle)?;
        is_loaded.set(1)?;
    }
    Healthy [cuFuncGetModule, cuKernelGetLibrary] (_, module: Out<Handle<Module>>, handle: Handle<Function>) {
        module.set(function(handle)?.module)?;
    }
    Healthy [cuFuncGetName, cuKernelGetName] (_, name: Out<*const c_char>, handle: Handle<Function>) {
        name.set(function(handle)?.c_name.as_ptr())?;
    }
    Healthy [cuKernelGetFunction] (_, out: Out<Handle<Function>>, handle: Handle<Function>) {
        function(handle)?;
        out.set(handle)?;
    }
    Healthy [cuFuncGetParamInfo, cuKernelGetParamInfo]
    (_, handle: Handle<Function>, index: usize, offset: Out<usize>, size: Out<usize>) {
        let parameter = *function(handle)?.kernel.parameters().get(index).ok_or(Error::InvalidValue)?;
        offset.set(parameter.offset)?;
        size.set_if_wanted(parameter.size);
    }
    Healthy [cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags]
    (_, blocks: Out<c_int>, handle: Handle<Function>, threads: c_int, dynamic_shared: usize) {
        require(threads > 0)?;
        blocks.set(function(handle)?.occupancy(threads as usize, dynamic_shared) as c_int)?;
    }
    Healthy [cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSizeWithFlags]
    (_, grid: Out<c_int>, block: Out<c_int>, handle: Handle<Function>, shared_of: SharedBytesOf, shared: usize, limit: c_int) {
        require(limit >= 0)?;
        let function = function(handle)?;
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
    (_, bytes: Out<usize>, handle: Handle<Function>, blocks: c_int, threads: c_int) {
        require(blocks > 0 && threads > 0)?;
        let function = function(handle)?;
        let taken = function.kernel.shared_bytes() + RESERVED_SHARED_BYTES;
        let left = (MULTIPROCESSOR_SHARED_BYTES / blocks as usize).saturating_sub(taken);
        bytes.set(left.min(function.most_dynamic_shared))?;
    }
}
