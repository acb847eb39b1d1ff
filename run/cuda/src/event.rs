//! Events. Each recording is a marker of its own, and a wait binds to the current one.

use crate::{
    entry::{Cx, Out, require},
    error::{Error, Result},
    state::{Handle, state},
};
use inflight_simulator::{Submission, Ticket, Work};
use std::ffi::c_uint;

const BLOCKING_SYNC: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
const INTERPROCESS: c_uint = 4;

pub struct Event {
    pub context: Handle,
    is_timed: bool,
    recording: Option<Ticket>,
}

fn recording(cx: &Cx<'_>, event: Handle) -> Result<Option<Ticket>> {
    Ok(state().events.get(cx, event)?.recording.clone())
}

fn record(cx: &Cx<'_>, event: Handle, stream: Handle) -> Result {
    let mut state = state();
    let context = state.events.get(cx, event)?.context;
    if context != state.stream(cx, stream)?.context {
        return Err(Error::InvalidHandle);
    }
    let marker = state.enqueue(cx, stream, Work::Marker)?;
    state.events.get(cx, event)?.recording = Some(marker);
    Ok(())
}

entries! {
    Healthy [cuEventCreate] (_, out: Out<Handle>, flags: c_uint) {
        require(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS) == 0)?;
        require(flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS)?;
        let mut state = state();
        let event = Event {
            context: state.current()?,
            is_timed: flags & DISABLE_TIMING == 0,
            recording: None,
        };
        let handle = state.new_handle();
        out.set(handle)?;
        state.events.live.insert(handle, event);
    }
    Healthy [cuEventDestroy, cuEventDestroy_v2] (cx, event: Handle) {
        state().events.take(cx, event)?;
    }
    Healthy [cuEventRecord, cuEventRecord_ptsz] (cx, event: Handle, stream: Handle) {
        record(cx, event, stream)?;
    }
    Healthy [cuEventRecordWithFlags, cuEventRecordWithFlags_ptsz]
    (cx, event: Handle, stream: Handle, flags: c_uint) {
        // The one flag is for captures.
        require(flags == 0)?;
        record(cx, event, stream)?;
    }
    Healthy [cuStreamWaitEvent, cuStreamWaitEvent_ptsz]
    (cx, stream: Handle, event: Handle, flags: c_uint) {
        require(flags == 0)?;
        let mut wait = Submission::new(cx.site(), Work::Marker);
        wait.after.extend(recording(cx, event)?);
        // SAFETY: a marker has no address.
        unsafe { state().submit(cx, stream, wait) }?;
    }
    Healthy [cuEventQuery] (cx, event: Handle) {
        cx.poll(recording(cx, event)?.as_slice())?;
    }
    Healthy [cuEventSynchronize] (cx, event: Handle) {
        cx.finish(recording(cx, event)?.as_slice())?;
    }
    Healthy [cuEventElapsedTime, cuEventElapsedTime_v2]
    (cx, milliseconds: Out<f32>, start: Handle, end: Handle) {
        let timed = |event| {
            let mut state = state();
            let event = state.events.get(cx, event)?;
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
