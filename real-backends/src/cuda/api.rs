//! The driver's entry points, and its results as the model's errors.

use crate::Absent;
use cudarc::driver::sys::{self, CUresult};
use inflight_model::backend::{Error, Result};

/// Lists the entry points once, so that [`load`] checks all that [`call!`] can reach.
macro_rules! entry_points {
    ($($name:ident)*) => {
        pub(super) mod entry {
            pub(in crate::cuda) use cudarc::driver::sys::{$($name),*};
        }
        const ENTRY_POINTS: &[&str] = &[$(stringify!($name)),*];
    };
}

entry_points! {
    cuInit cuDriverGetVersion cuDeviceGetCount cuDeviceGet cuDeviceGetName
    cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxSynchronize
    cuCtxGetCurrent cuCtxSetCurrent
    cuModuleLoadDataEx cuModuleGetFunction cuModuleUnload cuLaunchKernel cuLaunchHostFunc
    cuMemAlloc_v2 cuMemFree_v2 cuMemHostAlloc cuMemFreeHost cuMemHostGetDevicePointer_v2
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2
    cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async
    cuStreamCreate cuStreamDestroy_v2 cuStreamQuery cuStreamSynchronize cuStreamWaitEvent
    cuStreamWaitValue32_v2
    cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventQuery cuEventSynchronize
    cuEventElapsedTime
}

/// Calls the driver, and names the call in its error. It needs an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::api::check(stringify!($name), $crate::cuda::api::entry::$name($($argument),*))
    };
}
pub(super) use call;

/// Loads and starts the driver. cudarc would panic on a missing library or symbol.
pub(super) fn load() -> Result<(), Absent> {
    // SAFETY: this runs the driver's initialisers, as any program that links it does.
    if !unsafe { sys::is_culib_present() } {
        return Err(Absent::NotInstalled("NVIDIA's driver, libcuda,".into()));
    }
    // SAFETY: the library is present, and the symbols are only looked up.
    let is_missing =
        |name: &&&str| unsafe { sys::culib().get::<*const ()>(name.as_bytes()) }.is_err();
    if let Some(name) = ENTRY_POINTS.iter().find(is_missing) {
        return Err(Absent::NotInstalled(format!(
            "a libcuda that has {name} (CUDA 11.7 or later)"
        )));
    }
    // SAFETY: the call takes no pointer.
    match unsafe { entry::cuInit(0) } {
        CUresult::CUDA_ERROR_NO_DEVICE => Err(Absent::NoDevice),
        answer => Ok(check("cuInit", answer)?),
    }
}

/// The result of `call`.
#[inline]
pub(super) fn check(call: &'static str, answer: CUresult) -> Result<()> {
    match answer {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(error(call, answer)),
    }
}

/// Whether a query found its work done.
#[inline]
pub(super) fn is_done(call: &'static str, answer: CUresult) -> Result<bool> {
    match answer {
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        _ => check(call, answer).map(|()| true),
    }
}

#[cold]
fn error(call: &'static str, code: CUresult) -> Error {
    use CUresult::*;
    let answer = format!("{code:?} ({})", code as u32);
    match code {
        // Each of these leaves the context unusable, and any later call may report it.
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED => Error::Failed(answer),
        // Other programs share the memory, so running out is no fault of the driver.
        CUDA_ERROR_OUT_OF_MEMORY => Error::out_of_memory(call, &answer),
        _ => Error::Driver { call, answer },
    }
}
