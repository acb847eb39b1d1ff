//! The state that an opened device shares with its handles.

use super::api::call;
use crate::common::{Deferred, FlagPool, Owner, Raw, in_host_task, outside_host_task};
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUcontext, CUdevice, CUdeviceptr, CUevent,
    CUgraphExec, CUmodule, CUstream,
};
use inflight_model::backend::{Error, Result};
use std::{ffi::c_void, ptr, sync::Arc};

/// An object that its handle has let go of.
#[derive(Clone, Copy)]
pub(super) enum Released {
    Event(Raw<CUevent>),
    Stream(Raw<CUstream>),
    DeviceMemory(CUdeviceptr),
    HostMemory(Raw<*mut c_void>),
    Module(Raw<CUmodule>),
    Graph(Raw<CUgraphExec>),
}

impl Released {
    /// Whether destroying it waits for the device.
    fn blocks(self) -> bool {
        !matches!(self, Self::Event(_) | Self::Stream(_))
    }

    /// # Safety
    ///
    /// The object's context is current, and nothing names the object again.
    unsafe fn destroy(self) {
        // SAFETY: the caller gives up the object. Pending work may still use memory or code, and
        // the frees do not promise to wait for it, so that is waited for here.
        unsafe {
            if self.blocks() {
                let _ = call!(cuCtxSynchronize());
            }
            // A destructor has nobody to tell of a failure.
            let _ = match self {
                Self::Event(event) => call!(cuEventDestroy_v2(event.0)),
                Self::Stream(stream) => call!(cuStreamDestroy_v2(stream.0)),
                Self::DeviceMemory(address) => call!(cuMemFree_v2(address)),
                Self::HostMemory(address) => call!(cuMemFreeHost(address.0)),
                Self::Module(module) => call!(cuModuleUnload(module.0)),
                Self::Graph(graph) => call!(cuGraphExecDestroy(graph.0)),
            };
        }
    }
}

/// Allocates pinned memory that the device can address in any context.
pub(super) fn allocate_pinned(bytes: usize) -> Result<*mut c_void> {
    let mut address = ptr::null_mut();
    // SAFETY: the driver writes one pointer.
    unsafe {
        call!(cuMemHostAlloc(
            &mut address,
            bytes,
            CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE
        ))
    }?;
    Ok(address)
}

/// A reference to a device's primary context, or a second context of that device.
pub(super) struct Context {
    pub device: CUdevice,
    /// Of a second context, the primary one.
    primary: Option<Arc<Self>>,
    raw: Raw<CUcontext>,
    pub flags: FlagPool,
    /// Dropped memory and code, whose release waits for the device.
    pub blocking: Deferred<Released>,
    /// Events and streams that were dropped inside a host task.
    quick: Deferred<Released>,
}

impl Context {
    pub(super) fn retain(device: CUdevice) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut raw, device)) }?;
        Ok(Self::new(device, raw, None))
    }

    /// Another context of the device, whose handles count as this one's.
    pub(super) fn second(self: &Arc<Self>) -> Result<Self> {
        self.enter()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuCtxCreate_v2(&mut raw, 0, self.device)) }?;
        Ok(Self::new(self.device, raw, Some(self.clone())))
    }

    #[inline]
    pub(super) fn owner(self: &Arc<Self>) -> Owner {
        Owner::of(self.primary.as_ref().unwrap_or(self))
    }

    fn new(device: CUdevice, raw: CUcontext, primary: Option<Arc<Self>>) -> Self {
        Self {
            device,
            primary,
            raw: Raw(raw),
            // SAFETY: pinned memory is host memory, and only `drop` frees the pages.
            flags: unsafe { FlagPool::new(allocate_pinned) },
            blocking: Deferred::default(),
            quick: Deferred::default(),
        }
    }

    /// Makes the context current on this thread. Every call to the driver comes after this.
    #[inline]
    pub(super) fn enter(&self) -> Result<()> {
        if in_host_task() {
            return Err(Error::misuse("a host task may not call CUDA"));
        }
        let mut current = ptr::null_mut();
        // SAFETY: the driver writes one handle, and `self` keeps the context alive.
        unsafe {
            // Asking costs a tenth of setting. The program may use other contexts in between.
            call!(cuCtxGetCurrent(&mut current))?;
            if current != self.raw.0 {
                call!(cuCtxSetCurrent(self.raw.0))?;
            }
        }
        Ok(())
    }

    /// Destroys `object` now or, where that is forbidden or would never return, later.
    ///
    /// # Safety
    ///
    /// The object is this context's, and nothing names it again.
    #[inline]
    pub(super) unsafe fn release(&self, object: Released) {
        let deferred = if object.blocks() {
            &self.blocking
        } else {
            &self.quick
        };
        deferred.push(object, ());
        if self.enter().is_ok() {
            // SAFETY: each was given up by a caller, and the context is current.
            deferred.sweep(|object, ()| unsafe { object.destroy() });
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let deferred = [self.quick.take(), self.blocking.take()].concat();
        let pages = self
            .flags
            .take_pages()
            .into_iter()
            .map(Released::HostMemory);
        let objects = deferred.into_iter().map(|(object, ())| object).chain(pages);
        let (raw, device, primary) = (self.raw, self.device, self.primary.take());
        outside_host_task(move || {
            let context = raw;
            // SAFETY: no handle is left, and the reference to the context is given up last.
            unsafe {
                if call!(cuCtxSetCurrent(context.0)).is_ok() {
                    objects.for_each(|object| object.destroy());
                }
                let _ = match primary {
                    Some(_) => call!(cuCtxDestroy_v2(context.0)),
                    None => call!(cuDevicePrimaryCtxRelease_v2(device)),
                };
            }
        });
    }
}
