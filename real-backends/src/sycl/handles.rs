//! Queues, events, buffers and gates, and how each is released.

use super::api::{Memory, Object};
use super::context::{Context, RawEvent, RawQueue, Use};
use crate::common::{Extent, HostMemory, Latch, Owned, Owner, Raw, owned_through_context};
use inflight_model::backend::Result;
use inflight_model::{Order, Place, QueueKind, QueueOptions};
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::{ptr, sync::Arc};

owned_through_context!(Queue, Event, Buffer, Gate, Graph);

/// A `sycl::queue` with a handler of its own.
pub struct Queue {
    pub(super) queue: Arc<RawQueue>,
    pub(super) order: Order,
    pub(super) kind: QueueKind,
    /// Present while it records.
    pub(super) recording: Mutex<Option<Graph>>,
    context: Arc<Context>,
}

impl Queue {
    pub(super) fn create(
        context: &Arc<Context>,
        options: QueueOptions,
        kind: QueueKind,
    ) -> Result<Self> {
        let device = match kind {
            QueueKind::SecondContext => context.second()?,
            _ => context.device,
        };
        let mut raw = ptr::null_mut();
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
            kind,
            recording: Mutex::default(),
            context: context.clone(),
        })
    }
}

/// A graph, which is executable once its recording has ended.
pub(super) struct Graph {
    raw: Raw<Object>,
    exists: Arc<()>,
    pub replays: Arc<Mutex<Vec<Use>>>,
    context: Arc<Context>,
}

impl Graph {
    pub(super) fn begin(queue: &Queue) -> Result<Self> {
        let bridge = queue.queue.bridge;
        // SAFETY: the queue is alive, and the caller keeps other threads from its recorder.
        bridge.check("command_graph::begin_recording", unsafe {
            (bridge.begin_recording)(queue.queue.raw.0)
        })?;
        Ok(Self {
            raw: Raw(ptr::null_mut()),
            exists: Arc::default(),
            replays: Arc::default(),
            context: queue.context.clone(),
        })
    }

    pub(super) fn end(mut self, queue: &Queue) -> Result<Self> {
        let bridge = queue.queue.bridge;
        // SAFETY: as above, and the bridge writes one pointer.
        let code = unsafe { (bridge.end_recording)(queue.queue.raw.0, &mut self.raw.0) };
        bridge.check("command_graph::finalize", code).map(|()| self)
    }

    pub(super) fn raw(&self) -> Object {
        self.raw.0
    }

    /// What keeps the memory of its commands.
    pub(super) fn as_use(&self) -> Use {
        Use::Graph(Arc::downgrade(&self.exists), self.replays.clone())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the graph's one owner, and the bridge takes null too.
        unsafe { (self.context.device.bridge.drop_graph)(self.raw.0) };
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
        let kind = match place {
            Place::Device => Memory::Device,
            Place::Host => Memory::Host,
        };
        Self::allocate(context, kind, size)
    }

    pub(super) fn allocate(context: &Arc<Context>, kind: Memory, size: usize) -> Result<Self> {
        let start = context.device.allocate(kind, size.max(1))?.cast();
        Ok(Self {
            start: Raw(start),
            size,
            // SAFETY: the memory is freed only after the buffer is dropped.
            host: matches!(kind, Memory::Host).then(|| unsafe { HostMemory::zeroed(start, size) }),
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
