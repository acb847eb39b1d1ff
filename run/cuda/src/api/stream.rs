//! Streams.

use crate::{
    context::Context,
    device::Device,
    entry::Cx,
    error::{Result, require},
    state::state,
    stream::{AttributeValue, Stream},
    sys::*,
};
use inflight_cuda_rules::{Commands, StreamKind};
use inflight_intercept::{Handle, In, Out};
use inflight_simulator::Ticket;
use std::ffi::{c_int, c_uint};

/// The least priority and the greatest.
const PRIORITIES: [c_int; 2] = [0, -5];

fn create(cx: &Cx<'_>, out: &Out<Handle<Stream>>, flags: c_uint, priority: c_int) -> Result {
    require(flags & !CU_STREAM_NON_BLOCKING == 0)?;
    out.check()?;
    let mut state = state();
    let name = format!("stream {}", state.created_streams + 1);
    let priority = priority.clamp(PRIORITIES[1], PRIORITIES[0]);
    let handle = state.add_stream(cx, StreamKind::of_flags(flags), priority, name)?;
    state.created_streams += 1;
    Ok(out.set(handle)?)
}

/// What a wait on a stream, or a query of it, covers.
fn awaited(cx: &Cx<'_>, stream: Handle<Stream>) -> Result<Commands<Ticket>> {
    let mut state = state();
    let target = state.uncaptured(cx, stream)?;
    state.captures.check_unsafe()?;
    state.work_of(target)
}

entries! {
    Healthy [cuStreamCreate] (cx, out: Out<Handle<Stream>>, flags: c_uint) {
        create(cx, &out, flags, 0)?;
    }
    Healthy [cuStreamCreateWithPriority] (cx, out: Out<Handle<Stream>>, flags: c_uint, priority: c_int) {
        create(cx, &out, flags, priority)?;
    }
    Healthy [cuStreamDestroy, cuStreamDestroy_v2] (_, stream: Handle<Stream>) {
        let mut state = state();
        let stream = state.streams.remove(stream)?;
        state.captures.abandon(stream.id);
    }
    Healthy [cuStreamSynchronize, cuStreamSynchronize_ptsz] (cx, stream: Handle<Stream>) {
        cx.finish(&awaited(cx, stream)?)?;
    }
    Healthy [cuStreamQuery, cuStreamQuery_ptsz] (cx, stream: Handle<Stream>) {
        cx.poll(&awaited(cx, stream)?)?;
    }
    Healthy [cuStreamGetFlags, cuStreamGetFlags_ptsz] (cx, stream: Handle<Stream>, flags: Out<c_uint>) {
        flags.set((state().stream(cx, stream)?.id.kind == StreamKind::NonBlocking).into())?;
    }
    Healthy [cuStreamGetPriority, cuStreamGetPriority_ptsz]
    (cx, stream: Handle<Stream>, priority: Out<c_int>) {
        priority.set(state().stream(cx, stream)?.priority)?;
    }
    Healthy [cuStreamGetId, cuStreamGetId_ptsz] (cx, stream: Handle<Stream>, id: Out<u64>) {
        id.set(state().stream(cx, stream)?.id.queue.0.into())?;
    }
    Healthy [cuStreamGetDevice, cuStreamGetDevice_ptsz] (cx, stream: Handle<Stream>, device: Out<Device>) {
        let mut state = state();
        let context = state.stream(cx, stream)?.context;
        device.set(state.context(context)?.device)?;
    }
    Healthy [cuStreamGetCtx, cuStreamGetCtx_ptsz] (cx, stream: Handle<Stream>, context: Out<Handle<Context>>) {
        context.set(state().stream(cx, stream)?.context)?;
    }
    Healthy [cuStreamGetCtx_v2, cuStreamGetCtx_v2_ptsz]
    (cx, stream: Handle<Stream>, context: Out<Handle<Context>>, green: Out<Handle<Context>>) {
        context.set_if_wanted(state().stream(cx, stream)?.context);
        green.set_if_wanted(Handle::NULL);
    }
    // Green contexts cannot be made.
    Healthy [cuStreamGetGreenCtx] (cx, stream: Handle<Stream>, green: Out<Handle<Context>>) {
        state().stream(cx, stream)?;
        green.set(Handle::NULL)?;
    }
    Healthy [cuStreamSetAttribute, cuStreamSetAttribute_ptsz]
    (cx, stream: Handle<Stream>, which: u32, value: In<AttributeValue>) {
        let (mut state, value) = (state(), value.get(0)?);
        let stream = state.stream(cx, stream)?;
        if which == CU_LAUNCH_ATTRIBUTE_PRIORITY {
            stream.priority = (value[0] as c_int).clamp(PRIORITIES[1], PRIORITIES[0]);
        }
        stream.attributes.insert(which, value);
    }
    Healthy [cuStreamGetAttribute, cuStreamGetAttribute_ptsz]
    (cx, stream: Handle<Stream>, which: u32, value: Out<AttributeValue>) {
        let mut state = state();
        let stream = state.stream(cx, stream)?;
        value.set(stream.attributes.get(&which).copied().unwrap_or_default())?;
        if which == CU_LAUNCH_ATTRIBUTE_PRIORITY {
            value.cast().set(stream.priority)?;
        }
    }
    Healthy [cuStreamCopyAttributes, cuStreamCopyAttributes_ptsz]
    (cx, to: Handle<Stream>, from: Handle<Stream>) {
        let mut state = state();
        let attributes = state.stream(cx, from)?.attributes.clone();
        state.stream(cx, to)?.attributes = attributes;
    }
    Healthy [cuCtxGetStreamPriorityRange] (_, least: Out<c_int>, greatest: Out<c_int>) {
        state().current()?;
        least.set_if_wanted(PRIORITIES[0]);
        greatest.set_if_wanted(PRIORITIES[1]);
    }
}
