//! Progress while the program makes no call.
//!
//! A program may wait for a host function on its own locks, or for a kernel by polling pinned
//! memory. So such work is held back for a limited real time only.

use crate::executor::Executor;
use inflight_intercept::{Schedule, channel};
use inflight_model::CommandId;
use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// How long such work is held at first. It halves each time it runs out, down to nothing, so that
/// a program which always waits in this way is not slowed for long.
const FIRST_PATIENCE: Duration = Duration::from_millis(10);
/// The same under [`Schedule::Delay`]. A correct program may time out, so only a probe waits so long.
const LONG_PATIENCE: Duration = Duration::from_millis(200);

pub(crate) struct Background {
    /// Such commands, with when they were submitted. Some have finished.
    visible: VecDeque<(CommandId, Instant)>,
    patience: Duration,
}

impl Background {
    pub fn new() -> Self {
        Self {
            visible: VecDeque::new(),
            patience: match channel::settings().schedule {
                Schedule::Delay => LONG_PATIENCE,
                _ => FIRST_PATIENCE,
            },
        }
    }

    /// Sees to it that `id` runs in the end, even if the program makes no more calls.
    pub fn add(&mut self, id: CommandId) {
        self.visible.push_back((id, Instant::now()));
    }

    #[inline]
    pub fn has_work(&self, executor: &Executor) -> bool {
        !self.visible.is_empty() || executor.is_polling() || executor.is_holding()
    }

    /// Runs what has been held for too long, and lets commands that wait on memory look at it.
    pub fn tick(&mut self, executor: &mut Executor) {
        while let Some(&(id, since)) = self.visible.front() {
            if executor.is_finished(id) {
                self.visible.pop_front();
            } else if since.elapsed() >= self.patience && executor.force_progress() {
                self.patience /= 2;
                while executor.force_progress() {}
            } else {
                break;
            }
        }
        executor.poll(usize::MAX);
    }
}
