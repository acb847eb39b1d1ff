//! The commands that refer to an object, which the program must outwait before it destroys that.

use inflight_simulator::{Call, Ticket};

/// Past this many, commands that have finished are forgotten even if the host cannot know that.
const MOST: usize = 4096;

#[derive(Default)]
pub(crate) struct Users(Vec<Ticket>);

impl Users {
    pub fn push(&mut self, call: &Call, ticket: Ticket) {
        if self.0.len() == self.0.capacity() {
            let is_full = self.0.len() >= MOST;
            self.0
                .retain(|it| it.stamps().is_none() || !(is_full || call.is_known(it)));
            self.0.reserve(self.0.len());
        }
        self.0.push(ticket);
    }

    /// Whether the program has made sure that all have finished. That they happen to have does not
    /// count, so the result is the same under every schedule.
    pub fn are_finished(&self, call: &Call) -> bool {
        self.0.iter().all(|ticket| call.is_known(ticket))
    }
}
