//! Queues, events, buffers and gates, and how each is released.

use super::bridge::{Bridge, Object};
use super::context::Context;
use crate::common::{
    Extent, HostMemory, Latch, Owned, Owner, Raw, Use, Uses, owned_through_context,
};
use inflight_model::backend::{Error, Result};
use inflight_model::{Order, Place, QueueOptions, Status};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{ptr, sync::Arc};

owned_through_context!(Queue, Event, Buffer, Gate);

pub(super) struct RawQueue {
    bridge: &'static Bridge,
    pub raw: Raw<Object>,
    /// How many eventless commands have been submitted, and how many of those waited for.
    pub eventless: AtomicU64,
    finished: AtomicU64,
}

impl RawQueue {
    pub(super) fn finish(&self) -> Result<()> {
        let covered = self.eventless.load(SeqCst);
        // SAFETY: the queue is alive.
        let code = unsafe { (self.bridge.finish)(self.raw.0) };
        self.bridge.check("queue::wait", code)?;
        self.finished.fetch_max(covered, SeqCst);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> Result<bool> {
        let mut empty = false;
        // SAFETY: the queue is alive, and the bridge writes one value.
        let code = unsafe { (self.bridge.is_empty)(self.raw.0, &mut empty) };
        self.bridge.check("queue::khr_empty", code).map(|()| empty)
    }
}

impl Drop for RawQueue {
    fn drop(&mut self) {
        // SAFETY: this is the queue's one owner.
        unsafe { (self.bridge.drop_queue)(self.raw.0) };
    }
}

/// A `sycl::queue` with a handler of its own.
pub struct Queue {
    pub(super) queue: Arc<RawQueue>,
    pub(super) order: Order,
    context: Arc<Context>,
}

impl Queue {
    pub(super) fn create(context: &Arc<Context>, options: QueueOptions) -> Result<Self> {
        let (device, mut raw) = (context.device, ptr::null_mut());
        let (bridge, in_order) = (device.bridge, options.order == Order::InOrder);
        // SAFETY: the device is open, and the bridge writes one pointer.
        let code =
            unsafe { (bridge.create_queue)(device.raw.0, in_order, options.profiling, &mut raw) };
        bridge.check("sycl::queue", code)?;
        Ok(Self {
            queue: Arc::new(RawQueue {
                bridge,
                raw: Raw(raw),
                eventless: AtomicU64::new(0),
                finished: AtomicU64::new(0),
            }),
            order: options.order,
            context: context.clone(),
        })
    }
}

pub(super) struct RawEvent {
    pub bridge: &'static Bridge,
    pub raw: Raw<Object>,
}

impl RawEvent {
    pub(super) fn status(&self) -> Result<Status> {
        let (call, mut status) = ("event::get_info", 0);
        // SAFETY: the event is alive, and the bridge writes one value.
        self.bridge.check(call, unsafe {
            (self.bridge.status)(self.raw.0, &mut status)
        })?;
        match status {
            0 => Ok(Status::Submitted),
            1 => Ok(Status::Running),
            2 => Ok(Status::Complete),
            _ => Err(Error::Driver {
                call,
                answer: "a status outside its enumeration".into(),
            }),
        }
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        // SAFETY: this is the event's one owner.
        unsafe { (self.bridge.drop_event)(self.raw.0) };
    }
}

/// A `sycl::event`.
pub struct Event {
    pub(super) event: Arc<RawEvent>,
    pub(super) context: Arc<Context>,
}

/// A command that touches a buffer.
#[derive(Clone)]
pub(super) enum Pending {
    Event(Arc<RawEvent>),
    /// Its queue, and its number among that queue's eventless commands.
    Eventless(Arc<RawQueue>, u64),
}

impl Use for Pending {
    fn is_over(&self) -> bool {
        match self {
            Self::Event(event) => event.status() == Ok(Status::Complete),
            Self::Eventless(queue, number) => {
                *number < queue.finished.load(SeqCst) || queue.is_empty() == Ok(true)
            }
        }
    }
}

/// A device or host allocation of unified shared memory.
pub struct Buffer {
    start: Raw<*mut u8>,
    size: usize,
    /// Absent for device memory.
    host: Option<HostMemory>,
    pub(super) uses: Uses<Pending>,
    context: Arc<Context>,
}

impl Buffer {
    pub(super) fn create(context: &Arc<Context>, place: Place, size: usize) -> Result<Self> {
        let start = context.device.allocate(place, size.max(1))?.cast();
        Ok(Self {
            start: Raw(start),
            size,
            // SAFETY: the memory is freed only after the buffer is dropped.
            host: (place == Place::Host).then(|| unsafe { HostMemory::zeroed(start, size) }),
            uses: Uses::default(),
            context: context.clone(),
        })
    }

    pub(super) fn address(&self, offset: usize) -> *mut u8 {
        self.start.0.wrapping_add(offset)
    }
}

impl Extent for Buffer {
    fn host(&self) -> Option<&HostMemory> {
        self.host.as_ref()
    }

    fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.context
            .orphans
            .adopt(Raw(self.start.0.cast()), &mut self.uses);
        self.context.sweep(2);
    }
}

/// What host tasks block on and kernels spin on.
pub struct Gate {
    pub(super) latch: Arc<Latch>,
    pub(super) context: Arc<Context>,
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.latch.open(|| Ok(()));
        self.latch.retire(&self.context.flags);
    }
}

/// SYCL compiles kernels with their host code, so there is none to load.
pub enum Kernel {}

impl Owned for Kernel {
    fn owner(&self) -> Owner {
        match *self {}
    }
}
