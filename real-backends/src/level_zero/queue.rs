//! A queue: an immediate list, or a command queue that is fed with regular lists.
//!
//! Level Zero lets no event, allocation, kernel or list be destroyed or reused while a command
//! refers to it. So a queue keeps them until the driver has said that the command finished.

use super::api::{ask, call};
use super::discovery::Lists;
use super::event::{EventPools, PoolEvent};
use super::host_task::Worker;
use super::list::{Batch, CommandQueue, List, command_queue, immediate_list};
use crate::common::{Deferred, Pending};
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Error, Result};
use inflight_model::{Feature, Order, QueueOptions};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::{mem, ptr::null_mut, sync::Arc};

/// An immediate list that is never waited on gets a barrier after this many resources, so that
/// they can be released.
const MOST_UNCOVERED: usize = 4096;

type Resources = Vec<Arc<dyn Send + Sync>>;

/// The native side of a queue. It must be idle when it is dropped.
pub(super) struct NativeQueue {
    // The lock keeps two threads out of one list. Fences are in here, and go before their queue.
    state: Mutex<State>,
    sink: Sink,
    pub options: QueueOptions,
    events: Arc<EventPools>,
}

enum Sink {
    Immediate(List),
    Regular(CommandQueue),
}

#[derive(Default)]
struct State {
    /// The regular list that is being filled: submitted, and not yet flushed.
    open: Option<Batch>,
    spare: Vec<Batch>,
    /// Why a batch was not executed. Its events will never be signalled, so no wait may begin.
    refusal: Option<Error>,
    appended: u64,
    /// What the commands since the last checkpoint refer to.
    uncovered: Resources,
    covered: Deferred<Resources, Checkpoint>,
    worker: Option<Worker>,
    is_recording: bool,
}

/// A closed regular list, which its queue can execute again and again.
pub(super) struct Graph {
    batch: Batch,
    _resources: Resources,
}

/// Once it is signalled, all earlier commands of its queue have finished.
enum Checkpoint {
    Barrier(Arc<PoolEvent>),
    Fence(Batch),
}

impl Pending for Checkpoint {
    fn is_finished(&mut self) -> bool {
        // An error is a lost device, which later calls report.
        match self {
            Self::Barrier(event) => event.is_signalled() == Ok(true),
            Self::Fence(batch) => batch.is_finished() == Ok(true),
        }
    }
}

impl Pending for Arc<NativeQueue> {
    fn is_finished(&mut self) -> bool {
        self.is_empty() == Ok(true)
    }
}

impl State {
    fn cover(&mut self, checkpoint: Checkpoint) {
        self.covered
            .push(mem::take(&mut self.uncovered), checkpoint);
    }

    fn sweep(&mut self) {
        self.covered.sweep(|_resources, checkpoint| {
            // A recorded list names its events and memory until it is reset.
            if let Checkpoint::Fence(mut batch) = checkpoint
                && batch.reset().is_ok()
            {
                self.spare.push(batch);
            }
        });
    }
}

/// The event that a command signals, and those that it waits on.
pub(super) struct Edges {
    pub signal: ze::ze_event_handle_t,
    pub waits: SmallVec<[ze::ze_event_handle_t; 8]>,
}

impl Edges {
    /// The last three arguments of an append.
    #[inline]
    pub(super) fn arguments(&mut self) -> (ze::ze_event_handle_t, u32, *mut ze::ze_event_handle_t) {
        let waits = if self.waits.is_empty() {
            null_mut()
        } else {
            self.waits.as_mut_ptr()
        };
        (self.signal, self.waits.len() as u32, waits)
    }
}

/// The right to append to a list.
pub(super) struct Appender<'a> {
    pub loader: &'static ze::Loader,
    pub list: ze::ze_command_list_handle_t,
    state: &'a mut State,
}

impl Appender<'_> {
    /// Keeps `resource` until the command that is being appended has finished.
    #[inline]
    pub(super) fn keep(&mut self, resource: &Arc<impl Send + Sync + 'static>) {
        self.state.uncovered.push(Arc::clone(resource) as _);
    }

    #[inline]
    pub(super) fn keep_event(&mut self, event: &Arc<PoolEvent>) -> ze::ze_event_handle_t {
        self.keep(event);
        event.raw()
    }

    /// The thread that runs the queue's host tasks where the driver cannot.
    pub(super) fn worker(&mut self) -> Result<&Worker> {
        Ok(match &mut self.state.worker {
            Some(worker) => worker,
            none => none.insert(Worker::spawn()?),
        })
    }

    /// Appends a barrier behind its wait list or, with none, behind all earlier commands.
    pub(super) fn barrier(&self, edges: &mut Edges) -> Result<()> {
        let (signal, count, waits) = edges.arguments();
        // SAFETY: no other thread has the list, and the queue keeps the events.
        unsafe {
            call!(
                self.loader,
                zeCommandListAppendBarrier(self.list, signal, count, waits)
            )
        }
    }

    /// Appends a barrier behind all earlier commands, which signals `signal` unless that is null.
    pub(super) fn barrier_for_all(&self, signal: ze::ze_event_handle_t) -> Result<()> {
        self.barrier(&mut Edges {
            signal,
            waits: SmallVec::new(),
        })
    }
}

impl NativeQueue {
    /// A queue on compute engine `index`, which takes its own events from `events`.
    pub(super) fn new(events: &Arc<EventPools>, options: QueueOptions, index: u32) -> Result<Self> {
        let (context, found) = (&events.context, &events.context.found);
        let flags = match options.order {
            Order::InOrder => ze::ZE_COMMAND_QUEUE_FLAG_IN_ORDER,
            Order::OutOfOrder => 0,
        };
        let sink = match found.lists {
            Lists::Immediate => Sink::Immediate(immediate_list(
                context,
                found.compute.ordinal,
                index,
                flags,
            )?),
            Lists::Regular => Sink::Regular(command_queue(context, index)?),
        };
        let (state, events) = (Mutex::default(), Arc::clone(events));
        Ok(Self {
            state,
            sink,
            options,
            events,
        })
    }

    /// Has `append` add one command, behind whatever the queue's order puts before it.
    pub(super) fn append(&self, append: impl FnOnce(&mut Appender) -> Result<()>) -> Result<()> {
        let (context, state) = (&self.events.context, &mut *self.state.lock());
        let in_order = self.options.order == Order::InOrder;
        let flagged = in_order && context.found.has_in_order_lists();
        // The in-order flag chains commands within one list only.
        let (list, chained) = match (&self.sink, &state.open) {
            (Sink::Immediate(list), _) => {
                if state.uncovered.len() >= MOST_UNCOVERED {
                    self.checkpoint(list, state)?;
                }
                (list.raw(), flagged)
            }
            (Sink::Regular(_), Some(batch)) => (batch.list.raw(), flagged),
            (Sink::Regular(queue), None) => {
                state.sweep();
                let flags = ze::ZE_COMMAND_LIST_FLAG_IN_ORDER * u32::from(flagged);
                let batch = state
                    .spare
                    .pop()
                    .map_or_else(|| Batch::new(queue, flags), Ok)?;
                (state.open.insert(batch).list.raw(), false)
            }
        };
        state.appended += 1;
        let loader = context.loader();
        let mut appender = Appender {
            loader,
            list,
            state,
        };
        if in_order && !chained {
            appender.barrier_for_all(null_mut())?;
        }
        append(&mut appender)
    }

    /// Gives an immediate list a barrier, whose event shows all its commands to have finished.
    fn checkpoint(&self, list: &List, state: &mut State) -> Result<Arc<PoolEvent>> {
        state.sweep();
        let (loader, list, passed) = (list.loader(), list.raw(), self.events.take()?);
        Appender {
            loader,
            list,
            state,
        }
        .barrier_for_all(passed.raw())?;
        state.cover(Checkpoint::Barrier(Arc::clone(&passed)));
        Ok(passed)
    }

    /// Releases what finished commands refer to, and lets the rest follow when they finish.
    pub(super) fn reclaim(&self) -> Result<()> {
        self.is_empty()?;
        let state = &mut *self.state.lock();
        state.sweep();
        if let Sink::Immediate(list) = &self.sink
            && !state.uncovered.is_empty()
        {
            self.checkpoint(list, state)?;
        }
        Ok(())
    }

    pub(super) fn is_recording(&self) -> bool {
        self.state.lock().is_recording
    }

    /// Makes the commands from now on go to a batch of their own.
    pub(super) fn begin_recording(&self) -> Result<()> {
        self.flush()?;
        self.state.lock().is_recording = true;
        Ok(())
    }

    pub(super) fn end_recording(&self) -> Result<Graph> {
        let state = &mut *self.state.lock();
        let batch = mem::take(&mut state.is_recording)
            .then(|| state.open.take())
            .flatten();
        let mut batch = batch.ok_or_else(|| Error::misuse("the queue has recorded nothing"))?;
        batch.close()?;
        Ok(Graph {
            batch,
            _resources: mem::take(&mut state.uncovered),
        })
    }

    /// Executes the open batch, then `graph`, and begins a batch with a barrier that signals `signal`.
    pub(super) fn replay(&self, graph: &Arc<Graph>, signal: Option<&Arc<PoolEvent>>) -> Result<()> {
        let Sink::Regular(queue) = &self.sink else {
            return Err(Error::Lacks(Feature::Graphs));
        };
        self.flush()?;
        self.append(|to| {
            to.keep(graph);
            graph.batch.execute_closed(queue, null_mut())?;
            let signal = signal.map_or(null_mut(), |event| to.keep_event(event));
            to.barrier_for_all(signal)
        })
    }

    /// Executes the open batch, if there is one.
    pub(super) fn flush(&self) -> Result<()> {
        let Sink::Regular(queue) = &self.sink else {
            return Ok(());
        };
        let state = &mut *self.state.lock();
        if state.refusal.is_none()
            && !state.is_recording
            && let Some(mut batch) = state.open.take()
        {
            match batch.execute(queue) {
                Ok(()) => state.cover(Checkpoint::Fence(batch)),
                Err(refusal) => state.refusal = Some(refusal),
            }
        }
        state.refusal.clone().map_or(Ok(()), Err)
    }

    /// Whether all that was submitted has finished. After a refusal it never will.
    pub(super) fn is_empty(&self) -> Result<bool> {
        let state = &mut *self.state.lock();
        state.refusal.clone().map_or(Ok(()), Err)?;
        let is_empty = state.open.is_none() && self.synchronize(0)?;
        if is_empty {
            state.uncovered.clear();
            state.sweep();
        }
        Ok(is_empty)
    }

    /// Waits up to `timeout` nanoseconds for all flushed work, and returns whether it has finished.
    pub(super) fn wait_at_most(&self, timeout: u64) -> Result<bool> {
        let Sink::Immediate(list) = &self.sink else {
            let finished = self.synchronize(timeout)?;
            self.state.lock().sweep();
            return Ok(finished);
        };
        // Only one thread at a time may use a list, even to wait for it, and holding the lock would
        // block other threads' submissions. So this waits for an event behind the work.
        let mut state = self.state.lock();
        let (passed, appended) = (self.checkpoint(list, &mut state)?, state.appended);
        drop(state);
        let mut finished = passed.wait_at_most(timeout)?;
        let state = &mut *self.state.lock();
        if finished && state.appended == appended {
            // The list may still read busy just after that event.
            finished = self.synchronize(timeout)?;
        }
        state.sweep();
        Ok(finished)
    }

    /// The driver's own wait. For an immediate list, the caller holds the lock.
    fn synchronize(&self, timeout: u64) -> Result<bool> {
        // SAFETY: the handle is live. No other thread has the list, and any may wait for a queue.
        unsafe {
            match &self.sink {
                Sink::Immediate(list) => ask!(
                    list.loader(),
                    zeCommandListHostSynchronize(list.raw(), timeout)
                ),
                Sink::Regular(queue) => ask!(
                    queue.loader(),
                    zeCommandQueueSynchronize(queue.raw(), timeout)
                ),
            }
        }
    }

    /// The function that the driver is asked whether the queue is idle.
    pub(super) fn synchronizing_call(&self) -> &'static str {
        match self.sink {
            Sink::Immediate(_) => "zeCommandListHostSynchronize",
            Sink::Regular(_) => "zeCommandQueueSynchronize",
        }
    }
}
