//! Tells the launcher that the program is getting on.

use crate::channel::{self, Record};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Progress {
    untold: u64,
    told: Option<Instant>,
}

impl Progress {
    /// Counts a command. The first is told of at once.
    #[inline]
    pub fn submitted(&mut self) {
        self.untold += 1;
        if self.told.is_none_or(|told| told.elapsed() >= INTERVAL) {
            self.told = Some(Instant::now());
            let commands = std::mem::take(&mut self.untold);
            channel::send(&Record::Progress { commands });
        }
    }
}
