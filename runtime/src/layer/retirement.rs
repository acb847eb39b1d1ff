//! Retirement: finishing the commands that the driver has ended, and computing their stamps.
//!
//! When one has ended, so have those before it in its stream, and those in other streams that any
//! of them waited for. All of these finish with it, dependencies first.
//!
//! Asking the driver for stamps can cost as much as a launch, so it is put off until they are
//! wanted. They are then computed in the order in which the commands finished.

use super::{
    clock::{Clock, DeviceClock, Reading, Window},
    graph::Graph,
    node::{Node, Nodes, Position, Shared, StreamKey},
    submission::Queues,
};
use inflight_model::{Backend, Nanos, Stamps};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};

/// Past this many commands without stamps the poller stamps the oldest, so that memory stays flat.
const MOST_UNSTAMPED: usize = 4_096;

pub struct Retirement<B: Backend> {
    /// The finished commands that have no stamps yet, in the order in which they finished.
    unstamped: VecDeque<Unstamped<B>>,
    clock: DeviceClock,
    /// The latest reading of the device's clock.
    reading: Option<Reading>,
}

struct Unstamped<B: Backend> {
    node: Shared<B>,
    after: Nodes<B>,
    window: Window,
}

/// The unfinished commands that ended before `node`.
pub fn ended_before<B: Backend>(graph: &Graph<B>, queues: &Queues<B>, node: &Node<B>) -> Nodes<B> {
    let (mut found, mut ends) = (Nodes::new(), Vec::new());
    // The number at which each stream goes on. It stays empty while there is only one.
    let mut visited = BTreeMap::<StreamKey, u64>::new();
    let mut next = graph.position(node);
    while let Some(end) = next
        && let Some(stream) = queues.stream(end.stream)
    {
        let first = visited
            .get(&end.stream)
            .map_or(stream.numbers().start, |&first| first);
        for slot in (first..=end.number).filter_map(|number| stream.get(number)) {
            if slot != node.slot {
                found.push(graph.node(slot).clone());
            }
            ends.extend(graph.waits(slot));
        }
        next = ends.pop();
        if next.is_some() {
            visited.insert(end.stream, first.max(end.number + 1));
        }
    }
    found
}

impl<B: Backend> Retirement<B> {
    /// `wrap` is the period of the device's counter, if it wraps.
    pub fn new(wrap: Option<Nanos>) -> Self {
        Self {
            unstamped: VecDeque::new(),
            clock: DeviceClock::new(wrap),
            reading: None,
        }
    }

    pub fn set_reading(&mut self, reading: Reading) {
        self.reading = Some(reading);
    }

    /// Finishes `node` and the commands that ended before it.
    #[inline]
    pub fn retire(
        &mut self,
        graph: &mut Graph<B>,
        queues: &mut Queues<B>,
        node: &Node<B>,
        clock: &Clock,
    ) {
        let (mut next, mut stack) = (graph.position(node), SmallVec::<[Position; 2]>::new());
        // Read under the lock, so that no command is seen to end before one that it waited for.
        let mut now = None;
        while let Some(end) = next.or_else(|| stack.pop()) {
            next = None;
            let Some(stream) = queues.stream(end.stream) else {
                continue;
            };
            let oldest = stream.numbers().start;
            let Some(slot) = stream.get(oldest).filter(|_| oldest <= end.number) else {
                queues.feed(graph, stream.queue());
                continue;
            };
            let work = graph
                .work(slot)
                .map(|work| (work.after.pop(), work.submitted));
            let (elsewhere, submitted) = work.unwrap_or_default();
            if let Some(elsewhere) = elsewhere {
                stack.push(end);
                next = graph.position(&elsewhere);
                continue;
            }
            // Some drivers run a command whose dependency failed, and call it complete.
            graph.inherit_failure(slot);
            if graph.node(slot).timing.is_some() {
                let (finished, reading) = (*now.get_or_insert_with(|| clock.now()), self.reading);
                self.unstamped.push_back(Unstamped {
                    node: graph.node(slot).clone(),
                    after: graph.take_dependencies(slot),
                    window: Window {
                        submitted,
                        finished,
                        reading,
                    },
                });
            }
            queues.finish_oldest(graph, end.stream, slot);
            next = Some(end);
        }
        if now.is_some() {
            self.next_to_stamp(graph);
        }
    }

    /// How many commands the poller should stamp.
    pub fn excess(&self) -> usize {
        self.unstamped.len().saturating_sub(MOST_UNSTAMPED)
    }

    /// The oldest command whose stamps are wanted. Those before it are forgotten.
    pub fn next_to_stamp(&mut self, graph: &mut Graph<B>) -> Option<&Shared<B>> {
        while !self.unstamped.front()?.node.needs_stamps() {
            self.stamp_oldest(graph, None);
        }
        self.unstamped.front().map(|oldest| &oldest.node)
    }

    /// Stamps `node` from what the driver said, unless another thread was quicker.
    pub fn stamp(&mut self, graph: &mut Graph<B>, node: &Shared<B>, native: Option<&Stamps>) {
        let oldest = self.unstamped.front();
        if oldest.is_some_and(|oldest| Shared::ptr_eq(&oldest.node, node)) {
            self.stamp_oldest(graph, native);
        }
    }

    fn stamp_oldest(&mut self, graph: &mut Graph<B>, native: Option<&Stamps>) {
        let Some(Unstamped {
            node,
            after,
            window,
        }) = self.unstamped.pop_front()
        else {
            return;
        };
        let mut unblocked = Nanos(0);
        for dependency in after {
            if let Some(timing) = &dependency.timing {
                unblocked = unblocked.max(timing.latest_end());
            }
            graph.release(dependency);
        }
        if let Some(timing) = &node.timing {
            let place = || {
                self.clock
                    .place(timing.submit(), &window, unblocked, native)
            };
            timing.resolve(node.needs_stamps().then(place), unblocked);
        }
        graph.release(node);
    }
}
