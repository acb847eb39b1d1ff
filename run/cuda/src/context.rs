//! Contexts, and each thread's stack of them.

use crate::{
    device::Device,
    entry::{Cx, In, Out, require},
    error::{Error, Result},
    state::{Handle, State, state},
    stream::unawaited,
};
use inflight_model::QueueId;
use inflight_simulator::{Freeing, Ticket};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::{
    cell::RefCell,
    ffi::{c_int, c_uint, c_void},
    mem::ManuallyDrop,
    sync::MutexGuard,
};

/// The stack, `printf` buffer and heap sizes, and the further `CUlimit`s. They bind nothing here.
const DEFAULT_LIMITS: [usize; 7] = [1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0];

thread_local! {
    // It has no destructor, since programs make calls from their own.
    static STACK: ManuallyDrop<RefCell<SmallVec<[Handle; 4]>>> =
        const { ManuallyDrop::new(RefCell::new(SmallVec::new_const())) };
}

fn with_stack<R>(change: impl FnOnce(&mut SmallVec<[Handle; 4]>) -> R) -> R {
    STACK.with(|stack| change(&mut stack.borrow_mut()))
}

pub struct Context {
    /// Unlike the primary context's handle, this is never used again.
    id: Handle,
    flags: c_uint,
    limits: [usize; 7],
    cache_config: c_int,
    /// The legacy stream under `None`, and each thread's stream, once they are used.
    pub default_streams: FxHashMap<Option<u64>, Handle>,
    pub last_legacy: Option<Ticket>,
    /// The last command of each blocking stream that has had one since `last_legacy`.
    pub since_legacy: FxHashMap<QueueId, Ticket>,
    /// The last command of each stream, unless the host is known to have waited for it.
    pub unfinished: FxHashMap<QueueId, Ticket>,
}

impl State {
    fn create_context(&mut self, cx: &Cx<'_>, handle: Handle, flags: c_uint) {
        // The device counts as reached from here on.
        cx.now();
        let context = Context {
            id: self.new_handle(),
            flags,
            limits: DEFAULT_LIMITS,
            cache_config: 0,
            default_streams: FxHashMap::default(),
            last_legacy: None,
            since_legacy: FxHashMap::default(),
            unfinished: FxHashMap::default(),
        };
        self.contexts.insert(handle, context);
    }

    /// This thread's current context.
    #[inline]
    pub fn current(&self) -> Result<Handle> {
        let handle = with_stack(|stack| stack.last().copied()).ok_or(Error::InvalidContext)?;
        let is_live = self.contexts.contains_key(&handle);
        is_live.then_some(handle).ok_or(Error::ContextIsDestroyed)
    }

    /// A context, where null means the current one.
    #[inline]
    pub fn context(&mut self, handle: Handle) -> Result<&mut Context> {
        let handle = if handle == Handle::NULL {
            self.current()?
        } else {
            handle
        };
        self.contexts.get_mut(&handle).ok_or(Error::InvalidContext)
    }

    /// Fails unless the program may make `handle` current. The primary context outlives a reset.
    fn check_context(&self, handle: Handle) -> Result {
        let is_valid = handle == Handle::PRIMARY_CONTEXT || self.contexts.contains_key(&handle);
        is_valid.then_some(()).ok_or(Error::InvalidContext)
    }
}

/// Ends a context: its handles at once, and its memory when its work has finished.
fn destroy(cx: &Cx<'_>, mut state: MutexGuard<'_, State>, handle: Handle) {
    let Some(context) = state.contexts.remove(&handle) else {
        return;
    };
    state
        .streams
        .live
        .retain(|_, stream| stream.context != handle);
    state.events.live.retain(|_, event| event.context != handle);
    state
        .modules
        .live
        .retain(|_, module| module.context != handle);
    state
        .functions
        .live
        .retain(|_, function| function.context != handle);
    let owned = state.owners.extract_if(|_, owner| owner.context == handle);
    let owned: Vec<_> = owned.map(|(address, _)| address).collect();
    drop(state);
    // A fault does not stop a context from being destroyed.
    let _ = cx.finish(&context.unfinished.into_values().collect::<Vec<_>>());
    for address in owned {
        let _ = cx.free(address, Freeing::MayWait);
    }
}

fn create(cx: &Cx<'_>, out: &Out<Handle>, flags: c_uint, device: Device) -> Result {
    device.check().and(out.check())?;
    let mut state = state();
    let handle = state.new_handle();
    state.create_context(cx, handle, flags);
    with_stack(|stack| stack.push(handle));
    out.set(handle)
}

fn synchronise(cx: &Cx<'_>, handle: Handle) -> Result {
    let work = unawaited(&mut state().context(handle)?.unfinished);
    cx.finish(&work)
}

/// A `CUctxCreateParams`.
#[repr(C)]
struct CreateParams {
    affinities: *const c_void,
    affinity_count: c_int,
    graphics: *const c_void,
}

const AFFINITY: &str = "contexts with execution affinity or shared with graphics";

entries! {
    Initialised [cuDevicePrimaryCtxRetain] (cx, out: Out<Handle>, device: Device) {
        device.check()?;
        out.set(Handle::PRIMARY_CONTEXT)?;
        let mut state = state();
        state.primary_retains += 1;
        if !state.contexts.contains_key(&Handle::PRIMARY_CONTEXT) {
            let flags = state.primary_flags;
            state.create_context(cx, Handle::PRIMARY_CONTEXT, flags);
        }
    }
    Initialised [cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2] (cx, device: Device) {
        device.check()?;
        let mut state = state();
        state.primary_retains = state.primary_retains.checked_sub(1).ok_or(Error::InvalidContext)?;
        if state.primary_retains == 0 {
            destroy(cx, state, Handle::PRIMARY_CONTEXT);
        }
    }
    Initialised [cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2] (cx, device: Device) {
        device.check()?;
        destroy(cx, state(), Handle::PRIMARY_CONTEXT);
    }
    Initialised [cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2]
    (_, device: Device, flags: c_uint) {
        device.check()?;
        let mut state = state();
        state.primary_flags = flags;
        if let Ok(context) = state.context(Handle::PRIMARY_CONTEXT) {
            context.flags = flags;
        }
    }
    Initialised [cuDevicePrimaryCtxGetState]
    (_, device: Device, flags: Out<c_uint>, is_active: Out<c_int>) {
        device.check()?;
        let mut state = state();
        let active = state.context(Handle::PRIMARY_CONTEXT).map(|context| context.flags);
        flags.set(active.unwrap_or(state.primary_flags))?;
        is_active.set(active.is_ok().into())?;
    }
    Healthy [cuCtxCreate_v2] (cx, out: Out<Handle>, flags: c_uint, device: Device) {
        create(cx, &out, flags, device)?;
    }
    Healthy [cuCtxCreate_v3]
    (cx, out: Out<Handle>, _affinities: *const c_void, count: c_int, flags: c_uint, device: Device) {
        if count != 0 {
            return Err(cx.refuse(AFFINITY));
        }
        create(cx, &out, flags, device)?;
    }
    Healthy [cuCtxCreate_v4]
    (cx, out: Out<Handle>, params: In<CreateParams>, flags: c_uint, device: Device) {
        if params.get(0).is_ok_and(|params| params.affinity_count != 0 || !params.graphics.is_null()) {
            return Err(cx.refuse(AFFINITY));
        }
        create(cx, &out, flags, device)?;
    }
    Initialised [cuCtxDestroy, cuCtxDestroy_v2] (cx, handle: Handle) {
        require(handle != Handle::NULL)?;
        let state = state();
        if handle == Handle::PRIMARY_CONTEXT || !state.contexts.contains_key(&handle) {
            return Err(Error::InvalidContext);
        }
        if state.current() == Ok(handle) {
            with_stack(SmallVec::pop);
        }
        destroy(cx, state, handle);
    }
    Initialised [cuCtxPushCurrent, cuCtxPushCurrent_v2] (_, handle: Handle) {
        state().check_context(handle)?;
        with_stack(|stack| stack.push(handle));
    }
    Initialised [cuCtxPopCurrent, cuCtxPopCurrent_v2] (_, popped: Out<Handle>) {
        popped.set_if_wanted(with_stack(SmallVec::pop).ok_or(Error::InvalidContext)?);
    }
    Initialised [cuCtxSetCurrent] (_, handle: Handle) {
        let new = (handle != Handle::NULL).then_some(handle);
        new.map_or(Ok(()), |new| state().check_context(new))?;
        with_stack(|stack| {
            stack.pop();
            stack.extend(new);
        });
    }
    Initialised [cuCtxGetCurrent] (_, out: Out<Handle>) {
        out.set(with_stack(|stack| stack.last().copied()).unwrap_or(Handle::NULL))?;
    }
    Initialised [cuCtxGetDevice] (_, device: Out<Device>) {
        state().current()?;
        device.set(Device::ONLY)?;
    }
    Initialised [cuCtxGetDevice_v2] (_, device: Out<Device>, handle: Handle) {
        state().context(handle)?;
        device.set(Device::ONLY)?;
    }
    Healthy [cuCtxSynchronize] (cx) {
        synchronise(cx, Handle::NULL)?;
    }
    Healthy [cuCtxSynchronize_v2] (cx, handle: Handle) {
        synchronise(cx, handle)?;
    }
    Initialised [cuCtxGetId] (_, handle: Handle, id: Out<Handle>) {
        id.set(state().context(handle)?.id)?;
    }
    Initialised [cuCtxGetApiVersion] (_, handle: Handle, version: Out<c_uint>) {
        state().context(handle)?;
        version.set(3020)?;
    }
    Initialised [cuCtxGetFlags] (_, flags: Out<c_uint>) {
        flags.set(state().context(Handle::NULL)?.flags)?;
    }
    Initialised [cuCtxSetFlags] (_, flags: c_uint) {
        state().context(Handle::NULL)?.flags = flags;
    }
    Healthy [cuCtxGetLimit] (_, value: Out<usize>, which: c_uint) {
        let limits = state().context(Handle::NULL)?.limits;
        value.set(*limits.get(which as usize).ok_or(Error::UnsupportedLimit)?)?;
    }
    Healthy [cuCtxSetLimit] (_, which: c_uint, value: usize) {
        let mut state = state();
        let limits = &mut state.context(Handle::NULL)?.limits;
        *limits.get_mut(which as usize).ok_or(Error::UnsupportedLimit)? = value;
    }
    Healthy [cuCtxGetCacheConfig] (_, config: Out<c_int>) {
        config.set(state().context(Handle::NULL)?.cache_config)?;
    }
    Healthy [cuCtxSetCacheConfig] (_, config: c_int) {
        state().context(Handle::NULL)?.cache_config = config;
    }
}
