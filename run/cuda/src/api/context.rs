//! Contexts, and each thread's stack of them.

use crate::{
    context::{Context, with_stack},
    device::Device,
    entry::Cx,
    error::{Error, Result, require},
    memory::owners,
    state::{State, state},
    sys::*,
};
use inflight_intercept::{Handle, In, Out};
use inflight_simulator::Freeing;
use smallvec::SmallVec;
use std::{
    ffi::{c_int, c_uint, c_void},
    sync::MutexGuard,
};

fn add(cx: &Cx<'_>, state: &mut State, handle: Handle<Context>, context: Context) {
    // The device counts as reached from here on.
    cx.now();
    state.contexts.insert(handle, context);
}

fn is_primary(handle: Handle<Context>) -> bool {
    Device::all().any(|device| Context::primary(device) == handle)
}

/// Fails unless the program may make `handle` current. A primary context outlives a reset.
fn check(handle: Handle<Context>) -> Result {
    let is_valid = is_primary(handle) || state().contexts.contains_key(&handle);
    is_valid.then_some(()).ok_or(Error::InvalidContext)
}

/// Ends a context: its handles at once, and its memory when its work has finished.
fn destroy(cx: &Cx<'_>, mut state: MutexGuard<'_, State>, handle: Handle<Context>) {
    let Some(context) = state.contexts.remove(&handle) else {
        return;
    };
    state.captures.abandon_context(handle);
    state.streams.retain(|stream| stream.context != handle);
    state.default_streams.retain(|key, _| key.0 != handle);
    state.events.retain(|event| event.context != handle);
    state.modules.retain(|module| module.context != handle);
    state.functions.retain(|it| it.context != handle);
    for library in state.modules.values() {
        library.variables.remove(&handle);
    }
    let owned: Vec<_> = owners()
        .extract_if(|_, owner| owner.context == handle)
        .collect();
    drop(state);
    // A fault does not stop a context from being destroyed.
    let _ = cx.finish(&context.order.all_work());
    for (address, _) in owned {
        let _ = cx.free(address, Freeing::MayWait);
    }
}

fn create(cx: &Cx<'_>, out: &Out<Handle<Context>>, flags: c_uint, device: Device) -> Result {
    device.check()?;
    out.check()?;
    let handle = Handle::unique();
    add(cx, &mut state(), handle, Context::new(device, flags));
    with_stack(|stack| stack.push(handle));
    Ok(out.set(handle)?)
}

fn synchronise(cx: &Cx<'_>, handle: Handle<Context>) -> Result {
    let mut state = state();
    let handle = handle.optional().map_or_else(|| state.current(), Ok)?;
    state.captures.check_context(handle)?;
    let work = state.all_work(handle)?;
    drop(state);
    cx.finish(&work)
}

fn set_peer(peer: Handle<Context>, is_enabled: bool) -> Result {
    let mut state = state();
    let peer = state
        .context(peer.optional().ok_or(Error::InvalidContext)?)?
        .device;
    let context = state.context(Handle::NULL)?;
    if peer == context.device {
        return Err(Error::PeerAccessUnsupported);
    } else if context.peers.contains(peer) == is_enabled {
        return Err(if is_enabled {
            Error::PeerAccessEnabled
        } else {
            Error::PeerAccessNotEnabled
        });
    }
    context.peers.set(peer, is_enabled);
    Ok(())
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
    Initialised [cuDevicePrimaryCtxRetain] (cx, out: Out<Handle<Context>>, device: Device) {
        let mut state = state();
        let flags = state.device(device)?.primary_flags;
        let handle = Context::primary(device);
        out.set(handle)?;
        state.device(device)?.primary_retains += 1;
        if !state.contexts.contains_key(&handle) {
            add(cx, &mut state, handle, Context::new(device, flags));
        }
    }
    Initialised [cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2] (cx, device: Device) {
        let mut state = state();
        let retains = &mut state.device(device)?.primary_retains;
        *retains = retains.checked_sub(1).ok_or(Error::InvalidContext)?;
        if *retains == 0 {
            destroy(cx, state, Context::primary(device));
        }
    }
    Initialised [cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2] (cx, device: Device) {
        device.check()?;
        destroy(cx, state(), Context::primary(device));
    }
    Initialised [cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2]
    (_, device: Device, flags: c_uint) {
        let mut state = state();
        state.device(device)?.primary_flags = flags;
        if let Ok(context) = state.context(Context::primary(device)) {
            context.flags = flags;
        }
    }
    Initialised [cuDevicePrimaryCtxGetState]
    (_, device: Device, flags: Out<c_uint>, is_active: Out<c_int>) {
        let mut state = state();
        let inactive = state.device(device)?.primary_flags;
        let active = state.context(Context::primary(device)).map(|context| context.flags);
        flags.set(active.unwrap_or(inactive))?;
        is_active.set(active.is_ok().into())?;
    }
    Healthy [cuCtxEnablePeerAccess] (_, peer: Handle<Context>, flags: c_uint) {
        require(flags == 0)?;
        set_peer(peer, true)?;
    }
    Healthy [cuCtxDisablePeerAccess] (_, peer: Handle<Context>) {
        set_peer(peer, false)?;
    }
    // These are about caches and banks, of which there are none.
    Healthy [cuCtxResetPersistingL2Cache, cuCtxSetSharedMemConfig] (_) {
        state().current()?;
    }
    Healthy [cuCtxGetSharedMemConfig] (_, config: Out<u32>) {
        state().current()?;
        config.set(CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE)?;
    }
    Healthy [cuCtxCreate_v2] (cx, out: Out<Handle<Context>>, flags: c_uint, device: Device) {
        create(cx, &out, flags, device)?;
    }
    Healthy [cuCtxCreate_v3]
    (cx, out: Out<Handle<Context>>, _affinities: *const c_void, count: c_int, flags: c_uint, device: Device) {
        if count != 0 {
            return Err(cx.refuse(AFFINITY));
        }
        create(cx, &out, flags, device)?;
    }
    Healthy [cuCtxCreate_v4]
    (cx, out: Out<Handle<Context>>, params: In<CreateParams>, flags: c_uint, device: Device) {
        if params.get(0).is_ok_and(|params| params.affinity_count != 0 || !params.graphics.is_null()) {
            return Err(cx.refuse(AFFINITY));
        }
        create(cx, &out, flags, device)?;
    }
    Initialised [cuCtxDestroy, cuCtxDestroy_v2] (cx, handle: Handle<Context>) {
        require(handle != Handle::NULL)?;
        let state = state();
        if is_primary(handle) || !state.contexts.contains_key(&handle) {
            return Err(Error::InvalidContext);
        }
        if state.current() == Ok(handle) {
            with_stack(SmallVec::pop);
        }
        destroy(cx, state, handle);
    }
    Initialised [cuCtxPushCurrent, cuCtxPushCurrent_v2] (_, handle: Handle<Context>) {
        check(handle)?;
        with_stack(|stack| stack.push(handle));
    }
    Initialised [cuCtxPopCurrent, cuCtxPopCurrent_v2] (_, popped: Out<Handle<Context>>) {
        popped.set_if_wanted(with_stack(SmallVec::pop).ok_or(Error::InvalidContext)?);
    }
    Initialised [cuCtxSetCurrent] (_, handle: Handle<Context>) {
        let new = handle.optional();
        new.map_or(Ok(()), check)?;
        with_stack(|stack| {
            stack.pop();
            stack.extend(new);
        });
    }
    Initialised [cuCtxGetCurrent] (_, out: Out<Handle<Context>>) {
        out.set(with_stack(|stack| stack.last().copied()).unwrap_or(Handle::NULL))?;
    }
    Initialised [cuCtxGetDevice] (_, device: Out<Device>) {
        device.set(state().context(Handle::NULL)?.device)?;
    }
    Initialised [cuCtxGetDevice_v2] (_, device: Out<Device>, handle: Handle<Context>) {
        device.set(state().context(handle)?.device)?;
    }
    Healthy [cuCtxSynchronize] (cx) {
        synchronise(cx, Handle::NULL)?;
    }
    Healthy [cuCtxSynchronize_v2] (cx, handle: Handle<Context>) {
        synchronise(cx, handle)?;
    }
    Initialised [cuCtxGetId] (_, handle: Handle<Context>, id: Out<Handle<Context>>) {
        id.set(state().context(handle)?.id)?;
    }
    Initialised [cuCtxGetApiVersion] (_, handle: Handle<Context>, version: Out<c_uint>) {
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
    Healthy [cuCtxGetCacheConfig] (_, config: Out<u32>) {
        config.set(state().context(Handle::NULL)?.cache_config)?;
    }
    Healthy [cuCtxSetCacheConfig] (_, config: u32) {
        state().context(Handle::NULL)?.cache_config = config;
    }
}
