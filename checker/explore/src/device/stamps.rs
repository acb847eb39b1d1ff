//! Stamps that agree with the order of one run. Their values are not explored.

use inflight_model::{CommandId, Nanos, Stamps};
use rustc_hash::FxHashMap;

const TICK: Nanos = Nanos::micros(1);

/// The stamps of the commands of profiling queues.
#[derive(Default)]
pub(super) struct Stopwatch {
    now: Nanos,
    stamps: FxHashMap<CommandId, Stamps>,
}

impl Stopwatch {
    pub fn submit(&mut self, command: CommandId) {
        self.now = self.now + TICK;
        let stamps = Stamps {
            submit: Some(self.now),
            start: self.now,
            end: self.now,
            error: Nanos(0),
        };
        self.stamps.insert(command, stamps);
    }

    /// The command runs for a tick, unless [`end`](Self::end) says that it took longer.
    #[inline]
    pub fn start(&mut self, command: CommandId) {
        if let Some(stamps) = self.stamps.get_mut(&command) {
            stamps.start = self.now + TICK;
            self.now = stamps.start;
            self.end(command);
        }
    }

    pub fn end(&mut self, command: CommandId) {
        if let Some(stamps) = self.stamps.get_mut(&command) {
            self.now = self.now + TICK;
            stamps.end = self.now;
        }
    }

    pub fn get(&self, command: CommandId) -> Option<Stamps> {
        self.stamps.get(&command).copied()
    }
}
