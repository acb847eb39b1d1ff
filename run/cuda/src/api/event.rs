//! Events. Each recording is a marker of its own, and a wait binds to the current one.

use crate::{
    entry::Cx,
    error::{Error, Result, require},
    graph::Action,
    state::state,
    stream::{Event, Recording, Stream},
    sys::*,
};
use inflight_intercept::{Handle, Out};
use inflight_simulator::{Ticket, Work};
use std::ffi::c_uint;

/// What a wait on an event, or a query of it, covers.
fn awaited(cx: &Cx<'_>, event: Handle<Event>) -> Result<Option<Ticket>> {
    let mut state = state();
    let recording = state.events.get(event)?.recording.clone();
    let marker = state.marker(cx, recording)?;
    state.captures.check_unsafe()?;
    Ok(marker)
}

fn record(cx: &Cx<'_>, event: Handle<Event>, stream: Handle<Stream>, flags: c_uint) -> Result {
    require(flags & !CU_EVENT_RECORD_EXTERNAL == 0)?;
    let mut state = state();
    let context = state.events.get(event)?.context;
    let target = state.target(cx, stream)?;
    if context != target.context {
        return Err(Error::InvalidHandle);
    } else if flags == CU_EVENT_RECORD_EXTERNAL {
        return state.capture(cx, target, Action::Record(event));
    }
    let recording = match state.captures.of(target.id) {
        Some(capture) => Recording::Captured(capture.record(target.id)?),
        None => Recording::Marker(state.enqueue(cx, target, Work::Marker, None)?),
    };
    state.events.get(event)?.recording = recording;
    Ok(())
}

entries! {
    Healthy [cuEventCreate] (_, out: Out<Handle<Event>>, flags: c_uint) {
        require(flags & !(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS) == 0)?;
        require(flags & (CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING) != CU_EVENT_INTERPROCESS)?;
        let mut state = state();
        let event = Event {
            context: state.current()?,
            is_timed: flags & CU_EVENT_DISABLE_TIMING == 0,
            recording: Recording::None,
        };
        out.check()?;
        out.set(state.events.add(event))?;
    }
    Healthy [cuEventDestroy, cuEventDestroy_v2] (_, event: Handle<Event>) {
        state().events.remove(event)?;
    }
    Healthy [cuEventRecord, cuEventRecord_ptsz] (cx, event: Handle<Event>, stream: Handle<Stream>) {
        record(cx, event, stream, 0)?;
    }
    Healthy [cuEventRecordWithFlags, cuEventRecordWithFlags_ptsz]
    (cx, event: Handle<Event>, stream: Handle<Stream>, flags: c_uint) {
        record(cx, event, stream, flags)?;
    }
    Healthy [cuStreamWaitEvent, cuStreamWaitEvent_ptsz]
    (cx, stream: Handle<Stream>, event: Handle<Event>, flags: c_uint) {
        require(flags & !CU_EVENT_WAIT_EXTERNAL == 0)?;
        let mut state = state();
        let recording = state.events.get(event)?.recording.clone();
        let target = state.target(cx, stream)?;
        if flags == CU_EVENT_WAIT_EXTERNAL {
            return state.capture(cx, target, Action::Wait(event));
        }
        state.follow(cx, target, recording)?;
    }
    Healthy [cuEventQuery] (cx, event: Handle<Event>) {
        cx.poll(awaited(cx, event)?.as_slice())?;
    }
    Healthy [cuEventSynchronize] (cx, event: Handle<Event>) {
        cx.finish(awaited(cx, event)?.as_slice())?;
    }
    Healthy [cuEventElapsedTime, cuEventElapsedTime_v2]
    (cx, milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) {
        let timed = |event| {
            let mut state = state();
            let &mut Event { context, is_timed, ref recording } = state.events.get(event)?;
            let recording = recording.clone();
            let marker = state.marker(cx, recording)?.filter(|_| is_timed);
            marker.map(|marker| (context, marker)).ok_or(Error::InvalidHandle)
        };
        let [(first, start), (second, end)] = [timed(start)?, timed(end)?];
        if first != second {
            return Err(Error::InvalidHandle);
        }
        let both = [start, end];
        cx.poll(&both)?;
        let [Some(start), Some(end)] = both.map(|marker| marker.stamps()) else {
            return Err(Error::NotReady);
        };
        milliseconds.set((end.end.0.wrapping_sub(start.end.0) as i64 as f64 / 1e6) as f32)?;
    }
}
