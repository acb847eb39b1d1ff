//! The device commands that wait for nothing but a lane, and that a thread hands over.

use super::{
    graph::Graph,
    jobs::Job,
    lanes::{Lane, Ticket},
    node::Slot,
    queues::QueueKey,
};
use inflight_model::Backend;

impl<B: Backend> Graph<B> {
    pub fn add_to_backlog(&mut self, slot: Slot) {
        if let Some(key) = self.entries[slot.0].queue {
            self.queues[key.0].backlog.push_back(slot);
            self.feed(key);
        }
    }

    /// Sees to it that a queue's backlog moves: now, or when a full lane has drained enough.
    #[inline]
    pub fn feed(&mut self, key: QueueKey) {
        let queue = self.queues.get(key.0);
        if queue.is_some_and(|queue| !queue.backlog.is_empty() && !queue.feeding) {
            self.start_feeding(key);
        }
    }

    #[cold]
    fn start_feeding(&mut self, key: QueueKey) {
        if self.lanes_of(key).any(Lane::has_room) {
            self.queues[key.0].feeding = true;
            return self.effects.jobs.push(Job::Feed(key));
        }
        let lanes = self.lanes_of(key);
        let halfway: Vec<_> = lanes.filter_map(|lane| lane.halfway(self.window)).collect();
        halfway.into_iter().for_each(|slot| self.watch(slot));
    }

    /// The next ticket for a queue's [`Job::Feed`], which ends when there is none.
    pub fn next_ticket(&mut self, key: QueueKey) -> Option<Ticket<B>> {
        while let Some(&slot) = self.queues[key.0].backlog.front() {
            let ticket = if self.entries[slot.0].inherit_failure() {
                self.stir(slot);
                None
            } else if let Some(ticket) = self.claim(slot, key) {
                Some(ticket)
            } else {
                break;
            };
            self.queues[key.0].backlog.pop_front();
            if ticket.is_some() {
                return ticket;
            }
        }
        self.queues[key.0].feeding = false;
        self.feed(key);
        self.close_if_unused(key);
        None
    }
}
