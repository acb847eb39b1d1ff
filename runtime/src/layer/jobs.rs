//! What the runtime's own threads do.

use super::{
    core::{Core, Submitter},
    lanes::LaneKey,
    node::{Node, Shared},
    queues::QueueKey,
    timing::MOST_UNDATED,
};
use inflight_model::{
    Backend,
    backend::{HostFn, run_host_task},
};
use std::{sync::Arc, time::Duration};

/// The sweeper's pause. A device's counter must take more than twice as long to wrap.
const SWEEP_EVERY: Duration = Duration::from_millis(20);

pub enum Job<B: Backend> {
    /// Runs a host task.
    Task(Shared<B>, HostFn),
    /// Hands a queue's backlog to the driver.
    Feed(QueueKey),
    /// Waits for commands in one lane, for the sake of what waits on the host.
    Watch(LaneKey),
    /// Notices commands finish that nobody asks about, to free their memory and date them.
    Sweep,
    /// Releases the garbage.
    Collect,
}

/// The driver's handles that nothing uses. Releasing one may block until the device is idle.
#[derive(Default)]
pub struct Garbage {
    handles: Vec<Box<dyn Send>>,
    collecting: bool,
    /// The shut gates that may be inside kernels. A release that blocks on one could keep other
    /// threads out of the driver, the one that would open it among them.
    pub shut_gates: usize,
}

impl<B: Backend> Core<B> {
    pub fn spawn(self: &Arc<Self>, job: Job<B>) {
        let core = self.clone();
        self.pool.run(move || {
            let mut next = Some(job);
            while let Some(job) = next {
                next = core.work(job);
            }
        });
    }

    /// Does a job, and perhaps gives the next one for the same thread.
    fn work(self: &Arc<Self>, job: Job<B>) -> Option<Job<B>> {
        match job {
            Job::Task(node, body) => return self.run_task(&node, body),
            Job::Feed(queue) => {
                while let Some(mut ticket) = self.update(|graph| graph.next_ticket(queue)) {
                    if ticket.profiling {
                        ticket.work.handed.0 = self.clock.now();
                    }
                    drop(self.hand_over(ticket, Submitter::Runtime));
                }
            }
            Job::Watch(lane) => {
                while let Some(node) = self.update(|graph| graph.next_watched(lane)) {
                    self.wait(&node);
                }
            }
            Job::Sweep => self.sweep(),
            Job::Collect => while self.collect(|garbage| garbage.collecting = false) {},
        }
        None
    }

    fn run_task(self: &Arc<Self>, node: &Node<B>, body: HostFn) -> Option<Job<B>> {
        let start = self.clock.now();
        node.set_started();
        let result = run_host_task(body);
        if let Some(timing) = &node.timing {
            timing.ran(start, self.clock.now());
        }
        self.update_last(|graph| {
            if let (Err(error), Some(queue)) = (result, graph.entries[node.slot.0].queue) {
                graph.queues[queue.0].errors.push(error);
            }
            graph.finish(node.slot);
        })
    }

    fn sweep(self: &Arc<Self>) {
        loop {
            self.poll_all();
            self.date_the_excess();
            let mut graph = self.graph.lock();
            if graph.unfinished == 0 {
                graph.sweeping = false;
                return;
            }
            let profiles = graph.queues.iter().any(|(_, queue)| queue.profiling);
            self.closing.doze(graph, SWEEP_EVERY);
            if profiles {
                self.read_clock();
            }
        }
    }

    fn date_the_excess(self: &Arc<Self>) {
        let excess = || self.graph.lock().undated.len().saturating_sub(MOST_UNDATED);
        // No more than there are now, since the program may be adding others as quickly.
        _ = (0..excess()).all(|_| excess() > 0 && self.date_next());
    }

    /// Changes the garbage, and has a thread release it if that is now possible.
    pub fn update_garbage(self: &Arc<Self>, change: impl FnOnce(&mut Garbage)) {
        let mut garbage = self.garbage.lock();
        change(&mut garbage);
        if garbage.is_due() && !std::mem::replace(&mut garbage.collecting, true) {
            drop(garbage);
            self.spawn(Job::Collect);
        }
    }

    /// Releases the garbage on this thread and says so, or else calls `if_none` under its lock.
    pub fn collect(&self, if_none: impl FnOnce(&mut Garbage)) -> bool {
        let _one_at_a_time = self.releasing.lock();
        let mut garbage = self.garbage.lock();
        if !garbage.is_due() {
            if_none(&mut garbage);
            return false;
        }
        let handles = std::mem::take(&mut garbage.handles);
        drop(garbage);
        drop(handles);
        true
    }
}

impl Garbage {
    pub fn add(&mut self, handle: impl Send + 'static) {
        self.handles.push(Box::new(handle));
    }

    fn is_due(&self) -> bool {
        !self.handles.is_empty() && self.shut_gates == 0
    }
}
