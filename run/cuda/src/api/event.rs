//! Events. Each recording is a marker of its own, and a wait binds to the current one.

use crate::{
    entry::Cx,
    error::{Error, Result, require},
    state::state,
    stream::{Event, Stream},
    sys::*,
};
use inflight_intercept::{Handle, Out};
use inflight_simulator::{Submission, Ticket, Work};
use std::ffi::c_uint;

fn recording(event: Handle<Event>) -> Result<Option<Ticket>> {
    Ok(state().events.get(event)?.recording.clone())
}

fn record(cx: &Cx<'_>, event: Handle<Event>, stream: Handle<Stream>) -> Result {
    let mut state = state();
    let context = state.events.get(event)?.context;
    if context != state.stream(cx, stream)?.context {
        return Err(Error::InvalidHandle);
    }
    let marker = state.enqueue(cx, stream, Work::Marker)?;
    state.events.get(event)?.recording = Some(marker);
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
            recording: None,
        };
        out.check()?;
        out.set(state.events.add(event))?;
    }
    Healthy [cuEventDestroy, cuEventDestroy_v2] (_, event: Handle<Event>) {
        state().events.remove(event)?;
    }
    Healthy [cuEventRecord, cuEventRecord_ptsz] (cx, event: Handle<Event>, stream: Handle<Stream>) {
        record(cx, event, stream)?;
    }
    Healthy [cuEventRecordWithFlags, cuEventRecordWithFlags_ptsz]
    (cx, event: Handle<Event>, stream: Handle<Stream>, flags: c_uint) {
        // The one flag is for captures.
        require(flags == 0)?;
        record(cx, event, stream)?;
    }
    Healthy [cuStreamWaitEvent, cuStreamWaitEvent_ptsz]
    (cx, stream: Handle<Stream>, event: Handle<Event>, flags: c_uint) {
        require(flags == 0)?;
        let mut wait = Submission::new(cx.site(), Work::Marker);
        wait.after.extend(recording(event)?);
        // SAFETY: a marker has no address.
        unsafe { state().submit(cx, stream, wait) }?;
    }
    Healthy [cuEventQuery] (cx, event: Handle<Event>) {
        cx.poll(recording(event)?.as_slice())?;
    }
    Healthy [cuEventSynchronize] (cx, event: Handle<Event>) {
        cx.finish(recording(event)?.as_slice())?;
    }
    Healthy [cuEventElapsedTime, cuEventElapsedTime_v2]
    (cx, milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) {
        let timed = |event| {
            let mut state = state();
            let event = state.events.get(event)?;
            event.recording.clone().filter(|_| event.is_timed).ok_or(Error::InvalidHandle)
        };
        let both = [timed(start)?, timed(end)?];
        cx.poll(&both)?;
        let [Some(start), Some(end)] = both.map(|marker| marker.stamps()) else {
            return Err(Error::NotReady);
        };
        milliseconds.set((end.end.0.wrapping_sub(start.end.0) as i64 as f64 / 1e6) as f32)?;
    }
}
