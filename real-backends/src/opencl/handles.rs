//! Queues, events, buffers and gates, and how each is released.

use super::api::{Called, check};
use super::context::{Context, HostBlock, Released, Retained};
use crate::common::{Extent, HostMemory, Latch, Raw, owned_through_context};
use cl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE};
use cl3::event::CL_COMPLETE;
use cl3::memory::CL_MEM_READ_WRITE;
use inflight_model::backend::{Error, Result};
use inflight_model::{Order, Place, QueueOptions};
use opencl3::types::{cl_command_queue, cl_int, cl_mem};
use parking_lot::Mutex;
use std::{ptr, sync::Arc};

owned_through_context!(Queue, Event, Buffer, Gate);

/// A command queue.
pub struct Queue {
    pub(super) context: Arc<Context>,
    pub(super) raw: Raw<cl_command_queue>,
    pub(super) options: QueueOptions,
}

impl Queue {
    pub(super) fn create(context: &Arc<Context>, options: QueueOptions) -> Result<Self> {
        let mut properties = 0;
        if options.order == Order::OutOfOrder {
            properties |= CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        }
        if options.profiling {
            properties |= CL_QUEUE_PROFILING_ENABLE;
        }
        // SAFETY: the device is the context's own.
        let raw = unsafe {
            cl3::command_queue::create_command_queue(context.raw.0, context.device.id(), properties)
        };
        Ok(Self {
            context: context.clone(),
            raw: Raw(raw.called("clCreateCommandQueue")?),
            options,
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // A release is also a flush, and that half cannot wait for a gate.
        if self.context.deferred.is_guarded() {
            let _ = self.context.table.clFlush(self.raw.0);
        }
        self.context.release(Released::Queue(self.raw));
    }
}

/// The event of a command.
pub struct Event {
    pub(super) event: Retained,
    pub(super) profiled: bool,
    pub(super) context: Arc<Context>,
}

pub(super) enum Storage {
    Device(Raw<cl_mem>),
    /// OpenCL does not keep a copy's host memory alive, so the copies are tracked.
    Host(HostBlock, Mutex<Vec<Retained>>),
}

/// A buffer object, or plain host memory.
pub struct Buffer {
    context: Arc<Context>,
    pub(super) storage: Storage,
    size: usize,
}

impl Buffer {
    pub(super) fn create(context: &Arc<Context>, place: Place, size: usize) -> Result<Self> {
        let storage = match place {
            Place::Device => {
                let (raw, bytes) = (context.raw.0, size.max(1));
                // SAFETY: no host memory is passed.
                let memory = unsafe {
                    cl3::memory::create_buffer(raw, CL_MEM_READ_WRITE, bytes, ptr::null_mut())
                };
                Storage::Device(Raw(memory.called("clCreateBuffer")?))
            }
            Place::Host => {
                let too_big = || Error::Unsupported(format!("a host buffer of {size} bytes"));
                let block = HostBlock::allocate(size).ok_or_else(too_big)?;
                Storage::Host(block, Mutex::default())
            }
        };
        Ok(Self {
            context: context.clone(),
            storage,
            size,
        })
    }

    /// The buffer object, or null for host memory.
    pub(super) fn object(&self) -> cl_mem {
        match self.storage {
            Storage::Device(memory) => memory.0,
            Storage::Host(..) => ptr::null_mut(),
        }
    }
}

impl Extent for Buffer {
    #[inline]
    fn host(&self) -> Option<&HostMemory> {
        match &self.storage {
            Storage::Device(_) => None,
            Storage::Host(block, _) => Some(&block.memory),
        }
    }

    #[inline]
    fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match &mut self.storage {
            Storage::Device(memory) => self.context.release(Released::Memory(*memory)),
            Storage::Host(block, copies) => {
                self.context
                    .free(block.clone(), std::mem::take(copies.get_mut()));
            }
        }
    }
}

/// A user event, and a flag for kernels to spin on.
pub struct Gate {
    pub(super) event: Retained,
    pub(super) latch: Latch,
    context: Arc<Context>,
}

impl Gate {
    pub(super) fn create(context: &Arc<Context>) -> Result<Self> {
        let event = cl3::event::create_user_event(context.raw.0).called("clCreateUserEvent")?;
        Ok(Self {
            event: Retained(Raw(event)),
            latch: Latch::default(),
            context: context.clone(),
        })
    }

    /// Gives the user event its final status, unless it has one.
    pub(super) fn finish(&self, status: cl_int) -> Result<()> {
        let table = self.context.table;
        self.latch.open(|| {
            let answer = table.clSetUserEventStatus(self.event.0.0, status);
            check("clSetUserEventStatus", answer)
        })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.finish(CL_COMPLETE);
        self.latch.retire(&self.context.flags);
    }
}
