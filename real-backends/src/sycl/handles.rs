//! Queues, events, buffers and gates, and how each is released.

use super::context::{Context, RawEvent, RawQueue, Use};
use crate::common::{Extent, HostMemory, Latch, Owned, Owner, Raw, owned_through_context};
use inflight_model::backend::Result;
use inflight_model::{Order, Place, QueueOptions};
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::{ptr, sync::Arc};

owned_through_context!(Queue, Event, Buffer, Gate);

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

/// A `sycl::event`.
pub struct Event {
    pub(super) event: Arc<RawEvent>,
    pub(super) context: Arc<Context>,
}

/// A device or host allocation of unified shared memory.
pub struct Buffer {
    start: Raw<*mut u8>,
    size: usize,
    /// Absent for device memory.
    host: Option<HostMemory>,
    pub(super) uses: Mutex<Vec<Use>>,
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
            uses: Mutex::default(),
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
        let uses = std::mem::take(self.uses.get_mut());
        self.context.deferred.push(Raw(self.start.0.cast()), uses);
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
