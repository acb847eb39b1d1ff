//! What an opened device's handles share, and how it closes.

use super::context::Context;
use super::kernel::BuiltIn;
use super::lane::Lane;
use super::memory::{Buffer, Transfers};
use super::pool::Pools;
use crate::common::{Flag, FlagPool, Spin, Spinners};
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Result, SPIN_DEADLINE};
use inflight_model::{Place, QueueOptions};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::{collections::VecDeque, mem};

/// How long a closing device waits for a dropped queue, in nanoseconds, before it leaks it.
const CLOSING_PATIENCE: u64 = 2 * SPIN_DEADLINE.0;

/// Dropped buffers of this many bytes make an allocation ask the queues what has finished.
const MOST_KEPT_BYTES: usize = 64 << 20;

pub(super) struct Device {
    pub context: Arc<Context>,
    pub plain_events: Arc<Pools>,
    pub timed_events: Arc<Pools>,
    pub built_in: BuiltIn,
    pub transfers: Mutex<Transfers>,
    pub flags: FlagPool,
    flag_pages: Arc<Mutex<Vec<Buffer>>>,
    spinners: Mutex<Option<Spinners>>,
    /// Queues that were dropped with work unfinished, which Level Zero does not allow.
    retired: Mutex<VecDeque<Arc<Lane>>>,
    lanes: Mutex<Vec<Weak<Lane>>>,
    queues_created: AtomicU32,
}

impl Device {
    pub(super) fn new(context: Arc<Context>) -> Result<Self> {
        let flag_pages = Arc::<Mutex<Vec<Buffer>>>::default();
        let (pages, owner) = (Arc::clone(&flag_pages), Arc::clone(&context));
        let allocate = move |bytes| {
            let page = Buffer::new(&owner, Place::Host, bytes)?;
            let start = page.at(0);
            pages.lock().push(page);
            Ok(start)
        };
        let plain_events = Pools::new(&context, 0);
        Ok(Self {
            timed_events: Pools::new(&context, ze::ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP),
            built_in: BuiltIn::build(&context)?,
            transfers: Mutex::new(Transfers::new(&plain_events)?),
            // SAFETY: the pages are host memory, and are freed only once every queue is idle.
            flags: unsafe { FlagPool::new(allocate) },
            flag_pages,
            spinners: Mutex::default(),
            retired: Mutex::default(),
            lanes: Mutex::default(),
            queues_created: AtomicU32::new(0),
            plain_events,
            context,
        })
    }

    /// A queue on the next compute engine. A gate may stall a whole engine, so queues keep off
    /// the one that serves the host's reads and writes, if there is another.
    pub(super) fn lane(&self, options: QueueOptions) -> Result<Arc<Lane>> {
        let found = &self.context.found;
        let engines = (found.compute.count - u32::from(found.copy.is_none())).max(1);
        let index = self.queues_created.fetch_add(1, Relaxed) % engines;
        let lane = Arc::new(Lane::new(&self.plain_events, options, index)?);
        let mut lanes = self.lanes.lock();
        if lanes.len() == lanes.capacity() {
            lanes.retain(|lane| lane.strong_count() > 0);
            let live = lanes.len();
            lanes.reserve(live);
        }
        lanes.push(Arc::downgrade(&lane));
        Ok(lane)
    }

    /// Allocates a buffer. Dropped ones go first if they are many, or if memory has run out.
    pub(super) fn buffer(&self, place: Place, bytes: usize) -> Result<Buffer> {
        let kept = &self.context.kept_bytes;
        if kept.load(Relaxed) >= MOST_KEPT_BYTES {
            self.reclaim();
        }
        Buffer::new(&self.context, place, bytes).or_else(|_| {
            self.reclaim();
            Buffer::new(&self.context, place, bytes)
        })
    }

    fn reclaim(&self) {
        self.context.kept_bytes.store(0, Relaxed);
        let lanes = self.lanes.lock().clone();
        for lane in lanes.iter().filter_map(Weak::upgrade) {
            // A failure here is a lost device, which later calls report.
            let _ = lane.reclaim();
        }
    }

    /// Takes charge of a dropped queue, and looks whether it and the oldest two are idle. One
    /// whose list was refused stays, to tell whoever waits on its events.
    pub(super) fn retire(&self, lane: &Arc<Lane>) {
        // A failure here is a lost device, which later calls report.
        let _ = lane.flush();
        self.retired.lock().push_front(Arc::clone(lane));
        let count = self.retired.lock().len().min(3);
        for _ in 0..count {
            let lane = self.retired.lock().pop_front();
            if let Some(busy) = lane.filter(|lane| lane.is_empty() != Ok(true)) {
                self.retired.lock().push_back(busy);
            }
        }
    }

    /// The arguments for one more kernel that spins on `gate`.
    pub(super) fn spin_on(&self, gate: Flag) -> Result<Spin> {
        let spinners = &mut *self.spinners.lock();
        let spinners = match spinners {
            Some(spinners) => spinners,
            None => spinners.insert(Spinners::start(&self.flags)?),
        };
        Ok(spinners.admit(gate))
    }
}

impl Drop for Device {
    /// Every gate held the device, so all are open and each queue can finish.
    fn drop(&mut self) {
        for lane in self.retired.get_mut().drain(..) {
            if lane.synchronize(CLOSING_PATIENCE) != Ok(true) {
                mem::forget((lane, Arc::clone(&self.flag_pages)));
            }
        }
        self.spinners.get_mut().take().map(Spinners::stop);
    }
}
