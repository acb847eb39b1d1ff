//! Streams.

use crate::{
    context::Context,
    device::Device,
    entry::Cx,
    error::{Result, require},
    state::state,
    stream::Stream,
    sys::*,
};
use inflight_cuda_rules::StreamKind;
use inflight_intercept::{Handle, Out};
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

entries! {
    Healthy [cuStreamCreate] (cx, out: Out<Handle<Stream>>, flags: c_uint) {
        create(cx, &out, flags, 0)?;
    }
    Healthy [cuStreamCreateWithPriority] (cx, out: Out<Handle<Stream>>, flags: c_uint, priority: c_int) {
        create(cx, &out, flags, priority)?;
    }
    Healthy [cuStreamDestroy, cuStreamDestroy_v2] (_, stream: Handle<Stream>) {
        state().streams.remove(stream)?;
    }
    Healthy [cuStreamSynchronize, cuStreamSynchronize_ptsz] (cx, stream: Handle<Stream>) {
        let work = state().work_of(cx, stream)?;
        cx.finish(&work)?;
    }
    Healthy [cuStreamQuery, cuStreamQuery_ptsz] (cx, stream: Handle<Stream>) {
        let work = state().work_of(cx, stream)?;
        cx.poll(&work)?;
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
        state().stream(cx, stream)?;
        device.set(Device::ONLY)?;
    }
    Healthy [cuStreamGetCtx, cuStreamGetCtx_ptsz] (cx, stream: Handle<Stream>, context: Out<Handle<Context>>) {
        context.set(state().stream(cx, stream)?.context)?;
    }
    Healthy [cuStreamGetCtx_v2, cuStreamGetCtx_v2_ptsz]
    (cx, stream: Handle<Stream>, context: Out<Handle<Context>>, green: Out<Handle<Context>>) {
        context.set_if_wanted(state().stream(cx, stream)?.context);
        green.set_if_wanted(Handle::NULL);
    }
    // A capture cannot begin.
    Healthy [cuStreamIsCapturing, cuStreamIsCapturing_ptsz]
    (cx, stream: Handle<Stream>, status: Out<c_int>) {
        state().stream(cx, stream)?;
        status.set(0)?;
    }
    Healthy [cuCtxGetStreamPriorityRange] (_, least: Out<c_int>, greatest: Out<c_int>) {
        state().current()?;
        least.set_if_wanted(PRIORITIES[0]);
        greatest.set_if_wanted(PRIORITIES[1]);
    }
}
