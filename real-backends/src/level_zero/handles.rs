//! Queues, events and gates as users hold them.

use super::device::Device;
use super::event::PoolEvent;
use super::queue::NativeQueue;
use crate::common::{Latch, Owned, Owner, in_host_task, outside_host_task};
use inflight_model::QueueOptions;
use inflight_model::backend::Result;
use std::sync::{Arc, Weak};

/// An immediate list, or a command queue with its regular lists. Its work goes on if it is dropped.
pub struct Queue {
    pub(super) native: Arc<NativeQueue>,
    device: Arc<Device>,
}

impl Queue {
    pub(super) fn new(device: &Arc<Device>, options: QueueOptions) -> Result<Self> {
        let (native, device) = (device.queue(options)?, Arc::clone(device));
        Ok(Self { native, device })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let (native, device) = (Arc::clone(&self.native), Arc::clone(&self.device));
        outside_host_task(move || device.retire(native));
    }
}

impl Owned for Queue {
    fn owner(&self) -> Owner {
        Owner::of(&self.device.context)
    }
}

/// A pool event, which is reused once no handle and no unfinished command refers to it.
pub struct Event {
    pub(super) native: Arc<PoolEvent>,
    /// The queue that a wait flushes. One that is gone was flushed as it went.
    pub(super) queue: Weak<NativeQueue>,
}

impl Owned for Event {
    fn owner(&self) -> Owner {
        Owner::of(&self.native.pools.context)
    }
}

/// An event that the host signals, and a latch for host tasks to wait on.
pub struct Gate {
    pub(super) event: Arc<PoolEvent>,
    pub(super) latch: Arc<Latch>,
    device: Arc<Device>,
}

impl Gate {
    pub(super) fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            event: device.plain_events.take()?,
            latch: Arc::default(),
            device: Arc::clone(device),
        })
    }

    pub(super) fn open(&self) -> Result<()> {
        self.latch.open(|| {
            if !in_host_task() {
                return self.event.signal();
            }
            let event = Arc::clone(&self.event);
            outside_host_task(move || drop(event.signal()));
            Ok(())
        })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // A failure here is a lost device, which later calls report.
        let _ = self.open();
    }
}

impl Owned for Gate {
    fn owner(&self) -> Owner {
        Owner::of(&self.device.context)
    }
}
