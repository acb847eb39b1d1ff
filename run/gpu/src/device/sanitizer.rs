//! NVIDIA's Sanitizer API, version 13.5. Its structs differ between versions, so the launcher names
//! no other.

use super::{Result, functions};
use crate::trace::{Handle, RawStream};
use std::ffi::{CStr, c_char, c_void};

/// A domain, and a callback within it.
pub type Topic = (u32, u32);

/// Each function of the driver has a callback in this domain.
pub const DRIVER_API: u32 = 1;
pub const CONTEXT_CREATED: Topic = (3, 3);
pub const CONTEXT_ENDING: Topic = (3, 4);
pub const MODULE_LOADED: Topic = (3, 9);
pub const MODULE_UNLOADING: Topic = (3, 10);
pub const LAUNCH_BEGINS: Topic = (5, 1);
pub const NODE_BEGINS: Topic = (10, 4);
pub const ERROR_LOGGED: Topic = (13, 1);

/// The instructions that access global memory, each with its callback in `patches.cu`.
const PATCHES: [(u32, &CStr); 6] = [
    (3, c"inflight_access"),
    (14, c"inflight_async_copy"),
    (30, c"inflight_bulk_load"),
    (35, c"inflight_bulk_store"),
    (37, c"inflight_bulk_reduce"),
    (43, c"inflight_tensor_load"),
];

/// The driver wants a fat binary aligned.
#[repr(C, align(16))]
pub struct FatBinary<Bytes: ?Sized>(pub Bytes);

static CALLBACKS: &FatBinary<[u8]> = &FatBinary(*include_bytes!("../../device/patches.fatbin"));

pub type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

functions! {
    [] subscribe = "sanitizerSubscribe"(subscriber: &mut Handle, callback: Callback, data: usize);
    [] enable_domain = "sanitizerEnableDomain"(enable: u32, subscriber: Handle, domain: u32);
    [] enable = "sanitizerEnableCallback"(enable: u32, subscriber: Handle, domain: u32, id: u32);
    [] patch_module = "sanitizerPatchModule"(module: Handle);
    [] unpatch = "sanitizerUnpatchModule"(module: Handle);
    /// # Safety
    /// `data` must be what `table.cuh` describes, for a table that outlives the launch.
    [unsafe] set_data = "sanitizerSetLaunchCallbackData"(launch: Handle, function: Handle, stream: Handle, data: u64);
    /// # Safety
    /// `image` must be a whole fat binary.
    [unsafe] add_patches = "sanitizerAddPatches"(image: *const u8, context: Handle);
    /// # Safety
    /// `callback` must end in a zero, and name a function of the instruction's type.
    [unsafe] choose_patch = "sanitizerPatchInstructions"(instruction: u32, module: Handle, callback: *const c_char);
}

pub fn load_callbacks(context: Handle) -> Result {
    // SAFETY: nvcc made it.
    unsafe { add_patches(CALLBACKS.0.as_ptr(), context) }
}

pub fn patch(module: Handle) -> Result {
    for (instruction, callback) in PATCHES {
        // SAFETY: `patches.cu` defines each with the type that `sanitizer_patching.h` gives.
        unsafe { choose_patch(instruction, module, callback.as_ptr())? };
    }
    patch_module(module)
}

/// `Sanitizer_CallbackData`.
#[repr(C)]
pub struct CallData {
    /// 0 at the entry, and 1 at the exit.
    pub site: u32,
    pub name: *const c_char,
    pub arguments: *const c_void,
    pub result: *const i32,
    symbol: *const c_char,
    pub context: Handle,
}

/// `Sanitizer_ResourceModuleData`.
#[repr(C)]
pub struct ModuleData {
    pub context: Handle,
    pub module: Handle,
    pub size: usize,
    pub cubin: *const u8,
}

/// The start of `Sanitizer_LaunchData`.
#[repr(C)]
pub struct LaunchData {
    context: Handle,
    raw_stream: RawStream,
    pub stream: Handle,
    module: Handle,
    pub function: Handle,
    name: *const c_char,
    geometry: [u32; 9],
    pub grid_id: u64,
    pub launch: Handle,
}

/// The start of `Sanitizer_GraphNodeLaunchData`.
#[repr(C)]
pub struct NodeData {
    graph: Handle,
    launch_id: u32,
    pub node: Handle,
    pub kind: u32,
    /// Only of a kernel node.
    pub launch: LaunchData,
}
