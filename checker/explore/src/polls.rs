//! How often each event and queue has been queried.

use inflight_model::{CommandId, QueueId};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    Status(CommandId),
    IsEmpty(QueueId),
    Errors(QueueId),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// Results of "not yet", when the work could have finished.
    pub delays: u32,
    /// Results that nothing but another thread could have changed.
    pub repeats: u32,
    /// The querying thread's count of accesses at the last of those.
    pub accesses: u32,
    pub has_shown_running: bool,
}

#[derive(Default)]
pub(crate) struct Polls {
    counts: FxHashMap<Query, Counts>,
    /// Polls that could learn nothing, since anything last changed.
    futile: u32,
    has_queried: bool,
}

impl Polls {
    pub fn of(&mut self, query: Query) -> &mut Counts {
        self.has_queried |= !matches!(query, Query::Errors(_));
        self.counts.entry(query).or_default()
    }

    /// Whether the program has asked how far a command has come.
    pub fn has_queried(&self) -> bool {
        self.has_queried
    }

    /// New work makes a queue worth polling again.
    #[inline]
    pub fn reset(&mut self, query: Query) {
        if !self.counts.is_empty() {
            self.counts.remove(&query);
        }
    }

    /// Lets the queries of `marker` go on counting from those of the one before it.
    pub fn carry(&mut self, previous: CommandId, marker: CommandId) {
        if let Some(&counts) = self.counts.get(&Query::Status(previous)) {
            let counts = Counts {
                has_shown_running: false,
                ..counts
            };
            self.counts.insert(Query::Status(marker), counts);
        }
    }

    pub fn count_futile(&mut self) -> u32 {
        self.futile += 1;
        self.futile
    }

    #[inline]
    pub fn note_change(&mut self) {
        self.futile = 0;
    }
}
