//! The state that an opened device shares with its handles.

use super::api::{self, Called, error};
use crate::common::{Deferred, FlagPool, HostMemory, Pending, Raw, Spinners};
use cl3::error_codes::CL_OUT_OF_RESOURCES;
use cl3::event::CL_EVENT_COMMAND_EXECUTION_STATUS;
use cl3::memory::{CL_MEM_READ_WRITE, CL_MEM_SVM_ATOMICS, CL_MEM_SVM_FINE_GRAIN_BUFFER};
use inflight_model::{Status, backend::Result};
use opencl3::device::Device;
use opencl3::types::{cl_command_queue, cl_context, cl_event, cl_kernel, cl_mem, cl_program};
use std::alloc::{self, Layout};
use std::ptr;
use std::sync::OnceLock;

/// An object, other than an event, that its last handle has let go of.
pub(super) enum Released {
    Queue(Raw<cl_command_queue>),
    Memory(Raw<cl_mem>),
    Kernel(Raw<cl_kernel>),
    Program(Raw<cl_program>),
}

pub(super) struct Context {
    pub table: &'static cl3::OpenCl,
    pub device: Device,
    pub raw: Raw<cl_context>,
    /// In fine-grained shared virtual memory. Unused where the device has none.
    pub flags: FlagPool,
    pub spinners: OnceLock<Spinners>,
    pub deferred: Deferred<Released>,
    host_memory: Deferred<HostBlock, Vec<Retained>>,
}

impl Context {
    pub(super) fn create(table: &'static cl3::OpenCl, device: Device) -> Result<Self> {
        let raw = cl3::context::create_context(&[device.id()], ptr::null(), None, ptr::null_mut());
        let raw = Raw(raw.called("clCreateContext")?);
        let allocate = move |bytes| {
            let (context, coherent) = (raw, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS);
            match table.clSVMAlloc(context.0, CL_MEM_READ_WRITE | coherent, bytes, 0) {
                Some(page) if !page.is_null() => Ok(page),
                _ => Err(error("clSVMAlloc", CL_OUT_OF_RESOURCES)),
            }
        };
        Ok(Self {
            table,
            device,
            raw,
            // SAFETY: fine-grained memory is host memory, and only `drop` frees it.
            flags: unsafe { FlagPool::new(allocate) },
            spinners: OnceLock::new(),
            deferred: Deferred::default(),
            host_memory: Deferred::default(),
        })
    }

    /// Releases `object` now or, while a command waits on a closed gate, with a later one.
    pub(super) fn release(&self, object: Released) {
        self.deferred.push(object, ());
        self.deferred.sweep(|object, ()| self.release_now(object));
    }

    /// Frees `block` once `copies` have finished.
    pub(super) fn free(&self, block: HostBlock, copies: Vec<Retained>) {
        self.host_memory.push(block, copies);
        self.host_memory.sweep(HostBlock::free);
    }

    fn release_now(&self, object: Released) {
        // A destructor has nobody to tell of a failure.
        let _ = match object {
            Released::Queue(queue) => self.table.clReleaseCommandQueue(queue.0),
            Released::Memory(memory) => self.table.clReleaseMemObject(memory.0),
            Released::Kernel(kernel) => self.table.clReleaseKernel(kernel.0),
            Released::Program(program) => self.table.clReleaseProgram(program.0),
        };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.deferred.sweep(|object, ()| self.release_now(object));
        self.host_memory.sweep_past(usize::MAX, HostBlock::free);
        // A kernel that has yet to read its flag needs the memory, and so the context.
        if self.spinners.take().is_none_or(Spinners::stop) {
            for page in self.flags.take_pages() {
                self.table.clSVMFree(self.raw.0, page.0);
            }
            let _ = self.table.clReleaseContext(self.raw.0);
        }
    }
}

/// One reference to an event object.
pub(super) struct Retained(pub Raw<cl_event>);

impl Retained {
    pub(super) fn share(&self) -> Result<Self> {
        // SAFETY: `self` holds a reference, so the event is alive.
        unsafe { cl3::event::retain_event(self.0.0) }.called("clRetainEvent")?;
        Ok(Self(self.0))
    }

    #[inline]
    pub(super) fn status(&self) -> Result<Status> {
        let code = cl3::event::get_event_info(self.0.0, CL_EVENT_COMMAND_EXECUTION_STATUS);
        api::status(code.called("clGetEventInfo")?.into())
    }
}

impl Pending for Retained {
    fn is_finished(&mut self) -> bool {
        self.status().is_ok_and(Status::is_finished)
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `self` holds.
        let _ = unsafe { cl3::event::release_event(self.0.0) };
    }
}

/// The allocation behind a host buffer.
#[derive(Clone)]
pub(super) struct HostBlock {
    pub memory: HostMemory,
    layout: Layout,
}

impl HostBlock {
    pub(super) fn allocate(bytes: usize) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1), 64).ok()?;
        // SAFETY: the layout's size is not zero.
        let start = unsafe { alloc::alloc(layout) };
        // SAFETY: the block stays allocated until `free`, which comes after its buffer is gone.
        let memory = (!start.is_null()).then(|| unsafe { HostMemory::zeroed(start, bytes) })?;
        Some(Self { memory, layout })
    }

    fn free(self, _finished: Vec<Retained>) {
        // SAFETY: `Deferred` hands each block over once, when no command uses it.
        unsafe { alloc::dealloc(self.memory.at(0), self.layout) };
    }
}
