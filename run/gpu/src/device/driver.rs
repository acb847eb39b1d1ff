//! The functions of `libcuda.so.1` that Inflight calls. It needs a driver for CUDA 12.4 or later.
//!
//! They are called from callbacks at the entry and exit of the program's calls, where the driver
//! holds no lock, and from Inflight's own threads. They are never called from other callbacks.

use super::{Result, functions, output};
use crate::{
    program::layout::{AllocationNode, Copy3d, KernelCall, MemoryOperationsNode, Memset},
    trace::{Handle, RawStream},
};
use std::ffi::{c_char, c_void};

pub const NOT_READY: i32 = 600;
pub const NON_BLOCKING: u32 = 1;

functions! {
    [] device_count = "cuDeviceGetCount"(count: &mut i32);
    [] push_context = "cuCtxPushCurrent_v2"(context: Handle);
    [] pop_context = "cuCtxPopCurrent_v2"(context: &mut Handle);
    [] synchronise_context = "cuCtxSynchronize"();
    [] context_flags = "cuCtxGetFlags"(flags: &mut u32);
    [] exchange_capture_mode = "cuThreadExchangeStreamCaptureMode"(mode: &mut u32);
    [] create_stream = "cuStreamCreateWithPriority"(stream: &mut RawStream, flags: u32, priority: i32);
    [] stream_context = "cuStreamGetCtx"(stream: RawStream, context: &mut Handle);
    [] synchronise_stream = "cuStreamSynchronize"(stream: RawStream);
    [] capture_info = "cuStreamGetCaptureInfo_v3"(
        stream: RawStream, status: &mut u32, id: &mut u64, graph: &mut Handle,
        last: &mut *const Handle, edges: &mut usize, count: &mut usize);
    [] create_event = "cuEventCreate"(event: &mut Handle, flags: u32);
    [] record_event = "cuEventRecord"(event: Handle, stream: RawStream);
    [] query_event = "cuEventQuery"(event: Handle);
    [] allocate = "cuMemAlloc_v2"(start: &mut u64, size: u64);
    [] free = "cuMemFree_v2"(start: u64);
    [] allocate_pinned = "cuMemHostAlloc"(start: &mut u64, size: u64, flags: u32);
    [] address_range = "cuMemGetAddressRange_v2"(start: &mut u64, size: &mut u64, address: u64);
    [] fill = "cuMemsetD32Async"(start: u64, value: u32, count: u64, stream: RawStream);
    [] function_of_kernel = "cuKernelGetFunction"(function: &mut Handle, kernel: Handle);
    [] function_module = "cuFuncGetModule"(module: &mut Handle, function: Handle);
    [] function_name = "cuFuncGetName"(name: &mut *const c_char, function: Handle);
    [] parameter = "cuFuncGetParamInfo"(function: Handle, at: usize, offset: &mut usize, size: &mut usize);
    [] node_type = "cuGraphNodeGetType"(node: Handle, kind: &mut u32);
    [] kernel_node = "cuGraphKernelNodeGetParams_v2"(node: Handle, call: &mut KernelCall);
    [] copy_node = "cuGraphMemcpyNodeGetParams"(node: Handle, copy: &mut Copy3d);
    [] memset_node = "cuGraphMemsetNodeGetParams"(node: Handle, memset: &mut Memset);
    [] child_graph = "cuGraphChildGraphNodeGetGraph"(node: Handle, graph: &mut Handle);
    [] awaited_event = "cuGraphEventWaitNodeGetEvent"(node: Handle, event: &mut Handle);
    [] recorded_event = "cuGraphEventRecordNodeGetEvent"(node: Handle, event: &mut Handle);
    [] allocation_node = "cuGraphMemAllocNodeGetParams"(node: Handle, allocation: &mut AllocationNode);
    [] free_node = "cuGraphMemFreeNodeGetParams"(node: Handle, start: &mut u64);
    [] operations_node = "cuGraphBatchMemOpNodeGetParams"(node: Handle, all: &mut MemoryOperationsNode);
    [] upload_graph = "cuGraphUpload"(graph: Handle, stream: RawStream);

    /// # Safety
    /// `from` and `to` must have `size` bytes, until the stream has made the copy.
    [unsafe] copy = "cuMemcpyAsync"(to: u64, from: u64, size: u64, stream: RawStream);
    /// # Safety
    /// `value` must have the attribute's size.
    [unsafe] pointer_attribute = "cuPointerGetAttribute"(value: *mut c_void, attribute: u32, address: u64);
    /// # Safety
    /// `image` must be a whole fat binary.
    [unsafe] load_module = "cuModuleLoadData"(module: &mut Handle, image: *const u8);
    /// # Safety
    /// `name` must end in a zero.
    [unsafe] module_function = "cuModuleGetFunction"(function: &mut Handle, module: Handle, name: *const c_char);
    /// # Safety
    /// `name` must end in a zero.
    [unsafe] module_variable = "cuModuleGetGlobal_v2"(start: &mut u64, size: &mut u64, module: Handle, name: *const c_char);
    /// # Safety
    /// `parameters` must point to one value for each parameter of the kernel.
    [unsafe] launch = "cuLaunchKernel"(
        function: Handle, x: u32, y: u32, z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: RawStream, parameters: *const *const c_void, extra: usize);
    /// # Safety
    /// `function` must be able to take `data` on another thread.
    [unsafe] launch_host_function = "cuLaunchHostFunc"(
        stream: RawStream, function: unsafe extern "C" fn(*const c_void), data: *const c_void);
    /// # Safety
    /// `nodes` must be null, or have room for `count`.
    [unsafe] graph_nodes = "cuGraphGetNodes"(graph: Handle, nodes: *mut Handle, count: &mut usize);
    /// # Safety
    /// The arrays must all be null, or all have room for `count`.
    [unsafe] graph_edges = "cuGraphGetEdges_v2"(
        graph: Handle, from: *mut Handle, to: *mut Handle, kinds: *mut u64, count: &mut usize);
    /// # Safety
    /// Each array must have `rank` elements, and `strides` one fewer.
    [unsafe] encode_tensor_map = "cuTensorMapEncodeTiled"(
        map: &mut TensorMap, element: u32, rank: u32, start: u64, extents: *const u64,
        strides: *const u64, sides: *const u32, steps: *const u32, interleave: u32, swizzle: u32,
        promotion: u32, fill: u32);
}

/// `CUtensorMap`.
#[repr(C, align(128))]
pub struct TensorMap(pub [u8; 128]);

/// Makes a context current, and lets this thread wait and allocate while a stream is captured.
pub struct Scope {
    capture_mode: u32,
}

impl Scope {
    pub fn enter(context: Handle) -> Result<Self> {
        const RELAXED: u32 = 2;
        push_context(context)?;
        let mut scope = Self {
            capture_mode: RELAXED,
        };
        exchange_capture_mode(&mut scope.capture_mode)?;
        Ok(scope)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // These fail only if the driver is shutting down.
        let _ = exchange_capture_mode(&mut self.capture_mode);
        let _ = pop_context(&mut Handle::default());
    }
}

/// A stream that is being captured.
pub struct Capture {
    /// The node that its next one will follow, if that is just one.
    pub last: Option<Handle>,
}

pub fn capture_of(stream: RawStream) -> Option<Capture> {
    let (mut last, mut count) = (std::ptr::null(), 0);
    let graph = &mut Handle::default();
    let status =
        output(|it| capture_info(stream, it, &mut 0, graph, &mut last, &mut 0, &mut count));
    // SAFETY: the driver keeps `count` nodes there until the stream's next call.
    let last = (count == 1 && !last.is_null()).then(|| unsafe { *last });
    (status.ok()? != 0).then_some(Capture { last })
}
