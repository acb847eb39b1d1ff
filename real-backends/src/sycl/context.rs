//! The state that an opened device shares with its handles.

use super::api::{Abilities, Bridge, Memory, Object};
use crate::common::{Deferred, FlagPool, Pending, Raw, Spinners, in_host_task};
use inflight_model::Status;
use inflight_model::backend::{Error, Result};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::{ffi::c_void, ptr};

/// A device in a SYCL context of its own.
#[derive(Clone, Copy)]
pub(super) struct Device {
    pub bridge: &'static Bridge,
    pub raw: Raw<Object>,
}

impl Device {
    pub(super) fn allocate(self, kind: Memory, bytes: usize) -> Result<*mut c_void> {
        let mut memory = ptr::null_mut();
        // SAFETY: the device is open, and the bridge writes one pointer.
        let code = unsafe { (self.bridge.allocate)(self.raw.0, kind, bytes, &mut memory) };
        self.bridge.check("sycl::malloc", code).map(|()| memory)
    }

    /// # Safety
    ///
    /// `memory` came from `allocate`, and nothing uses it any more.
    unsafe fn free(self, memory: Raw<*mut c_void>) {
        // SAFETY: the caller gives the memory up.
        unsafe { (self.bridge.free)(self.raw.0, memory.0) };
    }
}

pub(super) struct Context {
    pub device: Device,
    pub can: Abilities,
    index: usize,
    /// Another context of the device, from its first use.
    second: OnceLock<Result<Box<Self>>>,
    pub flags: FlagPool,
    pub spinners: OnceLock<Spinners>,
    /// `sycl::free` does not wait for the commands that use the memory.
    pub deferred: Deferred<Raw<*mut c_void>, Vec<Use>>,
}

impl Context {
    pub(super) fn open(bridge: &'static Bridge, index: usize) -> Result<Self> {
        let (mut raw, mut can) = (ptr::null_mut(), Abilities::default());
        // SAFETY: the bridge writes one value to each place.
        bridge.check("sycl::context", unsafe {
            (bridge.open)(index, &mut raw, &mut can)
        })?;
        let device = Device {
            bridge,
            raw: Raw(raw),
        };
        Ok(Self {
            device,
            can,
            index,
            second: OnceLock::new(),
            // SAFETY: this is host memory, and only `drop` frees it.
            flags: unsafe { FlagPool::new(move |bytes| device.allocate(Memory::Host, bytes)) },
            spinners: OnceLock::new(),
            deferred: Deferred::default(),
        })
    }

    pub(super) fn second(&self) -> Result<Device> {
        let second =
            (self.second).get_or_init(|| Self::open(self.device.bridge, self.index).map(Box::new));
        second
            .as_ref()
            .map(|second| second.device)
            .map_err(Error::clone)
    }

    /// Frees dropped buffers whose commands have ended, until `misses` have not.
    pub(super) fn sweep(&self, misses: usize) {
        // SAFETY: each allocation is handed over once, when nothing uses it.
        self.deferred
            .sweep_past(misses, |memory, _| unsafe { self.device.free(memory) });
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.sweep(usize::MAX);
        // Otherwise work is still pending, and its memory and context are left to it.
        if self.spinners.take().is_none_or(Spinners::stop)
            && self.deferred.is_empty()
            && !in_host_task()
        {
            // SAFETY: no handle is left, and no kernel watches a flag.
            unsafe {
                for page in self.flags.take_pages() {
                    self.device.free(page);
                }
                (self.device.bridge.close)(self.device.raw.0);
            }
        }
    }
}

pub(super) struct RawQueue {
    pub bridge: &'static Bridge,
    pub raw: Raw<Object>,
    /// How many eventless commands have been submitted, and how many of those waited for.
    pub eventless: AtomicU64,
    pub finished: AtomicU64,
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

/// A command that touches a buffer.
#[derive(Clone)]
pub(super) enum Use {
    Event(Arc<RawEvent>),
    /// Its queue, and its number among that queue's eventless commands.
    Eventless(Arc<RawQueue>, u64),
    /// The replays of a graph, which may get more while its handle exists.
    Graph(Weak<()>, Arc<Mutex<Vec<Use>>>),
}

impl Pending for Use {
    fn is_finished(&mut self) -> bool {
        match self {
            Self::Event(event) => event.status() == Ok(Status::Complete),
            Self::Graph(handle, replays) => {
                handle.strong_count() == 0 && replays.lock().is_finished()
            }
            Self::Eventless(queue, number) => {
                *number < queue.finished.load(SeqCst) || queue.is_empty() == Ok(true)
            }
        }
    }
}
