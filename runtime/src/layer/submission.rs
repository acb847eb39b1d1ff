//! Submission: the user's queues, and which native stream gets each command when.

use super::{
    effects::Job,
    graph::{Action, Graph, Next},
    node::{Nodes, Phase, Position, QueueKey, Shared, Slot, StreamKey},
    stream::Stream,
    work::DeviceWork,
};
use inflight_model::{
    Api, Backend, Contract, Kind, Nanos, Order, QueueOptions, backend::AsyncError,
    machine::QueueTail,
};
use slab::Slab;
use std::{cmp::Reverse, collections::VecDeque, mem, sync::Arc};

/// The streams of an out-of-order queue: as many as CUDA has hardware connections by default.
const OUT_OF_ORDER_STREAMS: usize = 8;
/// Once in this many commands a stream is polled, so that memory stays flat.
const POLL_EVERY: u64 = 64;

pub struct Queues<B: Backend> {
    queues: Slab<Queue<B>>,
    streams: Slab<Stream<B::Queue>>,
    /// The commands, of all queues, that have not finished.
    unfinished: usize,
    has_poller: bool,
}

struct Queue<B: Backend> {
    profiling: bool,
    tail: QueueTail<Shared<B>>,
    /// Its unfinished commands, wherever they are. One count, so none can slip between two.
    unfinished: usize,
    streams: Vec<StreamKey>,
    /// The device commands that wait only for room in a stream.
    backlog: VecDeque<Slot>,
    has_feeder: bool,
    errors: Vec<AsyncError>,
    is_dropped: bool,
}

/// The sole right to submit one command to one stream, which is done outside the lock.
pub struct Claim<B: Backend> {
    slot: Slot,
    stream: StreamKey,
    pub native: Option<Box<B::Queue>>,
    pub profiling: bool,
    pub work: Box<DeviceWork<B>>,
}

impl<B: Backend> Queues<B> {
    pub fn new() -> Self {
        let (queues, streams, unfinished, has_poller) = Default::default();
        Self {
            queues,
            streams,
            unfinished,
            has_poller,
        }
    }

    /// Adds a queue whose first stream is `first`.
    pub fn open(
        &mut self,
        options: QueueOptions,
        contract: &Contract,
        first: B::Queue,
    ) -> QueueKey {
        let count = match options.order {
            // Unordered commands of one queue may use different parts of one buffer.
            Order::OutOfOrder if contract.shares_buffers => OUT_OF_ORDER_STREAMS,
            Order::OutOfOrder | Order::InOrder => 1,
        };
        // A CUDA stream blocks at about 1,020 operations, and a profiled command is three or more.
        let window = if contract.api == Api::Cuda { 256 } else { 4096 };
        let (key, mut first) = (QueueKey(self.queues.vacant_key()), Some(first));
        let add = |_| StreamKey(self.streams.insert(Stream::new(key, first.take(), window)));
        self.queues.insert(Queue {
            profiling: options.profiling,
            tail: QueueTail::new(options.order),
            unfinished: 0,
            streams: (0..count).map(add).collect(),
            backlog: VecDeque::new(),
            has_feeder: false,
            errors: Vec::new(),
            is_dropped: false,
        });
        key
    }

    /// The queue's handle is gone. Its work goes on.
    pub fn close(&mut self, graph: &mut Graph<B>, key: QueueKey) {
        self.queues[key.0].is_dropped = true;
        if !self.is_empty(key) {
            self.start_polling(graph);
        }
        self.remove_if_unused(graph, key);
    }

    fn remove_if_unused(&mut self, graph: &mut Graph<B>, key: QueueKey) {
        let queue = &self.queues[key.0];
        let is_watched = || self.streams_of(key).any(Stream::is_watched);
        if queue.is_dropped && queue.unfinished == 0 && !queue.has_feeder && !is_watched() {
            let queue = self.queues.remove(key.0);
            let streams: Vec<_> = queue
                .streams
                .iter()
                .map(|key| self.streams.remove(key.0))
                .collect();
            graph.effects().dropped.push(Box::new((streams, queue)));
        }
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    pub fn is_empty(&self, key: QueueKey) -> bool {
        self.queues[key.0].unfinished == 0
    }

    pub fn any_profiles(&self) -> bool {
        self.queues.iter().any(|(_, queue)| queue.profiling)
    }

    pub fn errors(&mut self, key: QueueKey) -> &mut Vec<AsyncError> {
        &mut self.queues[key.0].errors
    }

    /// Commands whose end implies that of all the queue's work.
    pub fn tail(&self, key: QueueKey) -> Nodes<B> {
        self.queues[key.0].tail.all_work().into()
    }

    /// The [`tail`](Self::tail)s of all queues.
    pub fn tails(&self) -> Nodes<B> {
        self.queues
            .iter()
            .flat_map(|(key, _)| self.tail(QueueKey(key)))
            .collect()
    }

    pub fn streams(&self) -> impl Iterator<Item = (StreamKey, &Stream<B::Queue>)> {
        self.streams
            .iter()
            .map(|(key, stream)| (StreamKey(key), stream))
    }

    pub fn streams_of(&self, key: QueueKey) -> impl Iterator<Item = &Stream<B::Queue>> {
        self.queues[key.0]
            .streams
            .iter()
            .map(|stream| &self.streams[stream.0])
    }

    /// A stream, unless its queue has been removed.
    #[inline]
    pub fn stream(&self, key: StreamKey) -> Option<&Stream<B::Queue>> {
        self.streams.get(key.0)
    }

    /// Adds a command at the end of a queue, behind `after` and what the queue implies. It comes
    /// with a claim if the driver can take it now.
    #[inline]
    pub fn enqueue(
        &mut self,
        graph: &mut Graph<B>,
        (key, kind, has_wait_list): (QueueKey, Kind, bool),
        submit: Option<Nanos>,
        action: Action<B>,
        mut after: Nodes<B>,
    ) -> (Shared<B>, Option<Claim<B>>) {
        let queue = &mut self.queues[key.0];
        queue
            .tail
            .take_implied(kind, has_wait_list, |implied| after.push(implied));
        let node = graph.add(Some(key), submit, action, after);
        queue.tail.push(node.clone(), kind, has_wait_list);
        queue.unfinished += 1;
        self.unfinished += 1;
        if queue.tail.all_work().len() > 2 * queue.unfinished + 32 {
            // One failed command is enough to fail whatever covers the queue later.
            let mut first_failure = true;
            queue.tail.retain(|node| match node.phase() {
                Phase::Complete => false,
                Phase::Failed => mem::take(&mut first_failure),
                Phase::Deferred | Phase::Submitted => true,
            });
        }
        let next = graph.step(node.slot);
        if matches!(next, Next::Submit(_))
            && queue.backlog.is_empty()
            && let Some(claim) = self.claim(graph, node.slot, key)
        {
            return (node, Some(claim));
        }
        self.advance(graph, node.slot, next);
        (node, None)
    }

    /// Advances every command whose blocker has moved.
    pub fn run_until_idle(&mut self, graph: &mut Graph<B>) {
        while let Some(slot) = graph.next_woken() {
            let next = graph.step(slot);
            self.advance(graph, slot, next);
        }
    }

    fn advance(&mut self, graph: &mut Graph<B>, slot: Slot, next: Next) {
        match next {
            Next::BlockedBy(blocker) => self.watch(graph, blocker),
            Next::Submit(key) => {
                self.queues[key.0].backlog.push_back(slot);
                self.feed(graph, key);
            }
            Next::Running => {}
            Next::Finish => self.finish(graph, slot),
        }
    }

    /// Ends a node that is in no stream.
    #[inline(always)]
    pub fn finish(&mut self, graph: &mut Graph<B>, slot: Slot) {
        if let Some(key) = graph.finish(slot) {
            let queue = &mut self.queues[key.0];
            queue.unfinished -= 1;
            self.unfinished -= 1;
            if queue.is_dropped {
                self.remove_if_unused(graph, key);
            }
        }
    }

    /// Ends `slot`, which is the oldest command of `stream`.
    #[inline]
    pub fn finish_oldest(&mut self, graph: &mut Graph<B>, stream: StreamKey, slot: Slot) {
        self.streams[stream.0].pop();
        self.finish(graph, slot);
    }

    /// Makes a queue's backlog move: now, or when a full stream has drained enough.
    #[inline]
    pub fn feed(&mut self, graph: &mut Graph<B>, key: QueueKey) {
        let queue = &self.queues[key.0];
        if queue.backlog.is_empty() || queue.has_feeder {
            return;
        }
        if self.streams_of(key).any(Stream::has_room) {
            self.queues[key.0].has_feeder = true;
            return graph.effects().jobs.push(Job::Feed(key));
        }
        let halfway: Vec<_> = self.streams_of(key).filter_map(Stream::halfway).collect();
        halfway.into_iter().for_each(|slot| self.watch(graph, slot));
    }

    /// The next claim for a queue's [`Job::Feed`], which ends when there is none.
    pub fn next_claim(&mut self, graph: &mut Graph<B>, key: QueueKey) -> Option<Claim<B>> {
        while let Some(slot) = self.queues[key.0].backlog.pop_front() {
            if graph.inherit_failure(slot) {
                graph.wake(slot);
            } else if let Some(claim) = self.claim(graph, slot, key) {
                return Some(claim);
            } else {
                self.queues[key.0].backlog.push_front(slot);
                break;
            }
        }
        self.queues[key.0].has_feeder = false;
        self.feed(graph, key);
        self.remove_if_unused(graph, key);
        None
    }

    /// Claims a stream for a device command that nothing blocks, if one has room.
    #[inline(always)]
    fn claim(&mut self, graph: &mut Graph<B>, slot: Slot, key: QueueKey) -> Option<Claim<B>> {
        let queue = &self.queues[key.0];
        let (profiling, stream) = match queue.streams[..] {
            [only] => (queue.profiling, only),
            _ => (queue.profiling, self.best_stream(graph, slot, key)?),
        };
        if !self.streams[stream.0].has_room() {
            return None;
        }
        let mut work = graph.take_work(slot);
        for node in graph.dependencies(slot) {
            if graph.position(node).is_some_and(|at| at.stream != stream) {
                work.after.push(node.clone());
            }
        }
        if work.after.len() > 1 {
            // Only the last dependency in each stream needs a wait.
            work.after
                .sort_by_cached_key(|node| Reverse(graph.position(node)));
            work.after
                .dedup_by_key(|node| graph.position(node).map(|at| at.stream));
        }
        work.old_event = graph.spare().event(profiling);
        let native = self.streams[stream.0].lend();
        Some(Claim {
            slot,
            stream,
            native,
            profiling,
            work,
        })
    }

    /// Best is a stream that ends with a dependency, which costs no wait and delays nothing.
    #[inline(never)]
    fn best_stream(&self, graph: &Graph<B>, slot: Slot, key: QueueKey) -> Option<StreamKey> {
        let stream = |key: StreamKey| &self.streams[key.0];
        let shortest = |keys: &mut dyn Iterator<Item = StreamKey>| {
            let open = keys.filter(|&key| stream(key).has_room());
            open.min_by_key(|&key| stream(key).numbers().size_hint().0)
        };
        let after = graph.dependencies(slot).iter();
        let ends = after.filter_map(|node| graph.position(node)).filter(|at| {
            stream(at.stream).queue() == key && at.number + 1 == stream(at.stream).numbers().end
        });
        shortest(&mut ends.map(|at| at.stream))
            .or_else(|| shortest(&mut self.queues[key.0].streams.iter().copied()))
    }

    /// The driver has taken a claimed command. Returns a command to poll, when that is due.
    #[inline(always)]
    pub fn submitted(
        &mut self,
        graph: &mut Graph<B>,
        claim: Claim<B>,
        event: B::Event,
    ) -> Option<Shared<B>> {
        let stream = &mut self.streams[claim.stream.0];
        stream.give_back(claim.native);
        let at = Position {
            stream: claim.stream,
            number: stream.push(claim.slot),
        };
        let (queue, numbers) = (stream.queue(), stream.numbers());
        let is_due = numbers.end.is_multiple_of(POLL_EVERY);
        let to_poll = is_due.then(|| stream.get(numbers.start.midpoint(numbers.end)));
        if graph.submitted(claim.slot, claim.work, event, at) {
            self.watch(graph, claim.slot);
        }
        if claim.profiling {
            self.start_polling(graph);
        }
        self.feed(graph, queue);
        Some(graph.node(to_poll??).clone())
    }

    /// The driver has refused a claimed command, which fails if there is an `error`.
    pub fn refused(&mut self, graph: &mut Graph<B>, claim: Claim<B>, error: Option<Arc<str>>) {
        let stream = &mut self.streams[claim.stream.0];
        stream.give_back(claim.native);
        let queue = stream.queue();
        graph.refused(claim.slot, claim.work, error);
        self.feed(graph, queue);
    }

    /// Has a thread wait for a command, if the driver has it.
    pub fn watch(&mut self, graph: &mut Graph<B>, slot: Slot) {
        if let Some(at) = graph.position(graph.node(slot)) {
            let stream = &mut self.streams[at.stream.0];
            if !stream.is_watched() {
                graph.effects().jobs.push(Job::Watch(at.stream));
            }
            stream.watch_to(at.number);
        }
    }

    /// The next command for a stream's [`Job::Watch`], which ends when there is none.
    pub fn next_watched(&mut self, graph: &mut Graph<B>, key: StreamKey) -> Option<Shared<B>> {
        let stream = &mut self.streams[key.0];
        let (next, queue) = (stream.next_watched(), stream.queue());
        if next.is_none() {
            self.remove_if_unused(graph, queue);
        }
        next.map(|slot| graph.node(slot).clone())
    }

    /// Has a thread poll the driver from time to time, until all work has finished.
    #[inline]
    pub fn start_polling(&mut self, graph: &mut Graph<B>) {
        if !self.is_idle() && !mem::replace(&mut self.has_poller, true) {
            graph.effects().jobs.push(Job::Poll);
        }
    }

    /// Whether [`Job::Poll`] goes on. If not, it must end.
    pub fn keep_polling(&mut self) -> bool {
        self.has_poller = !self.is_idle();
        self.has_poller
    }
}
