//! Queues, and how commands enter them.

use super::{Command, Device, Queue, Stage};
use crate::{
    Signal, Submission, Ticket, Work,
    channel::{self, Record},
    ticket::{Entry, Party, Point},
};
use inflight_model::{CommandId, Hold, Kind, Order, QueueId, machine::QueueTail};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// The most commands that a schedule holds, which is about as many as a GPU's queue takes.
const MOST_HELD: usize = 1024;
/// An upload runs at once if the device keeps more bytes than this for those that have yet to.
const MOST_STAGED_BYTES: usize = 64 << 20;
/// A command's id has 32 bits.
const MOST_COMMANDS: usize = 4_000_000_000;

impl Device {
    pub fn add_queue(&mut self, order: Order, name: String) -> QueueId {
        let tail = QueueTail::new(order);
        self.queues.push(Queue { tail, number: None });
        self.findings.queue_names.push(name);
        self.engine.add_queue(order)
    }

    pub fn all_work(&mut self, queue: QueueId) -> Vec<Ticket> {
        self.forget_known(queue);
        self.queues[queue.index()].tail.all_work().to_vec()
    }

    fn forget_known(&mut self, queue: QueueId) {
        let host = &self.host.moment;
        let tail = &mut self.queues[queue.index()].tail;
        tail.retain(|ticket| !ticket.end().is_some_and(|end| end.moment.precedes(host)));
    }

    fn number(&mut self, queue: QueueId) -> u32 {
        *self.queues[queue.index()].number.get_or_insert_with(|| {
            if self.numbered_queues < channel::COUNTED_QUEUES
                || self.policy.names(self.numbered_queues)
            {
                channel::send(&Record::Queue(self.numbered_queues));
            }
            self.numbered_queues += 1;
            self.numbered_queues - 1
        })
    }

    pub fn submit(&mut self, queue: QueueId, submission: Submission) -> Ticket {
        let Submission {
            site,
            work,
            after,
            mut until,
            sets,
        } = submission;
        let kind = work.kind();
        let mut wait_list = SmallVec::<[CommandId; 4]>::new();
        after.iter().for_each(|ticket| wait_list.push(ticket.id()));
        if wait_list.is_empty() && !until.is_empty() {
            // To the model, conditions are a wait list: a barrier with one covers nothing else.
            wait_list.push(self.engine.submit(queue, Kind::Blank, &[], None, None));
        }
        let id = self.engine.machine().graph.next_command();
        if id.index() >= MOST_COMMANDS {
            let what = format!("more than {MOST_COMMANDS} commands in one process");
            let stack = site.stack();
            channel::end_process(&Record::Unsupported { what, stack });
        }
        let party = Party {
            queue: Some(queue),
            position: id,
            kernel: match &work {
                Work::Kernel { name, .. } => Some(name.clone()),
                _ => None,
            },
            site,
        };
        if let Work::Release(start) = work {
            self.memory.disown(start, party.clone());
        }
        let ticket = Ticket(Arc::new(Entry {
            party,
            submitted: self.tick_submission(),
            is_awaited: false.into(),
            span: Default::default(),
        }));

        let tail = &mut self.queues[queue.index()].tail;
        let implied = tail.implied(kind, !wait_list.is_empty());
        let follows_first = !implied.is_empty();
        let after = match implied {
            // The usual case, which `collect` takes several times as long over.
            [last] if after.is_empty() => smallvec![last.clone()],
            _ => implied.iter().cloned().chain(after).collect(),
        };
        tail.push(ticket.clone(), kind, !wait_list.is_empty());
        if tail.all_work().len() >= MOST_HELD && tail.all_work().len().is_power_of_two() {
            self.forget_known(queue);
        }

        sets.iter().for_each(|signal| self.promise(signal, id));
        let number = self.number(queue);
        let is_held = self.policy.holds(number);
        let is_visible = self.is_visible_without_a_call(&work);
        let staged_bytes = work.staged_bytes();
        self.staged_bytes += staged_bytes;
        let gate = (!until.is_empty()).then(|| self.engine.add_gate());
        until.reverse();
        let command = Box::new(Command {
            ticket: ticket.clone(),
            // A host function orders the host after its past, so running it early would hide races.
            is_held: is_held || kind == Kind::HostTask,
            work,
            after,
            follows_first,
            until,
            gate,
            sets,
            at: Point {
                moment: self.host.moment.clone(),
                time: ticket.0.submitted,
            },
            stage: Stage::Free,
        });
        let hold = gate.map(Hold::During);
        self.engine
            .submit(queue, kind, &wait_list, hold, Some(command));
        self.engine.flush(queue);
        self.changes += 1;

        match is_held {
            true => self.held.push_back(id),
            false => self.due.push_back(id),
        }
        if self.held.len() > MOST_HELD
            && let Some(id) = self.held.pop_front()
            && let Some(oldest) = self.command(id)
        {
            oldest.is_held = false;
            self.due.push_back(id);
        }
        if staged_bytes > 0 && self.staged_bytes > MOST_STAGED_BYTES {
            self.drive(id);
        }
        self.settle();
        if is_visible && ticket.end().is_none() {
            self.watch_over(id);
        }
        self.evict_if_full();
        ticket
    }

    fn promise(&self, signal: &Signal, setter: CommandId) {
        let promised = &mut signal.state().promised;
        if promised.is_none_or(|earlier| self.engine.state().phase(earlier).is_finished()) {
            *promised = Some(setter);
        }
    }

    /// Whether the program could wait for `work` by polling memory or blocking on its own locks.
    fn is_visible_without_a_call(&self, work: &Work) -> bool {
        let is_on_host = |address| {
            let allocation = self.memory.describe(address);
            allocation.is_none_or(|allocation| allocation.placement.is_on_host())
        };
        match work {
            Work::Host(_) | Work::Callback(_) => true,
            Work::Kernel { .. } => self.memory.is_shared_with_host(),
            Work::Store { to, .. }
            | Work::Copy { to, .. }
            | Work::Write { to, .. }
            | Work::Fill { to, .. } => is_on_host(*to),
            Work::Marker
            | Work::Barrier
            | Work::Reset(_)
            | Work::Allocate(_)
            | Work::Release(_) => false,
        }
    }
}
