//! What a change to the graph leaves to be done outside its lock.

use super::{jobs::Job, lanes::Lane, queues::QueueState};
use inflight_model::{Backend, backend::HostFn};
use smallvec::SmallVec;
use std::task::Waker;

/// What is owed once the lock is released.
pub struct Effects<B: Backend> {
    pub jobs: Vec<Job<B>>,
    pub wake_sleepers: bool,
    pub wakers: Vec<Waker>,
    // The rest are only to be dropped, which runs users' code or the driver's.
    pub unrun: Vec<HostFn>,
    pub events: SmallVec<[B::Event; 1]>,
    pub closed: Vec<(Vec<Lane<B>>, QueueState<B>)>,
}

impl<B: Backend> Default for Effects<B> {
    fn default() -> Self {
        Self {
            jobs: Vec::new(),
            wake_sleepers: false,
            wakers: Vec::new(),
            unrun: Vec::new(),
            events: SmallVec::new(),
            closed: Vec::new(),
        }
    }
}

impl<B: Backend> Effects<B> {
    #[inline]
    pub fn any(&self) -> bool {
        let owed = self.jobs.len() + self.wakers.len();
        let dropped = self.unrun.len() + self.events.len() + self.closed.len();
        self.wake_sleepers || owed + dropped > 0
    }
}
