//! Streams, and the order that the legacy stream puts between them.

use crate::{
    device::Device,
    entry::{Cx, Out, require},
    error::{Error, Result},
    state::{Handle, State, state},
};
use inflight_model::{Order, QueueId};
use inflight_simulator::{Submission, Ticket, Work};
use rustc_hash::FxHashMap;
use std::{
    ffi::{c_int, c_uint},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const NON_BLOCKING: c_uint = 1;
/// The least priority and the greatest. They are hints, and change no schedule.
const PRIORITIES: [c_int; 2] = [0, -5];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    /// Its work follows all earlier work of the context's blocking streams.
    Legacy,
    /// Its work follows all earlier work of the legacy stream.
    Blocking,
    NonBlocking,
}

pub struct Stream {
    pub context: Handle,
    queue: QueueId,
    sort: Sort,
    priority: c_int,
    last: Option<Ticket>,
}

/// A number for this thread that no later thread has.
fn thread_number() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}

impl State {
    fn add_stream(
        &mut self,
        cx: &Cx<'_>,
        sort: Sort,
        priority: c_int,
        name: String,
    ) -> Result<Handle> {
        let stream = Stream {
            context: self.current()?,
            queue: cx.add_queue(Order::InOrder, name),
            sort,
            priority: priority.clamp(PRIORITIES[1], PRIORITIES[0]),
            last: None,
        };
        let handle = self.new_handle();
        self.streams.live.insert(handle, stream);
        Ok(handle)
    }

    /// The stream that a handle means in this call.
    #[inline]
    pub fn stream(&mut self, cx: &Cx<'_>, handle: Handle) -> Result<&mut Stream> {
        let handle = self.resolve(cx, handle)?;
        self.streams.get(cx, handle)
    }

    #[inline]
    fn resolve(&mut self, cx: &Cx<'_>, handle: Handle) -> Result<Handle> {
        let thread = match handle {
            Handle::NULL => cx.is_per_thread.then(thread_number),
            Handle::LEGACY_STREAM => None,
            Handle::PER_THREAD_STREAM => Some(thread_number()),
            _ => return Ok(handle),
        };
        if let Some(handle) = self.context(Handle::NULL)?.default_streams.get(&thread) {
            return Ok(*handle);
        }
        let handle = match thread {
            Some(thread) => {
                self.add_stream(cx, Sort::Blocking, 0, format!("thread {thread}'s stream"))
            }
            None => self.add_stream(cx, Sort::Legacy, 0, "the legacy stream".into()),
        }?;
        self.context(Handle::NULL)?
            .default_streams
            .insert(thread, handle);
        Ok(handle)
    }

    /// Puts work that touches no pageable memory on a stream.
    #[inline]
    pub fn enqueue(&mut self, cx: &Cx<'_>, stream: Handle, work: Work) -> Result<Ticket> {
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
        stream: Handle,
        mut submission: Submission,
    ) -> Result<Ticket> {
        let handle = self.resolve(cx, stream)?;
        let stream = self.streams.get(cx, handle)?;
        let context = self
            .contexts
            .get_mut(&stream.context)
            .ok_or(Error::InvalidContext)?;
        match stream.sort {
            Sort::Legacy if !context.since_legacy.is_empty() => {
                submission
                    .after
                    .extend(std::mem::take(&mut context.since_legacy).into_values());
            }
            Sort::Blocking if !context.since_legacy.contains_key(&stream.queue) => {
                submission.after.extend(context.last_legacy.clone());
            }
            _ => {}
        }
        // SAFETY: the caller's promise.
        let ticket = unsafe { cx.submit(stream.queue, submission) };
        match stream.sort {
            Sort::Legacy => context.last_legacy = Some(ticket.clone()),
            Sort::Blocking => drop(context.since_legacy.insert(stream.queue, ticket.clone())),
            Sort::NonBlocking => {}
        }
        context.unfinished.insert(stream.queue, ticket.clone());
        Ok(stream.last.insert(ticket).clone())
    }

    /// What a wait on a stream waits for.
    pub fn work_of(&mut self, cx: &Cx<'_>, stream: Handle) -> Result<Vec<Ticket>> {
        let stream = self.stream(cx, stream)?;
        let (sort, context) = (stream.sort, stream.context);
        let mut work = Vec::from_iter(stream.last.clone());
        if sort == Sort::Legacy {
            work.extend(unawaited(&mut self.context(context)?.since_legacy));
        }
        Ok(work)
    }
}

/// Forgets the last commands that the host has waited for, and gives the others.
pub fn unawaited(last: &mut FxHashMap<QueueId, Ticket>) -> Vec<Ticket> {
    last.retain(|_, ticket| !ticket.is_awaited());
    last.shrink_to(16.max(2 * last.len()));
    last.values().cloned().collect()
}

fn create(cx: &Cx<'_>, out: &Out<Handle>, flags: c_uint, priority: c_int) -> Result {
    require(flags & !NON_BLOCKING == 0).and(out.check())?;
    let sort = if flags == NON_BLOCKING {
        Sort::NonBlocking
    } else {
        Sort::Blocking
    };
    let mut state = state();
    let name = format!("stream {}", state.created_streams + 1);
    let handle = state.add_stream(cx, sort, priority, name)?;
    state.created_streams += 1;
    out.set(handle)
}

entries! {
    Healthy [cuStreamCreate] (cx, out: Out<Handle>, flags: c_uint) {
        create(cx, &out, flags, 0)?;
    }
    Healthy [cuStreamCreateWithPriority] (cx, out: Out<Handle>, flags: c_uint, priority: c_int) {
        create(cx, &out, flags, priority)?;
    }
    Healthy [cuStreamDestroy, cuStreamDestroy_v2] (cx, stream: Handle) {
        state().streams.take(cx, stream)?;
    }
    Healthy [cuStreamSynchronize, cuStreamSynchronize_ptsz] (cx, stream: Handle) {
        let work = state().work_of(cx, stream)?;
        cx.finish(&work)?;
    }
    Healthy [cuStreamQuery, cuStreamQuery_ptsz] (cx, stream: Handle) {
        let work = state().work_of(cx, stream)?;
        cx.poll(&work)?;
    }
    Healthy [cuStreamGetFlags, cuStreamGetFlags_ptsz] (cx, stream: Handle, flags: Out<c_uint>) {
        flags.set((state().stream(cx, stream)?.sort == Sort::NonBlocking).into())?;
    }
    Healthy [cuStreamGetPriority, cuStreamGetPriority_ptsz]
    (cx, stream: Handle, priority: Out<c_int>) {
        priority.set(state().stream(cx, stream)?.priority)?;
    }
    Healthy [cuStreamGetId, cuStreamGetId_ptsz] (cx, stream: Handle, id: Out<u64>) {
        id.set(state().stream(cx, stream)?.queue.0.into())?;
    }
    Healthy [cuStreamGetDevice, cuStreamGetDevice_ptsz] (cx, stream: Handle, device: Out<Device>) {
        state().stream(cx, stream)?;
        device.set(Device::ONLY)?;
    }
    Healthy [cuStreamGetCtx, cuStreamGetCtx_ptsz] (cx, stream: Handle, context: Out<Handle>) {
        context.set(state().stream(cx, stream)?.context)?;
    }
    Healthy [cuStreamGetCtx_v2, cuStreamGetCtx_v2_ptsz]
    (cx, stream: Handle, context: Out<Handle>, green: Out<Handle>) {
        context.set_if_wanted(state().stream(cx, stream)?.context);
        green.set_if_wanted(Handle::NULL);
    }
    // A capture cannot begin.
    Healthy [cuStreamIsCapturing, cuStreamIsCapturing_ptsz]
    (cx, stream: Handle, status: Out<c_int>) {
        state().stream(cx, stream)?;
        status.set(0)?;
    }
    Healthy [cuCtxGetStreamPriorityRange] (_, least: Out<c_int>, greatest: Out<c_int>) {
        state().current()?;
        least.set_if_wanted(PRIORITIES[0]);
        greatest.set_if_wanted(PRIORITIES[1]);
    }
}
