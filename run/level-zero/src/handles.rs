//! The objects that the program holds handles to.

use crate::entry::{Out, Outcome, Refusal, given};
use crate::{event, kernel, list, memory, queue};
use inflight_level_zero_sys::*;
use inflight_simulator::Address;
use rustc_hash::FxHashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// A handle to a `T`: a number that is never given out twice, so a stale one is always noticed.
#[repr(transparent)]
pub(crate) struct Handle<T>(usize, PhantomData<fn() -> T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Handle<T> {
    /// The handle of an object that always exists, `number` being under 64.
    pub const fn fixed(number: usize) -> Self {
        Self(number * SPACING, PhantomData)
    }

    /// The handle, unless it is null.
    pub fn optional(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// The refusal of a handle that names no `noun`.
    pub fn refusal(self, noun: &str) -> Refusal {
        match self.optional() {
            None => Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_NULL_HANDLE,
                format!("was given a null {noun}"),
            ),
            Some(_) => Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                format!("used a destroyed or unknown {noun}"),
            ),
        }
    }
}

/// Handles are aligned like pointers, since programs keep flags in the low bits of those.
const SPACING: usize = 16;

/// The live objects of one kind.
pub(crate) struct Table<T> {
    noun: &'static str,
    live: FxHashMap<usize, T>,
}

impl<T> Table<T> {
    fn of(noun: &'static str) -> Self {
        let live = FxHashMap::default();
        Self { noun, live }
    }

    /// Adds an object, and gives the program its handle.
    pub fn add(&mut self, out: Out<Handle<T>>, object: T) -> Outcome {
        static NEXT: AtomicUsize = AtomicUsize::new(64 * SPACING);
        let handle = Handle(NEXT.fetch_add(SPACING, Relaxed), PhantomData);
        given(out)?.write(handle);
        self.live.insert(handle.0, object);
        Ok(())
    }

    pub fn get(&mut self, handle: Handle<T>) -> Outcome<&mut T> {
        self.live
            .get_mut(&handle.0)
            .ok_or_else(|| handle.refusal(self.noun))
    }

    /// Removes an object that passes `check`.
    pub fn destroy(&mut self, handle: Handle<T>, check: impl FnOnce(&T) -> Outcome) -> Outcome<T> {
        check(self.get(handle)?)?;
        self.live
            .remove(&handle.0)
            .ok_or_else(|| handle.refusal(self.noun))
    }
}

/// A context. They all share the one device and its memory.
pub(crate) struct Context;

pub(crate) struct Objects {
    pub contexts: Table<Context>,
    pub queues: Table<queue::Queue>,
    pub fences: Table<queue::Fence>,
    pub lists: Table<list::List>,
    pub pools: Table<event::Pool>,
    pub events: Table<event::Event>,
    pub modules: Table<kernel::Module>,
    pub logs: Table<kernel::BuildLog>,
    pub kernels: Table<kernel::Kernel>,
    pub allocations: FxHashMap<u64, memory::Allocated>,
}

impl Objects {
    pub fn allocated(&self, start: Address) -> Option<memory::Allocated> {
        self.allocations.get(&start.0).copied()
    }
}

/// Locks all objects. The lock is never held across a wait or a query.
pub(crate) fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(|| {
        Mutex::new(Objects {
            contexts: Table::of("context"),
            queues: Table::of("command queue"),
            fences: Table::of("fence"),
            lists: Table::of("command list"),
            pools: Table::of("event pool"),
            events: Table::of("event"),
            modules: Table::of("module"),
            logs: Table::of("build log"),
            kernels: Table::of("kernel"),
            allocations: FxHashMap::default(),
        })
    });
    OBJECTS.lock().unwrap_or_else(PoisonError::into_inner)
}
