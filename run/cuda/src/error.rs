//! The results that this driver gives.

use crate::entry::Out;
use inflight_simulator::BadAddress;
use std::ffi::{CStr, c_char, c_int};

pub type Result<T = ()> = std::result::Result<T, Error>;

macro_rules! errors {
    ($($variant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        /// A `CUresult` other than success.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Error {
            $($variant = $code,)*
        }

        fn name_and_text(code: c_int) -> Option<[&'static CStr; 2]> {
            match code {
                0 => Some([c"CUDA_SUCCESS", c"no error"]),
                $($code => Some([$name, $text]),)*
                _ => None,
            }
        }
    };
}

errors! {
    InvalidValue = 1, c"CUDA_ERROR_INVALID_VALUE", c"invalid argument";
    OutOfMemory = 2, c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory";
    NotInitialized = 3, c"CUDA_ERROR_NOT_INITIALIZED", c"the driver is not initialised";
    InvalidDevice = 101, c"CUDA_ERROR_INVALID_DEVICE", c"no such device";
    InvalidImage = 200, c"CUDA_ERROR_INVALID_IMAGE", c"the image is not PTX";
    InvalidContext = 201, c"CUDA_ERROR_INVALID_CONTEXT", c"no valid context";
    UnsupportedLimit = 215, c"CUDA_ERROR_UNSUPPORTED_LIMIT", c"the device has no such limit";
    InvalidPtx = 218, c"CUDA_ERROR_INVALID_PTX", c"the PTX is malformed";
    FileNotFound = 301, c"CUDA_ERROR_FILE_NOT_FOUND", c"file not found";
    InvalidHandle = 400, c"CUDA_ERROR_INVALID_HANDLE", c"invalid handle";
    NotFound = 500, c"CUDA_ERROR_NOT_FOUND", c"no symbol has that name";
    NotReady = 600, c"CUDA_ERROR_NOT_READY", c"the work has not finished";
    IllegalAddress = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"a kernel used an illegal address";
    ContextIsDestroyed = 709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED", c"the context is destroyed";
    Assert = 710, c"CUDA_ERROR_ASSERT", c"a kernel's assertion failed";
    AlreadyRegistered = 712, c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", c"the memory is already pinned";
    NotRegistered = 713, c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", c"the memory is not registered";
    StackOverflow = 714, c"CUDA_ERROR_HARDWARE_STACK_ERROR", c"a kernel overflowed its stack";
    MisalignedAddress = 716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"a kernel used a misaligned address";
    InvalidPc = 718, c"CUDA_ERROR_INVALID_PC", c"a kernel jumped to no instruction";
    LaunchFailed = 719, c"CUDA_ERROR_LAUNCH_FAILED", c"a kernel failed";
    NotPermitted = 800, c"CUDA_ERROR_NOT_PERMITTED", c"the call is not permitted here";
    NotSupported = 801, c"CUDA_ERROR_NOT_SUPPORTED", c"Inflight does not simulate this";
    Unknown = 999, c"CUDA_ERROR_UNKNOWN", c"unknown error";
}

impl From<BadAddress> for Error {
    fn from(_: BadAddress) -> Self {
        Self::InvalidValue
    }
}

fn describe(code: c_int, which: usize, out: &Out<*const c_char>) -> Result {
    let found = name_and_text(code).map(|both| both[which].as_ptr());
    out.set(found.unwrap_or_default())?;
    found.map(drop).ok_or(Error::InvalidValue)
}

entries! {
    Always [cuGetErrorName] (_, code: c_int, name: Out<*const c_char>) {
        describe(code, 0, &name)?;
    }
    Always [cuGetErrorString] (_, code: c_int, text: Out<*const c_char>) {
        describe(code, 1, &text)?;
    }
}
