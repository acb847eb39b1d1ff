//! The objects behind the program's handles.

use crate::{
    context::Context,
    entry::Cx,
    error::{Error, Result},
    event::Event,
    function::Function,
    memory::Owner,
    module::Module,
    pool::Pool,
    stream::Stream,
};
use inflight_simulator::Address;
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// What the program holds of an object. None is given out twice, so a stale one is recognised.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Self = Self(0);
    pub const LEGACY_STREAM: Self = Self(1);
    pub const PER_THREAD_STREAM: Self = Self(2);
    pub const PRIMARY_CONTEXT: Self = Self(0x100);
    pub const DEFAULT_POOL: Self = Self(0x200);
    const FIRST: usize = 0x1000;
}

/// The objects of one kind.
pub struct Table<T> {
    noun: &'static str,
    pub live: FxHashMap<Handle, T>,
}

impl<T> Table<T> {
    fn of(noun: &'static str) -> Self {
        let live = FxHashMap::default();
        Self { noun, live }
    }

    /// The object, or an error. Null is an ordinary mistake; any other bad handle is undefined
    /// behaviour on a real driver, and so a finding.
    #[inline]
    pub fn get(&mut self, cx: &Cx<'_>, handle: Handle) -> Result<&mut T> {
        let noun = self.noun;
        self.live.get_mut(&handle).ok_or_else(|| {
            if handle != Handle::NULL {
                cx.misuse(format_args!(
                    "is given {noun} that was destroyed, or never created"
                ));
            }
            Error::InvalidHandle
        })
    }

    pub fn take(&mut self, cx: &Cx<'_>, handle: Handle) -> Result<T> {
        self.get(cx, handle)?;
        self.live.remove(&handle).ok_or(Error::InvalidHandle)
    }
}

pub struct State {
    handles: usize,
    pub contexts: FxHashMap<Handle, Context>,
    pub primary_retains: u32,
    pub primary_flags: u32,
    pub streams: Table<Stream>,
    pub created_streams: u32,
    pub events: Table<Event>,
    pub modules: Table<Module>,
    pub functions: Table<Function>,
    pub pools: Table<Pool>,
    pub current_pool: Handle,
    pub owners: FxHashMap<Address, Owner>,
}

impl State {
    pub fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        Handle(Handle::FIRST + 16 * self.handles)
    }
}

/// Locks the state. No thread waits for the device while it holds this.
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let mut pools = Table::of("a memory pool");
        pools.live.insert(Handle::DEFAULT_POOL, Pool::default());
        Mutex::new(State {
            handles: 0,
            contexts: FxHashMap::default(),
            primary_retains: 0,
            primary_flags: 0,
            streams: Table::of("a stream"),
            created_streams: 0,
            events: Table::of("an event"),
            modules: Table::of("a module"),
            functions: Table::of("a function"),
            pools,
            current_pool: Handle::DEFAULT_POOL,
            owners: FxHashMap::default(),
        })
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
