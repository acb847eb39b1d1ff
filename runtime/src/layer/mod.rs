//! The full contract, on top of any backend.
//!
//! The driver is trusted with little: in-order queues, wait lists, and the status of and wait on
//! an event. Host tasks and gates never reach it. A command that depends on one is kept in the
//! [`graph`] until its turn, and any other goes straight into one of its queue's [`lanes`].

mod backlog;
mod burst;
mod clock;
mod closing;
mod core;
mod effects;
mod graph;
mod handles;
mod jobs;
mod lanes;
mod node;
mod pool;
mod queues;
mod retire;
mod spare;
mod submit;
mod sync;
mod timing;
mod work;

use self::core::Core;
use graph::Action;
use handles::{Buffer, Event, Gate, Kernel, Queue, Resource};
use inflight_model::{
    Api, Backend, Feature, Nanos, Place, QueueOptions, Stamps, Status,
    backend::{AsyncError, Description, Error, KernelSource, Result, Submission},
};
use node::{Nodes, Shared};
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::Waker,
};

/// A backend that wraps another and meets the full contract.
///
/// It starts threads only for host tasks, for what waits behind them or behind gates, and to
/// release memory. So the backend underneath must run in real time. Dropping it does not wait for
/// unfinished work, which goes on.
pub struct Runtime<B: Backend> {
    core: Arc<Core<B>>,
    description: Description,
    id: u64,
}

impl<B: Backend> Runtime<B> {
    /// Wraps `driver`.
    pub fn new(driver: B) -> Self {
        static RUNTIMES: AtomicU64 = AtomicU64::new(0);
        let inner = driver.describe();
        let only_a_device_can = Feature::HoldInKernel | Feature::FaultingKernels;
        let mut contract = Api::Full
            .contract()
            .without(only_a_device_can - inner.contract.features);
        contract.shares_buffers = inner.contract.shares_buffers;
        let description = Description {
            contract,
            stamps_wrap: None,
            ..inner.clone()
        };
        Self {
            core: Arc::new(Core::new(driver)),
            description,
            id: RUNTIMES.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Refuses a queue or a gate of another runtime.
    #[inline]
    fn accept(&self, owner: &Arc<Core<B>>) -> Result<()> {
        Arc::ptr_eq(&self.core, owner)
            .then_some(())
            .ok_or_else(Error::foreign)
    }

    #[inline]
    fn node<'a>(&self, event: &'a Event<B>) -> Result<&'a Shared<B>> {
        (event.owner == self.id)
            .then_some(&event.node)
            .ok_or_else(Error::foreign)
    }
}

impl<B: Backend> Backend for Runtime<B> {
    type Queue = Queue<B>;
    type Event = Event<B>;
    type Buffer = Buffer<B>;
    type Gate = Gate<B>;
    type Kernel = Kernel<B>;

    fn describe(&self) -> &Description {
        &self.description
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Queue<B>> {
        let lane = self.core.create_lane(options.profiling)?;
        if options.profiling {
            self.core.read_clock();
        }
        Ok(Queue {
            core: self.core.clone(),
            key: self
                .core
                .graph
                .lock()
                .add_queue(options, &self.core.contract, lane),
            profiling: options.profiling,
        })
    }

    fn create_buffer(&self, place: Place, bytes: usize) -> Result<Buffer<B>> {
        let core = &self.core;
        // Releasing first keeps a loop that allocates from outrunning the thread that frees.
        if core.graph.lock().unfinished == 0 {
            core.collect(|_| ());
        }
        let native = core.driver.create_buffer(place, bytes).or_else(|_| {
            core.poll_all();
            core.collect(|_| ());
            core.driver.create_buffer(place, bytes)
        })?;
        let native = Resource::new(core, native);
        Ok(Buffer {
            native,
            place,
            bytes,
        })
    }

    fn read(&self, buffer: &Buffer<B>, offset: usize, into: &mut [u8]) -> Result<()> {
        self.core.driver.read(buffer.native.get(), offset, into)
    }

    fn write(&self, buffer: &Buffer<B>, offset: usize, from: &[u8]) -> Result<()> {
        self.core.driver.write(buffer.native.get(), offset, from)
    }

    fn create_gate(&self) -> Result<Gate<B>> {
        Ok(Gate {
            core: self.core.clone(),
            node: self
                .core
                .graph
                .lock()
                .add_node(None, None, Action::Nothing, Nodes::new()),
            native: sync::Mutex::new(None),
        })
    }

    fn open_gate(&self, gate: &Gate<B>) -> Result<()> {
        gate.settle(Ok(()))
    }

    fn fail_gate(&self, gate: &Gate<B>) -> Result<()> {
        gate.settle(Err("a gate was failed".into()))
    }

    fn load_kernel(&self, source: &KernelSource, entry: &str) -> Result<Kernel<B>> {
        let native = self.core.driver.load_kernel(source, entry)?;
        Ok(Kernel(Resource::new(&self.core, native)))
    }

    #[inline]
    fn submit(&self, queue: &Queue<B>, command: Submission<'_, Self>) -> Result<Option<Event<B>>> {
        let wants_event = !matches!(command.event, inflight_model::backend::Event::None);
        let (node, owner) = (self.enqueue(queue, command)?, self.id);
        Ok(wants_event.then_some(Event { node, owner }))
    }

    fn flush(&self, queue: &Queue<B>) -> Result<()> {
        self.accept(&queue.core)
    }

    fn wait(&self, event: &Event<B>) -> Result<()> {
        let node = self.node(event)?;
        self.core.wait(node);
        node.result()
    }

    fn finish(&self, queue: &Queue<B>) -> Result<()> {
        self.accept(&queue.core)?;
        let graph = self.core.graph.lock();
        let work = Nodes::from(graph.queues[queue.key.0].tail.all_work());
        drop(graph);
        self.core.wait_all(&work);
        work.iter().try_for_each(|node| node.result())
    }

    fn status(&self, event: &Event<B>) -> Result<Status> {
        let node = self.node(event)?;
        self.core.poll(node);
        Ok(node.status())
    }

    fn is_empty(&self, queue: &Queue<B>) -> Result<bool> {
        self.accept(&queue.core)?;
        let graph = self.core.graph.lock();
        let state = &graph.queues[queue.key.0];
        let lanes = graph.lanes_of(queue.key);
        let ends: Nodes<B> = lanes.filter_map(|lane| graph.end_of(lane)).collect();
        if ends.is_empty() {
            return Ok(state.unfinished == 0);
        }
        drop(graph);
        for end in &ends {
            self.core.poll(end);
            if !end.is_finished() {
                return Ok(false);
            }
        }
        Ok(self.core.graph.lock().queues[queue.key.0].unfinished == 0)
    }

    fn stamps(&self, event: &Event<B>) -> Result<Stamps> {
        let node = self.node(event)?;
        let timing = node.timing.as_ref().ok_or(Error::ProfilingOff)?;
        self.wait(event)?;
        while timing.is_owed() && self.core.date_next() {}
        timing.stamps.get().copied().ok_or(Error::NotReady)
    }

    fn device_time(&self) -> Result<Option<Nanos>> {
        Ok(Some(self.core.clock.now()))
    }

    fn take_errors(&self, queue: &Queue<B>) -> Result<Vec<AsyncError>> {
        self.accept(&queue.core)?;
        let mut graph = self.core.graph.lock();
        Ok(std::mem::take(&mut graph.queues[queue.key.0].errors))
    }

    fn notify(&self, event: &Event<B>, waker: &Waker) -> Result<()> {
        let node = self.node(event)?;
        let mut unfiled = Some(waker.clone());
        self.core.update(|graph| {
            if !node.is_finished() {
                let wakers = &mut graph.waiters(node.slot).wakers;
                if !wakers.iter().any(|other| other.will_wake(waker)) {
                    wakers.extend(unfiled.take());
                }
                graph.watch(node.slot);
            }
        });
        if let Some(waker) = unfiled.filter(|_| node.is_finished()) {
            waker.wake();
        }
        Ok(())
    }
}
