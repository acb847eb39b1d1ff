//! A queue: an immediate list, or a command queue that is fed with regular lists.

use super::api::{ask, call};
use super::context::Context;
use super::discovery::Lists;
use super::host_task::Worker;
use super::ledger::{Ledger, Proof};
use super::list::{Batch, CommandQueue, List, command_queue, immediate_list};
use super::pool::Pools;
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Error, Result};
use inflight_model::{Order, QueueOptions};
use parking_lot::Mutex;
use std::{ptr::null_mut, sync::Arc};

/// An immediate list that is never waited on gets a barrier after this many resources, so that
/// they can be released.
const MOST_UNPROVEN: usize = 4096;

/// The native side of a queue. It must be idle when it is dropped.
pub(super) struct Lane {
    // The lock keeps two threads out of one list. Fences are in here, and go before their queue.
    filling: Mutex<Filling>,
    sink: Sink,
    pub options: QueueOptions,
    plain_events: Arc<Pools>,
}

enum Sink {
    Immediate(List),
    Regular(CommandQueue),
}

#[derive(Default)]
struct Filling {
    /// The regular list that is being filled: submitted, and not yet flushed.
    open: Option<Batch>,
    /// Why a batch was not executed. Its events will never be signalled, so no wait may begin.
    refusal: Option<Error>,
    ledger: Ledger,
    worker: Option<Worker>,
}

/// The right to append to a list.
pub(super) struct Appender<'a> {
    pub loader: &'static ze::Loader,
    pub list: ze::ze_command_list_handle_t,
    pub ledger: &'a mut Ledger,
    pub worker: &'a mut Option<Worker>,
}

impl Appender<'_> {
    /// Appends a barrier behind all earlier commands of the queue.
    fn barrier(&self, signal: ze::ze_event_handle_t) -> Result<()> {
        // SAFETY: no other thread has the list, and the event is null or in the ledger.
        unsafe {
            call!(
                self.loader,
                zeCommandListAppendBarrier(self.list, signal, 0, null_mut())
            )
        }
    }
}

impl Lane {
    /// A queue on compute engine `index`.
    pub(super) fn new(
        plain_events: &Arc<Pools>,
        options: QueueOptions,
        index: u32,
    ) -> Result<Self> {
        let (context, found) = (&plain_events.context, &plain_events.context.found);
        let sink = match found.lists {
            Lists::Immediate => {
                let flags = match options.order {
                    Order::InOrder => ze::ZE_COMMAND_QUEUE_FLAG_IN_ORDER,
                    Order::OutOfOrder => 0,
                };
                Sink::Immediate(immediate_list(
                    context,
                    found.compute.ordinal,
                    index,
                    flags,
                )?)
            }
            Lists::Regular => Sink::Regular(command_queue(context, index)?),
        };
        Ok(Self {
            filling: Mutex::default(),
            sink,
            options,
            plain_events: Arc::clone(plain_events),
        })
    }

    fn context(&self) -> &Context {
        &self.plain_events.context
    }

    /// Has `append` add one command, behind whatever the queue's order puts before it.
    pub(super) fn append(&self, append: impl FnOnce(&mut Appender) -> Result<()>) -> Result<()> {
        let Filling {
            open,
            ledger,
            worker,
            ..
        } = &mut *self.filling.lock();
        let in_order = self.options.order == Order::InOrder;
        let flagged = in_order && self.context().found.has_in_order_lists();
        // The in-order flag chains commands within one list only.
        let (list, chained) = match (&self.sink, open) {
            (Sink::Immediate(list), _) => (list.raw(), flagged),
            (Sink::Regular(_), Some(batch)) => (batch.list.raw(), flagged),
            (Sink::Regular(queue), open @ None) => {
                ledger.sweep()?;
                let flags = if flagged {
                    ze::ZE_COMMAND_LIST_FLAG_IN_ORDER
                } else {
                    0
                };
                let batch = ledger
                    .spare
                    .pop()
                    .map_or_else(|| Batch::new(queue, flags), Ok)?;
                (open.insert(batch).list.raw(), false)
            }
        };
        let loader = self.context().loader();
        let mut appender = Appender {
            loader,
            list,
            ledger,
            worker,
        };
        if in_order && !chained {
            appender.barrier(null_mut())?;
        }
        if matches!(self.sink, Sink::Immediate(_)) && appender.ledger.unproven() >= MOST_UNPROVEN {
            self.checkpoint(&mut appender)?;
        }
        append(&mut appender)
    }

    /// Gives an immediate list a barrier that will show all its commands so far to have finished.
    fn checkpoint(&self, to: &mut Appender) -> Result<()> {
        to.ledger.sweep()?;
        let passed = self.plain_events.take()?;
        to.barrier(passed.raw())?;
        to.ledger.cover(Proof::Barrier(passed));
        Ok(())
    }

    /// Releases what finished commands named, and sees to it that the rest can follow.
    pub(super) fn reclaim(&self) -> Result<()> {
        self.synchronize(0)?;
        let Filling { ledger, worker, .. } = &mut *self.filling.lock();
        match &self.sink {
            Sink::Immediate(list) if ledger.unproven() > 0 => {
                let (loader, list) = (list.loader(), list.raw());
                self.checkpoint(&mut Appender {
                    loader,
                    list,
                    ledger,
                    worker,
                })
            }
            _ => ledger.sweep(),
        }
    }

    /// Executes the open batch, if there is one.
    pub(super) fn flush(&self) -> Result<()> {
        let Sink::Regular(queue) = &self.sink else {
            return Ok(());
        };
        let filling = &mut *self.filling.lock();
        if filling.refusal.is_none()
            && let Some(mut batch) = filling.open.take()
        {
            match batch.execute(queue) {
                Ok(()) => filling.ledger.cover(Proof::Fence(batch)),
                Err(refusal) => filling.refusal = Some(refusal),
            }
        }
        filling.refusal.clone().map_or(Ok(()), Err)
    }

    /// Whether all that was submitted has finished. After a refusal it never will.
    pub(super) fn is_empty(&self) -> Result<bool> {
        let filling = self.filling.lock();
        filling.refusal.clone().map_or(Ok(()), Err)?;
        let is_flushed = filling.open.is_none();
        drop(filling);
        Ok(is_flushed && self.synchronize(0)?)
    }

    /// The function behind [`synchronize`](Self::synchronize).
    pub(super) fn synchronizing_call(&self) -> &'static str {
        match self.sink {
            Sink::Immediate(_) => "zeCommandListHostSynchronize",
            Sink::Regular(_) => "zeCommandQueueSynchronize",
        }
    }

    /// Waits up to `timeout` nanoseconds for all flushed work, and says whether it has finished.
    pub(super) fn synchronize(&self, timeout: u64) -> Result<bool> {
        let loader = self.context().loader();
        let finished = match &self.sink {
            Sink::Immediate(list) => {
                let appended = self.filling.lock().ledger.end();
                // SAFETY: the list is live, and any thread may synchronise it at any time.
                let finished =
                    unsafe { ask!(loader, zeCommandListHostSynchronize(list.raw(), timeout)) }?;
                if finished {
                    self.filling.lock().ledger.release(appended);
                }
                finished
            }
            Sink::Regular(queue) => {
                // SAFETY: the queue is live, and any thread may synchronise it at any time.
                unsafe { ask!(loader, zeCommandQueueSynchronize(queue.raw(), timeout)) }?
            }
        };
        if finished {
            self.filling.lock().ledger.sweep()?;
        }
        Ok(finished)
    }
}
