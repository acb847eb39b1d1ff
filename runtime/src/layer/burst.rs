//! Telling when a program does nothing but submit.
//!
//! The driver's call is then most of the program's time, and a thread of the runtime can make it
//! while the program goes on. A program that waits or works between submissions is better off
//! making the call itself, since waking a thread costs more.
//!
//! The work ends no sooner for it, and a refusal then comes too late for the submit to return it.
//! So it is done only on OpenCL, where the driver's call alone is half of DPC++'s submit.

use super::{graph::Graph, queues::QueueKey};
use inflight_model::{Api, Backend, Contract, Nanos};
use std::time::Duration;

/// A burst is this many submissions, with no wait between them,
const LENGTH: u8 = 16;
/// within this time.
const WITHIN: Nanos = Nanos::micros(100);

/// How many commands the program may get ahead of that thread,
const LEAD: usize = 1_024;
/// before it gives the thread this long to catch up. That stands in for the driver's calls that
/// the program was spared, and is never a wait for the device.
pub const PAUSE: Duration = Duration::from_micros(100);

impl<B: Backend> Graph<B> {
    /// Whether the program submits faster than the driver's calls are made, so that memory grows.
    pub fn outruns_feeder(&self, key: QueueKey) -> bool {
        let queue = &self.queues[key.0];
        let with_driver = self.lanes_of(key).map(|lane| lane.commands.len());
        queue.feeding && queue.unfinished > LEAD + with_driver.sum::<usize>()
    }
}

/// The latest submissions of one queue that could have gone straight to the driver.
pub struct Burst {
    is_worth_a_thread: bool,
    count: u8,
    began: Nanos,
}

impl Burst {
    pub fn new(contract: &Contract) -> Self {
        Self {
            is_worth_a_thread: contract.api == Api::OpenCl,
            count: 0,
            began: Nanos(0),
        }
    }

    /// Counts a submission, and tells whether it completes a burst.
    #[inline(always)]
    pub fn grows(&mut self, was_empty: bool, now: impl Fn() -> Nanos) -> bool {
        if was_empty || !self.is_worth_a_thread {
            self.count = 0;
            return false;
        }
        self.count = self.count % LENGTH + 1;
        if self.count == 1 {
            self.began = now();
        }
        self.count == LENGTH && now() - self.began < WITHIN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_burst(gap: u64, wait_every: u64) -> Option<u64> {
        let mut burst = Burst::new(&Api::OpenCl.contract());
        (0..1_000).find(|n| burst.grows(n % wait_every == 0, || Nanos::micros(n * gap)))
    }

    #[test]
    fn only_quick_submissions_with_no_wait_between_them_are_a_burst() {
        assert_eq!(first_burst(3, 1_000), Some(16));
        assert_eq!(first_burst(10, 1_000), None);
        assert_eq!(first_burst(3, 16), None);
    }
}
