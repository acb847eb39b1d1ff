//! Kernels: launching them, and asking about them.

use crate::{
    driver::*,
    entry::{Out, put},
    registry::kernel,
    sys,
};

use std::{cell::RefCell, ffi::c_int, mem::ManuallyDrop};

/// What stands between `<<<` and `>>>`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Pointer,
}

/// A `cudaLaunchConfig_t`.
#[repr(C)]
struct Extended(Configuration, Pointer, u32);

/// A `cudaFuncAttributes`, up to its reserved fields.
#[repr(C)]
struct Attributes([usize; 3], [c_int; 13]);

thread_local! {
    /// A launch's arguments may launch too. It has no destructor, since programs launch from theirs.
    static PUSHED: ManuallyDrop<RefCell<Vec<Configuration>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn launch(
    function: Pointer,
    parameters: Pointer,
    Extended(given, attributes, attribute_count): &Extended,
) -> Result {
    let config = LaunchConfig {
        grid: given.grid,
        block: given.block,
        shared_bytes: given.shared_bytes.try_into().map_err(|_| INVALID_VALUE)?,
        stream: given.stream,
        attributes: *attributes,
        attribute_count: *attribute_count,
    };
    cuLaunchKernelEx(&config, kernel(function)?, parameters, 0).result()
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Pointer,
) -> u32 {
    PUSHED.with(|pushed| {
        pushed.borrow_mut().push(Configuration {
            grid,
            block,
            shared_bytes,
            stream,
        })
    });
    0
}

entries! {
    Nothing [__cudaPopCallConfiguration] (grid: Out<Dim3>, block: Out<Dim3>, shared_bytes: Out<usize>, stream: Out<Pointer>) {
        let popped = PUSHED.with(|pushed| pushed.borrow_mut().pop()).ok_or(error(sys::cudaErrorMissingConfiguration))?;
        put(grid, popped.grid).and(put(block, popped.block))?;
        put(shared_bytes, popped.shared_bytes).and(put(stream, popped.stream))?;
    }
    // Generated code keeps this for good and only launches it, so the host function will do.
    Nothing [__cudaGetKernel] (out: Out<Pointer>, function: Pointer) {
        put(out, function)?;
    }
    Context [cudaGetKernel, cudaGetFuncBySymbol] (out: Out<Pointer>, function: Pointer) {
        put(out, kernel(function)?)?;
    }
    Context [cudaLaunchKernel, cudaLaunchKernel_ptsz, __cudaLaunchKernel, __cudaLaunchKernel_ptsz]
    (function: Pointer, grid: Dim3, block: Dim3, parameters: Pointer, shared_bytes: usize, stream: Pointer) {
        launch(function, parameters, &Extended(Configuration { grid, block, shared_bytes, stream }, 0, 0))?;
    }
    Context [cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel_ptsz]
    (function: Pointer, grid: Dim3, block: Dim3, parameters: Pointer, shared_bytes: usize, stream: Pointer) {
        static COOPERATIVE: LaunchAttribute = LaunchAttribute(sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1; 8]);
        let attributes = (&raw const COOPERATIVE).expose_provenance();
        launch(function, parameters, &Extended(Configuration { grid, block, shared_bytes, stream }, attributes, 1))?;
    }
    Context [cudaLaunchKernelExC, cudaLaunchKernelExC_ptsz] (config: Option<&Extended>, function: Pointer, parameters: Pointer) {
        launch(function, parameters, config.ok_or(INVALID_VALUE)?)?;
    }
    Context [cudaFuncGetAttributes] (out: Out<Attributes>, function: Pointer) {
        let kernel = kernel(function)?;
        let attribute = |which| get(|it| cuFuncGetAttribute(it, which, kernel));
        let mut attributes = Attributes([0; 3], [0; 13]);
        for (field, which) in attributes.0.iter_mut().zip(sys::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES..) {
            *field = attribute(which)? as usize;
        }
        // The further fields are in the driver's order, up to those about clusters, which are zero.
        let further = sys::CU_FUNC_ATTRIBUTE_NUM_REGS..=sys::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        for (field, which) in attributes.1.iter_mut().zip([sys::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK].into_iter().chain(further)) {
            *field = attribute(which)?;
        }
        put(out, attributes)?;
    }
}

forward! {
    Context [cudaFuncSetAttribute, cudaKernelSetAttributeForDevice] (f: Pointer, which: u32, value: c_int)
        => cuFuncSetAttribute(f: Pointer = kernel(f)?, which: u32, value: c_int);
    Context [cudaFuncSetCacheConfig, cudaFuncSetSharedMemConfig] (f: Pointer, config: u32)
        => cuFuncSetCacheConfig(f: Pointer = kernel(f)?, config: u32);
    Context [cudaFuncGetName] (name: Pointer, f: Pointer) => cuFuncGetName(name: Pointer, f: Pointer = kernel(f)?);
    Context [cudaFuncGetParamInfo] (f: Pointer, index: usize, offset: Pointer, size: Pointer)
        => cuFuncGetParamInfo(f: Pointer = kernel(f)?, index: usize, offset: Pointer, size: Pointer);
    Context [cudaOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags]
        (blocks: Pointer, f: Pointer, threads: c_int, shared: usize)
        => cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Pointer, f: Pointer = kernel(f)?, threads: c_int, shared: usize);
    Context [cudaOccupancyAvailableDynamicSMemPerBlock] (bytes: Pointer, f: Pointer, blocks: c_int, threads: c_int)
        => cuOccupancyAvailableDynamicSMemPerBlock(bytes: Pointer, f: Pointer = kernel(f)?, blocks: c_int, threads: c_int);
}
