//! Which work a run holds back.

use inflight_intercept::{
    Schedule,
    channel::{self, Record},
};
use inflight_model::QueueId;
use inflight_sim_backend::{Chooser, Seeded};
use rustc_hash::FxHashMap;

/// A schedule's choices. Only calls of the program draw them, so that real time changes none.
pub(crate) struct Policy {
    schedule: Schedule,
    chooser: Seeded,
    /// What schedules call each queue that has had a command.
    numbers: FxHashMap<QueueId, u32>,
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
            numbers: FxHashMap::default(),
            refused: 0,
            to_refuse: 0,
        };
        policy.granted();
        policy
    }

    /// Whether to hold a new command of `queue`.
    pub fn holds(&mut self, queue: QueueId) -> bool {
        let next = self.numbers.len() as u32;
        let number = *self.numbers.entry(queue).or_insert_with(|| {
            if next < channel::COUNTED_QUEUES || self.schedule == Schedule::Hold(next) {
                channel::send(&Record::Queue(next));
            }
            next
        });
        match self.schedule {
            Schedule::Overlap | Schedule::Starve => false,
            Schedule::HoldAll => true,
            Schedule::Hold(held) => held == number,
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
