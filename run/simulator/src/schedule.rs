//! Which work a run holds back.

use inflight_intercept::Schedule;
use inflight_sim_backend::{Chooser, Seeded};

/// A schedule's choices. Only calls of the program draw them, so that real time changes none.
pub(crate) struct Policy {
    schedule: Schedule,
    chooser: Seeded,
    /// Queries refused since one last saw new work finished.
    refused: u32,
    /// Queries to refuse before the next may.
    to_refuse: u32,
}

impl Policy {
    pub fn new(schedule: Schedule) -> Self {
        let seed = match schedule {
            Schedule::Random(seed) => seed,
            _ => 0,
        };
        let mut policy = Self {
            schedule,
            chooser: Seeded::new(seed),
            refused: 0,
            to_refuse: 0,
        };
        policy.granted();
        policy
    }

    /// Whether the schedule is about the queue with this number.
    pub fn names(&self, queue: u32) -> bool {
        self.schedule == Schedule::Hold(queue)
    }

    /// Whether to hold a new command of the queue with this number.
    pub fn holds(&mut self, queue: u32) -> bool {
        match self.schedule {
            Schedule::Overlap | Schedule::Starve => false,
            Schedule::HoldAll => true,
            Schedule::Hold(held) => held == queue,
            Schedule::Random(_) => self.chooser.choose(3) == 0,
        }
    }

    /// Whether, after so many refusals, a query may see work finished that the host does not know to be.
    pub fn may_grant(&self, refused: u32) -> bool {
        refused >= self.to_refuse
    }

    /// Counts a refusal, and returns how many came before it in a row.
    pub fn refuse(&mut self) -> u32 {
        let before = self.refused;
        self.refused = before.saturating_add(1);
        before
    }

    pub fn granted(&mut self) {
        self.refused = 0;
        self.to_refuse = match self.schedule {
            Schedule::Overlap => 0,
            Schedule::Starve => 10_000,
            Schedule::HoldAll => 1,
            Schedule::Hold(_) => 2,
            Schedule::Random(_) => self.chooser.choose(4),
        };
    }
}
