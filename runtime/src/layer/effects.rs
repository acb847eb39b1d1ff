//! What a change under the runtime's lock leaves to be done outside it.

use super::node::{QueueKey, Shared, StreamKey};
use inflight_model::{Backend, backend::HostFn};
use smallvec::SmallVec;
use std::task::Waker;

/// Work for a thread of the pool.
pub enum Job<B: Backend> {
    /// Runs a host task.
    Task(Shared<B>, HostFn),
    /// Submits a queue's backlog to the driver.
    Feed(QueueKey),
    /// Waits for commands of one stream, because the host or a deferred command needs their end.
    Watch(StreamKey),
    /// Polls commands that the program does not ask about, to free their memory.
    Poll,
}

pub struct Effects<B: Backend> {
    pub jobs: Vec<Job<B>>,
    pub wake_sleepers: bool,
    pub wakers: Vec<Waker>,
    /// Only to be dropped, which runs the driver's code.
    pub events: SmallVec<[B::Event; 1]>,
    /// Likewise: closed queues, and host tasks that will not run.
    pub dropped: Vec<Box<dyn Send>>,
}

impl<B: Backend> Default for Effects<B> {
    fn default() -> Self {
        let (jobs, wake_sleepers, wakers, events, dropped) = Default::default();
        Self {
            jobs,
            wake_sleepers,
            wakers,
            events,
            dropped,
        }
    }
}

impl<B: Backend> Effects<B> {
    #[inline]
    pub fn any(&self) -> bool {
        let count = self.jobs.len() + self.wakers.len() + self.events.len() + self.dropped.len();
        self.wake_sleepers || count > 0
    }
}
