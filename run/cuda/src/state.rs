//! The objects behind the program's handles, and how commands enter streams.

use crate::{
    context::{Context, with_stack},
    entry::Cx,
    error::{Error, Result},
    memory::{DEFAULT_POOL, NULL, Owner, Pool},
    module::{Function, Module},
    stream::{Event, Stream},
};
use inflight_cuda_rules::{Commands, StreamHandle, StreamKind};
use inflight_intercept::{Address, Handle, Table};
use inflight_model::Order;
use inflight_simulator::{Freeing, Placement, Submission, Ticket, Work};
use rustc_hash::FxHashMap;
use std::sync::{
    LazyLock, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering::Relaxed},
};

pub struct State {
    pub contexts: FxHashMap<Handle<Context>, Context>,
    pub primary_retains: u32,
    pub primary_flags: u32,
    pub streams: Table<Stream>,
    pub created_streams: u32,
    /// Each context's legacy stream under `None`, and each thread's stream, once they are used.
    pub default_streams: FxHashMap<(Handle<Context>, Option<u64>), Handle<Stream>>,
    pub events: Table<Event>,
    pub modules: Table<Module>,
    pub functions: Table<Function>,
    pub pools: Table<Pool>,
    pub current_pool: Handle<Pool>,
    pub owners: FxHashMap<Address, Owner>,
}

/// Locks the state. No thread waits for the device while it holds this.
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let mut pools = Table::of("a memory pool");
        pools.insert(DEFAULT_POOL, Pool::default());
        Mutex::new(State {
            contexts: FxHashMap::default(),
            primary_retains: 0,
            primary_flags: 0,
            streams: Table::of("a stream"),
            created_streams: 0,
            default_streams: FxHashMap::default(),
            events: Table::of("an event"),
            modules: Table::of("a module"),
            functions: Table::of("a function"),
            pools,
            current_pool: DEFAULT_POOL,
            owners: FxHashMap::default(),
        })
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number for this thread that no later thread has.
fn thread_number() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}

impl State {
    /// This thread's current context.
    #[inline]
    pub fn current(&self) -> Result<Handle<Context>> {
        let handle = with_stack(|stack| stack.last().copied()).ok_or(Error::InvalidContext)?;
        let is_live = self.contexts.contains_key(&handle);
        is_live.then_some(handle).ok_or(Error::ContextIsDestroyed)
    }

    /// A context, where null means the current one.
    #[inline]
    pub fn context(&mut self, handle: Handle<Context>) -> Result<&mut Context> {
        let handle = handle.optional().map_or_else(|| self.current(), Ok)?;
        self.contexts.get_mut(&handle).ok_or(Error::InvalidContext)
    }

    pub fn add_stream(
        &mut self,
        cx: &Cx<'_>,
        kind: StreamKind,
        priority: i32,
        name: String,
    ) -> Result<Handle<Stream>> {
        let context = self.current()?;
        let queue = cx.add_queue(Order::InOrder, name);
        let id = inflight_cuda_rules::Stream { queue, kind };
        Ok(self.streams.add(Stream {
            context,
            id,
            priority,
        }))
    }

    /// The stream that a handle means in this call.
    #[inline]
    pub fn stream(&mut self, cx: &Cx<'_>, handle: Handle<Stream>) -> Result<&mut Stream> {
        let handle = match StreamHandle::of(handle.raw(), cx.is_per_thread) {
            StreamHandle::Created(_) => handle,
            StreamHandle::Legacy => self.default_stream(cx, None)?,
            StreamHandle::PerThread => self.default_stream(cx, Some(thread_number()))?,
        };
        Ok(self.streams.get(handle)?)
    }

    fn default_stream(&mut self, cx: &Cx<'_>, thread: Option<u64>) -> Result<Handle<Stream>> {
        let key = (self.current()?, thread);
        if let Some(handle) = self.default_streams.get(&key) {
            return Ok(*handle);
        }
        let (kind, name) = match thread {
            Some(thread) => (StreamKind::Blocking, format!("thread {thread}'s stream")),
            None => (StreamKind::Legacy, "the legacy stream".into()),
        };
        let handle = self.add_stream(cx, kind, 0, name)?;
        self.default_streams.insert(key, handle);
        Ok(handle)
    }

    /// Puts work that touches no pageable memory on a stream.
    #[inline]
    pub fn enqueue(&mut self, cx: &Cx<'_>, stream: Handle<Stream>, work: Work) -> Result<Ticket> {
        // SAFETY: every caller has checked its addresses with the device.
        unsafe { self.submit(cx, stream, Submission::new(cx.site(), work)) }
    }

    /// Puts a command on a stream.
    ///
    /// # Safety
    ///
    /// As for [`Call::submit`](inflight_simulator::Call::submit).
    pub unsafe fn submit(
        &mut self,
        cx: &Cx<'_>,
        stream: Handle<Stream>,
        mut submission: Submission,
    ) -> Result<Ticket> {
        let &mut Stream { context, id, .. } = self.stream(cx, stream)?;
        let order = &mut self.context(context)?.order;
        submission.after.extend(order.implied(id));
        // SAFETY: the caller's promise.
        let ticket = unsafe { cx.submit(id.queue, submission) };
        order.push(id, ticket.clone());
        Ok(ticket)
    }

    /// What a wait on a stream waits for.
    pub fn work_of(&mut self, cx: &Cx<'_>, stream: Handle<Stream>) -> Result<Commands<Ticket>> {
        let &mut Stream { context, id, .. } = self.stream(cx, stream)?;
        let order = &mut self.context(context)?.order;
        if id.kind == StreamKind::Legacy {
            order.forget(Ticket::is_awaited);
        }
        Ok(order.work_of(id))
    }

    /// What a wait on a context waits for.
    pub fn all_work(&mut self, context: Handle<Context>) -> Result<Commands<Ticket>> {
        let order = &mut self.context(context)?.order;
        order.forget(Ticket::is_awaited);
        Ok(order.all_work())
    }

    pub fn allocate(
        &mut self,
        cx: &Cx<'_>,
        placement: Placement,
        size: usize,
        flags: u32,
    ) -> Result<Address> {
        let context = self.current()?;
        let address = cx.allocate(placement, size).ok_or(Error::OutOfMemory)?;
        self.owners.insert(address, Owner { context, flags });
        Ok(address)
    }
}

/// Frees an allocation whose placement is one of `allowed`.
pub fn free(cx: &Cx<'_>, address: Address, allowed: &[Placement]) -> Result {
    if address == NULL {
        return Ok(());
    }
    let mut state = state();
    let allocation = cx.allocation(address);
    if allocation.is_none_or(|allocation| allocation.is_freed) {
        // A program that frees after destroying its context gets an error, and has broken nothing.
        state.current()?;
    }
    let placement = allocation.map(|allocation| allocation.placement);
    if placement.is_some_and(|placement| !allowed.contains(&placement)) {
        cx.misuse("is given another kind of memory than it frees");
        return Err(Error::InvalidValue);
    }
    let how = match placement {
        Some(Placement::StreamOrdered) => Freeing::Immediate,
        _ => Freeing::MayWait,
    };
    cx.free(address, how)?;
    let owner = state.owners.remove(&address);
    if let Some(owner) = owner.filter(|_| how == Freeing::MayWait) {
        let work = state.all_work(owner.context)?;
        drop(state);
        cx.finish_implicitly(&work)?;
    }
    Ok(())
}
