//! The translation of Level Zero's commands onto a queue of the device.
//!
//! A list orders the starts of its commands, and the model has no such relation. What it implies
//! is that a command's waits hold back all later commands too. So the waits of a command in an
//! out-of-order queue become a barrier in front of it.

use crate::clock::{GLOBAL_BITS, keep_up, ticks};
use crate::device::ENGINES;
use crate::driver::{check_not_lost, since};
use crate::entry::{Outcome, check_description, require, synchronize};
use crate::event::Event;
use crate::kernel::Launch;
use inflight_intercept::{Handle, Table};
use inflight_level_zero_sys::*;
use inflight_model::{Nanos, Order, QueueId};
use inflight_simulator::{
    Address, Awaited, Call, Condition, Progress, Run, Signal, Site, Submission, Ticket, Work,
};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// An appended command. A regular list may execute it any number of times.
pub(crate) struct Command {
    pub site: Site,
    pub action: Action,
    pub waits: Vec<Handle<Event>>,
    pub signal: Option<Handle<Event>>,
}

pub(crate) enum Action {
    /// Holds back later commands: until its waits are over or, with none, all earlier commands.
    Barrier,
    /// Follows all earlier commands.
    Marker,
    Reset(Handle<Event>),
    Timestamp(Address),
    Copy {
        from: Address,
        to: Address,
        len: usize,
    },
    Fill {
        to: Address,
        len: usize,
        pattern: Vec<u8>,
    },
    Launch(Launch),
    Host {
        function: unsafe extern "C" fn(usize),
        data: usize,
    },
}

/// Commands that may not have finished. Under a schedule that holds work back, one that has
/// finished is one that the program has made sure of.
#[derive(Default)]
pub(crate) struct Unfinished {
    tickets: Vec<Ticket>,
}

fn is_complete(ticket: &Ticket) -> bool {
    ticket.stamps().is_some()
}

impl Unfinished {
    pub fn push(&mut self, ticket: Ticket) {
        if self.tickets.len() == self.tickets.capacity() {
            self.tickets.retain(|ticket| !is_complete(ticket));
            self.tickets.reserve(self.tickets.len());
        }
        self.tickets.push(ticket);
    }

    pub fn is_empty(&self) -> bool {
        self.tickets.iter().all(is_complete)
    }
}

/// A command queue, or the one inside an immediate list.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    queue: QueueId,
    order: Order,
    /// Whether a call that submits work also waits for it.
    synchronous: bool,
}

impl Stream {
    /// The stream of an immediate list, or else of a command queue, where the in-order flag means
    /// nothing.
    pub fn new(
        call: &Call,
        description: &ze_command_queue_desc_t,
        immediate: bool,
    ) -> Outcome<Self> {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let &ze_command_queue_desc_t {
            pNext,
            ordinal,
            index,
            flags,
            mode,
            priority,
            ..
        } = description;
        let defined = ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY
            | since(
                ZE_API_VERSION_1_7,
                ZE_COMMAND_QUEUE_FLAG_IN_ORDER | ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT,
            );
        check_description(pNext, flags, defined)?;
        require(
            ordinal == 0 && index < ENGINES,
            ZE_RESULT_ERROR_INVALID_ARGUMENT,
            "named an engine that the device does not have",
        )?;
        require(
            mode <= ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS
                && priority <= ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH,
            ZE_RESULT_ERROR_INVALID_ENUMERATION,
            "was given an unknown mode or priority",
        )?;
        let in_order = immediate && flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let order = if in_order {
            Order::InOrder
        } else {
            Order::OutOfOrder
        };
        let noun = if immediate { "list" } else { "queue" };
        Ok(Self {
            queue: call.add_queue(order, format!("{noun} {}", CREATED.fetch_add(1, Relaxed))),
            order,
            synchronous: mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS,
        })
    }

    /// Submits `command`, behind `previous` if it is in an in-order regular list.
    pub fn submit(
        self,
        call: &Call,
        events: &mut Table<Event>,
        command: &Command,
        previous: Option<Ticket>,
    ) -> Outcome<Ticket> {
        check_not_lost(call)?;
        let stamped = |event| events.get(event).is_ok_and(|event| event.has_stamps);
        if command.signal.is_some_and(stamped) || matches!(command.action, Action::Timestamp(_)) {
            keep_up(call);
        }
        let mut signal_of = |event| events.get(event).map(|event| event.signal.clone());
        let until = command
            .waits
            .iter()
            .map(|&event| signal_of(event).map(Condition::Set));
        let mut until = until.collect::<Result<Vec<_>, _>>()?;
        let sets = command.signal.map(&mut signal_of).transpose()?;
        let work = match &command.action {
            Action::Barrier => Work::Barrier,
            Action::Marker => Work::Marker,
            &Action::Reset(event) => Work::Reset(signal_of(event)?),
            &Action::Timestamp(to) => write_timestamp(to),
            &Action::Copy { from, to, len } => Work::Copy { from, to, len },
            Action::Fill { to, len, pattern } => Work::Fill {
                to: *to,
                len: *len,
                pattern: pattern.clone(),
            },
            Action::Launch(launch) => launch.work(),
            &Action::Host { function, data } => {
                // SAFETY: the program passed the function for this, with its argument.
                Work::Host(Box::new(move || unsafe { function(data) }))
            }
        };

        let step = |work, after: Option<Ticket>, until, sets: Option<_>| {
            let mut submission = Submission::new(command.site.clone(), work);
            submission.after.extend(after);
            submission.until = until;
            submission.sets.extend(sets);
            // SAFETY: the program keeps a command's memory valid until the command has finished.
            unsafe { call.submit(self.queue, submission) }
        };
        let unordered = self.order == Order::OutOfOrder;
        // A barrier with no waits covers all earlier commands, and naming one would narrow it.
        let covers_all =
            matches!(command.action, Action::Barrier | Action::Marker) && until.is_empty();
        let mut previous = previous.filter(|_| !covers_all);
        let mut waiter = None;
        if unordered
            && !matches!(command.action, Action::Barrier)
            && (previous.is_some() || !until.is_empty())
        {
            waiter = Some(step(
                Work::Barrier,
                previous.take(),
                std::mem::take(&mut until),
                None,
            ));
        }
        // The specification is silent on these two. Intel's driver drains the engine for them.
        let drains = unordered && matches!(command.action, Action::Reset(_) | Action::Timestamp(_));
        if drains {
            step(Work::Barrier, None, Vec::new(), None);
        }
        let mut ticket = step(work, previous, until, sets);
        if drains && command.signal.is_none() {
            ticket = step(Work::Barrier, None, Vec::new(), None);
        }

        for &event in &command.waits {
            events
                .get(event)?
                .users
                .push(waiter.as_ref().unwrap_or(&ticket).clone());
        }
        let changed = match command.action {
            Action::Reset(event) => Some(event),
            _ => command.signal,
        };
        if let Some(event) = changed {
            events.get(event)?.users.push(ticket.clone());
        }
        Ok(ticket)
    }

    /// Submits the barrier that signals a fence.
    pub fn signal_fence(self, call: &Call, fence: Signal) -> Ticket {
        let mut submission = Submission::new(call.site(), Work::Barrier);
        submission.sets.push(fence);
        // SAFETY: a barrier names no memory.
        unsafe { call.submit(self.queue, submission) }
    }

    pub fn is_idle(self, call: &Call) -> bool {
        call.all_work(self.queue).iter().all(is_complete)
    }

    /// Waits for all that was submitted. No lock may be held.
    pub fn synchronize(self, call: &Call, timeout: u64) -> Outcome {
        synchronize(call, Awaited::Commands(&call.all_work(self.queue)), timeout)
    }

    /// Ends a call that submitted work. No lock may be held.
    pub fn settle(self, call: &Call) -> Outcome {
        if self.synchronous {
            self.synchronize(call, u64::MAX)
        } else {
            Ok(())
        }
    }
}

fn write_timestamp(to: Address) -> Work {
    let body = move |run: &mut Run<'_>| {
        let now = ticks(run.now(), GLOBAL_BITS);
        run.store(to, size_of::<u64>(), now)
            .map_or(Progress::Fault, |()| Progress::Done(Nanos(0)))
    };
    Work::Kernel {
        name: "timestamp".into(),
        body: Box::new(body),
    }
}
