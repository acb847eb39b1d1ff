//! The user's queues, as the graph sees them.

use super::{
    burst::Burst,
    graph::{Action, Graph},
    lanes::{Lane, LaneKey},
    node::{Nodes, Phase, Shared, Slot},
};
use inflight_model::{
    Backend, Contract, Kind, Nanos, Order, QueueOptions, backend::AsyncError, machine::QueueTail,
};
use std::collections::VecDeque;

/// The lanes of an out-of-order queue: as many as CUDA has hardware connections by default.
const OUT_OF_ORDER_LANES: usize = 8;

/// The place of a queue in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueKey(pub usize);

pub struct QueueState<B: Backend> {
    pub profiling: bool,
    pub tail: QueueTail<Shared<B>>,
    /// Its unfinished commands, wherever they are. One count, so none can slip between two.
    pub unfinished: usize,
    pub lanes: Vec<LaneKey>,
    /// The commands that wait for nothing but a lane.
    pub backlog: VecDeque<Slot>,
    pub feeding: bool,
    pub burst: Burst,
    pub errors: Vec<AsyncError>,
    pub dropped: bool,
}

impl<B: Backend> Graph<B> {
    /// Adds a queue whose first lane is `first`.
    pub fn add_queue(
        &mut self,
        options: QueueOptions,
        contract: &Contract,
        first: B::Queue,
    ) -> QueueKey {
        let count = match options.order {
            // Unordered commands of one queue may use different parts of one buffer.
            Order::OutOfOrder if contract.shares_buffers => OUT_OF_ORDER_LANES,
            Order::OutOfOrder | Order::InOrder => 1,
        };
        let (key, mut first) = (QueueKey(self.queues.vacant_key()), Some(first));
        let lanes = (0..count).map(|_| LaneKey(self.lanes.insert(Lane::new(key, first.take()))));
        self.queues.insert(QueueState {
            profiling: options.profiling,
            tail: QueueTail::new(options.order),
            unfinished: 0,
            lanes: lanes.collect(),
            backlog: VecDeque::new(),
            feeding: false,
            burst: Burst::new(contract),
            errors: Vec::new(),
            dropped: false,
        });
        key
    }

    /// Adds a command at the end of a queue, behind `after` and what the queue implies.
    #[inline]
    pub fn enqueue(
        &mut self,
        key: QueueKey,
        (kind, has_wait_list): (Kind, bool),
        submit: Option<Nanos>,
        action: Action<B>,
        mut after: Nodes<B>,
    ) -> Shared<B> {
        let tail = &mut self.queues[key.0].tail;
        tail.take_implied(kind, has_wait_list, |implied| after.push(implied));
        let node = self.add_node(Some(key), submit, action, after);
        let queue = &mut self.queues[key.0];
        queue.tail.push(node.clone(), kind, has_wait_list);
        queue.unfinished += 1;
        self.unfinished += 1;
        if queue.tail.all_work().len() > 2 * queue.unfinished + 32 {
            // One failed command is enough to fail whatever covers the queue later.
            let mut first_failure = true;
            queue.tail.retain(|node| match node.phase() {
                Phase::Complete => false,
                Phase::Failed => std::mem::take(&mut first_failure),
                Phase::Kept | Phase::Handed => true,
            });
        }
        node
    }

    /// One of the queue's commands has finished.
    #[inline]
    pub fn leave_queue(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key.0];
        queue.unfinished -= 1;
        self.unfinished -= 1;
        if queue.dropped {
            self.close_if_unused(key);
        }
    }

    pub fn lanes_of(&self, key: QueueKey) -> impl Iterator<Item = &Lane<B>> {
        let keys = self.queues[key.0].lanes.iter();
        keys.map(|lane| &self.lanes[lane.0])
    }

    /// Removes a dropped queue once no command or job needs it.
    pub fn close_if_unused(&mut self, key: QueueKey) {
        let queue = &self.queues[key.0];
        let is_watched = || self.lanes_of(key).any(Lane::is_watched);
        if queue.dropped && queue.unfinished == 0 && !queue.feeding && !is_watched() {
            let queue = self.queues.remove(key.0);
            let lanes = queue.lanes.iter().map(|lane| self.lanes.remove(lane.0));
            self.effects.closed.push((lanes.collect(), queue));
        }
    }
}
