//! The objects that the program holds handles to.

use crate::{event, kernel, list, memory, queue};
use inflight_intercept::Table;
use inflight_simulator::Address;
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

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
