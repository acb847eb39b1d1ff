//! The program's streams, events and graphs, as the commands that they stand for.

use super::command::Command;
use crate::trace::{Awaited, Caller, Handle, RawStream};
use inflight_cuda_rules::{Commands, Stream, StreamHandle, StreamKind, Streams};
use inflight_intercept::Monitor;
use inflight_model::{Order, QueueId, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Destroyed streams are looked at again when there are so many.
const PRUNE_AT: usize = 64;

/// A stream with its context.
#[derive(Clone, Copy)]
pub struct Target {
    pub stream: Stream,
    context: Handle,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Legacy(Handle),
    PerThread(Handle, ThreadId),
    Created(usize),
}

#[derive(Default)]
struct Context {
    streams: Streams<Command>,
    /// What all later work of the context follows.
    floor: Commands<Command>,
}

#[derive(Default)]
pub struct Queues {
    targets: FxHashMap<Name, Target>,
    contexts: FxHashMap<Handle, Context>,
    /// An event's last recording, or the end of a graph's last launch.
    marks: FxHashMap<Handle, Command>,
    graphs: FxHashMap<Handle, QueueId>,
    destroyed: FxHashSet<QueueId>,
    queues_made: usize,
    streams_made: usize,
    graphs_made: usize,
}

impl Queues {
    fn add_queue(&mut self, name: String, monitor: &mut Monitor) -> QueueId {
        let queue = QueueId::at(self.queues_made);
        self.queues_made += 1;
        // A node's first dependency stands in for the previous command of a stream.
        monitor.add_queue(queue, Order::InOrder, name);
        queue
    }

    fn add(&mut self, by: Caller, name: Name, kind: StreamKind, monitor: &mut Monitor) -> Target {
        let title = match name {
            Name::Legacy(_) => "the legacy stream".into(),
            Name::PerThread(..) => "the per-thread stream".into(),
            Name::Created(_) => {
                self.streams_made += 1;
                format!("stream {}", self.streams_made)
            }
        };
        let queue = self.add_queue(title, monitor);
        let target = Target {
            stream: Stream { queue, kind },
            context: by.context,
        };
        self.targets.insert(name, target);
        target
    }

    pub fn create(&mut self, by: Caller, stream: RawStream, flags: u32, monitor: &mut Monitor) {
        let kind = StreamKind::of_flags(flags);
        self.add(by, Name::Created(stream.0), kind, monitor);
    }

    /// A stream whose creation was not seen counts as a blocking one, which can only add order.
    pub fn target(&mut self, by: Caller, stream: RawStream, monitor: &mut Monitor) -> Target {
        let (name, kind) = match StreamHandle::of(stream.0, false) {
            StreamHandle::Legacy => (Name::Legacy(by.context), StreamKind::Legacy),
            StreamHandle::PerThread => {
                (Name::PerThread(by.context, by.thread), StreamKind::Blocking)
            }
            StreamHandle::Created(raw) => (Name::Created(raw), StreamKind::Blocking),
        };
        match self.targets.get(&name) {
            Some(&target) => target,
            None => self.add(by, name, kind, monitor),
        }
    }

    /// The queue that a graph's nodes are shown on.
    pub fn graph(&mut self, graph: Handle, monitor: &mut Monitor) -> QueueId {
        if let Some(&queue) = self.graphs.get(&graph) {
            return queue;
        }
        self.graphs_made += 1;
        let queue = self.add_queue(format!("graph {}", self.graphs_made), monitor);
        self.graphs.insert(graph, queue);
        queue
    }

    pub fn graphs(&self) -> impl Iterator<Item = QueueId> {
        self.graphs.values().copied()
    }

    pub fn destroy_stream(&mut self, stream: RawStream, is_awaited: impl Fn(&Command) -> bool) {
        let target = self.targets.remove(&Name::Created(stream.0));
        self.destroyed.extend(target.map(|it| it.stream.queue));
        if self.destroyed.len().is_multiple_of(PRUNE_AT) {
            let mut busy = FxHashSet::default();
            for context in self.contexts.values_mut() {
                context.streams.forget(|last| {
                    self.destroyed.contains(&last.queue())
                        && (is_awaited(last) || {
                            busy.insert(last.queue());
                            false
                        })
                });
            }
            self.destroyed = busy;
        }
    }

    pub fn destroy(&mut self, handle: Handle) {
        self.marks.remove(&handle);
        self.graphs.remove(&handle);
    }

    pub fn destroy_context(&mut self, context: Handle) {
        self.contexts.remove(&context);
        self.targets.retain(|_, target| target.context != context);
    }

    /// What the next command of a stream follows, the previous one first.
    #[inline]
    pub fn before_next(&self, target: Target) -> Commands<Command> {
        let mut after = Commands::new();
        if let Some(Context { streams, floor }) = self.contexts.get(&target.context) {
            after.extend(streams.last(target.stream).cloned());
            after.extend(streams.implied(target.stream));
            after.extend(floor.iter().cloned());
        }
        after
    }

    #[inline]
    pub fn push(&mut self, target: Target, command: Command) {
        let context = self.contexts.entry(target.context).or_default();
        context.streams.push(target.stream, command);
    }

    pub fn mark(&self, handle: Handle) -> Option<Command> {
        self.marks.get(&handle).cloned()
    }

    pub fn set_mark(&mut self, handle: Handle, command: Command) {
        self.marks.insert(handle, command);
    }

    pub fn context_waits(&mut self, context: Handle, event: Handle) {
        if let Some(mark) = self.mark(event) {
            let floor = &mut self.contexts.entry(context).or_default().floor;
            floor.retain(|earlier| earlier.queue() != mark.queue() || earlier.id() > mark.id());
            floor.push(mark);
        }
    }

    pub fn work_of(&mut self, by: Caller, of: Awaited, monitor: &mut Monitor) -> Commands<Command> {
        match of {
            Awaited::Event(event) => self.mark(event).into_iter().collect(),
            Awaited::Context(context) => (self.contexts.get(&context))
                .map_or_else(Commands::new, |context| context.streams.all_work()),
            Awaited::Stream(stream) => {
                let target = self.target(by, stream, monitor);
                (self.contexts.get(&target.context))
                    .map_or_else(Commands::new, |it| it.streams.work_of(target.stream))
            }
        }
    }

    pub fn all_work(&self) -> Commands<Command> {
        self.contexts
            .values()
            .flat_map(|it| it.streams.all_work())
            .collect()
    }
}
