//! Recording and replaying through `cl_khr_command_buffer`.

use super::api::check;
use super::context::Context;
use super::discovery::Found;
use crate::common::Raw;
use inflight_model::backend::{Error, Result};
use opencl3::types::{cl_command_queue, cl_event, cl_int, cl_kernel, cl_mem, cl_uint};
use std::ffi::{CStr, c_void};
use std::{mem::transmute, ptr, sync::Arc};

type Handle = *mut c_void;
/// A list of properties, which is always null here.
type Properties = *const u64;

/// Revision 0.9.5 of the extension, which gave copies and fills a list of properties.
const WITH_PROPERTIES: cl_uint = 9 << 12 | 5;

/// The extension's functions on one platform.
#[derive(Clone, Copy)]
pub(super) struct Functions {
    create:
        unsafe extern "C" fn(cl_uint, *const cl_command_queue, Properties, *mut cl_int) -> Handle,
    finalize: unsafe extern "C" fn(Handle) -> cl_int,
    release: unsafe extern "C" fn(Handle) -> cl_int,
    enqueue: unsafe extern "C" fn(
        cl_uint,
        *const cl_command_queue,
        Handle,
        cl_uint,
        *const cl_event,
        *mut cl_event,
    ) -> cl_int,
    kernel: Raw<Handle>,
    copy: Raw<Handle>,
    fill: Raw<Handle>,
    has_properties: bool,
}

impl Functions {
    /// `None` if the device lacks the extension, or has a revision whose signatures are not known.
    pub(super) fn find(table: &cl3::OpenCl, found: &Found) -> Option<Self> {
        let extensions = found.device.extensions_with_version().ok()?;
        let is_ours =
            |name: &[u8]| CStr::from_bytes_until_nul(name) == Ok(c"cl_khr_command_buffer");
        let version = extensions.iter().find(|it| is_ours(&it.name))?.version;
        let address = |name: &CStr| {
            let address =
                table.clGetExtensionFunctionAddressForPlatform(found.platform.id(), name.as_ptr());
            address.filter(|it| !it.is_null() && version >> 22 <= 1)
        };
        #[expect(
            clippy::missing_transmute_annotations,
            reason = "the fields have the types"
        )]
        // SAFETY: the extension gives these four the same types in every revision.
        unsafe {
            Some(Self {
                create: transmute(address(c"clCreateCommandBufferKHR")?),
                finalize: transmute(address(c"clFinalizeCommandBufferKHR")?),
                release: transmute(address(c"clReleaseCommandBufferKHR")?),
                enqueue: transmute(address(c"clEnqueueCommandBufferKHR")?),
                kernel: Raw(address(c"clCommandNDRangeKernelKHR")?),
                copy: Raw(address(c"clCommandCopyBufferKHR")?),
                fill: Raw(address(c"clCommandFillBufferKHR")?),
                has_properties: version >= WITH_PROPERTIES,
            })
        }
    }
}

/// A command buffer, which keeps the objects that its commands use.
pub(super) struct Graph {
    functions: Functions,
    raw: Raw<Handle>,
    queue: Raw<cl_command_queue>,
    /// The sync point of the last command, which the next one waits for.
    last: Option<cl_uint>,
    _context: Arc<Context>,
}

/// Records a command through the function at `$address`, whose own parameters are `$argument`s.
macro_rules! record {
    ($graph:ident, $call:literal, $address:expr, $($argument:expr => $type:ty),*) => {{
        type Function = unsafe extern "C" fn(Handle, cl_command_queue, $($type,)* cl_uint, *const cl_uint, *mut cl_uint, *mut Handle) -> cl_int;
        let (mut point, earlier) = (0, $graph.last.as_ref().map_or(ptr::null(), ptr::from_ref));
        // SAFETY: that is the function's type in this revision, and the caller's objects are alive.
        let answer = unsafe {
            transmute::<Handle, Function>($address.0)($graph.raw.0, ptr::null_mut(), $($argument,)* $graph.last.is_some().into(), earlier, &mut point, ptr::null_mut())
        };
        check($call, Some(answer)).map(|()| $graph.last = Some(point))
    }};
}

impl Graph {
    pub(super) fn create(
        context: &Arc<Context>,
        functions: Functions,
        queue: Raw<cl_command_queue>,
    ) -> Result<Self> {
        let mut answer = 0;
        // SAFETY: the queue is alive, and the driver writes one number.
        let raw = Raw(unsafe { (functions.create)(1, &queue.0, ptr::null(), &mut answer) });
        check("clCreateCommandBufferKHR", Some(answer))?;
        Ok(Self {
            functions,
            raw,
            queue,
            last: None,
            _context: context.clone(),
        })
    }

    pub(super) fn kernel(
        &mut self,
        kernel: cl_kernel,
        global: &usize,
        local: &usize,
    ) -> Result<()> {
        record!(self, "clCommandNDRangeKernelKHR", self.functions.kernel, ptr::null() => Properties, kernel => cl_kernel,
            1 => cl_uint, ptr::null() => *const usize, global => *const usize, local => *const usize)
    }

    pub(super) fn copy(
        &mut self,
        (source, from): (cl_mem, usize),
        (target, to): (cl_mem, usize),
        len: usize,
    ) -> Result<()> {
        if self.functions.has_properties {
            record!(self, "clCommandCopyBufferKHR", self.functions.copy, ptr::null() => Properties,
                source => cl_mem, target => cl_mem, from => usize, to => usize, len => usize)
        } else {
            record!(self, "clCommandCopyBufferKHR", self.functions.copy,
                source => cl_mem, target => cl_mem, from => usize, to => usize, len => usize)
        }
    }

    pub(super) fn fill(
        &mut self,
        (target, to): (cl_mem, usize),
        len: usize,
        pattern: &[u8],
    ) -> Result<()> {
        let (bytes, size) = (pattern.as_ptr(), pattern.len());
        if self.functions.has_properties {
            record!(self, "clCommandFillBufferKHR", self.functions.fill, ptr::null() => Properties,
                target => cl_mem, bytes => *const u8, size => usize, to => usize, len => usize)
        } else {
            record!(self, "clCommandFillBufferKHR", self.functions.fill,
                target => cl_mem, bytes => *const u8, size => usize, to => usize, len => usize)
        }
    }

    pub(super) fn finalize(&self) -> Result<()> {
        // SAFETY: the command buffer is alive.
        check(
            "clFinalizeCommandBufferKHR",
            Some(unsafe { (self.functions.finalize)(self.raw.0) }),
        )
    }

    /// Enqueues it on `queue`, which must be its own. `event` is null or a place for one.
    pub(super) fn enqueue(
        &self,
        queue: cl_command_queue,
        after: &[cl_event],
        event: *mut cl_event,
    ) -> Result<()> {
        if queue != self.queue.0 {
            return Err(Error::misuse(
                "a graph is replayed on the queue that recorded it",
            ));
        }
        let list = if after.is_empty() {
            ptr::null()
        } else {
            after.as_ptr()
        };
        // SAFETY: the command buffer and the events are alive.
        let answer = unsafe {
            (self.functions.enqueue)(
                0,
                ptr::null(),
                self.raw.0,
                after.len() as cl_uint,
                list,
                event,
            )
        };
        check("clEnqueueCommandBufferKHR", Some(answer))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference. The driver keeps what is still pending.
        unsafe { (self.functions.release)(self.raw.0) };
    }
}
