//! The full contract, on top of any backend.
//!
//! The driver is trusted with little: in-order queues, wait lists, and the status of and wait on
//! an event. Host tasks and gates never reach it. A command that depends on one is deferred in the
//! [`graph`] until its turn, and any other goes straight into a native [`stream`] of its queue.
//! [`submission`] decides which, and [`retirement`] finishes what the driver has ended.

mod clock;
mod core;
mod effects;
mod garbage;
mod graph;
mod handles;
mod node;
mod pool;
mod retirement;
mod spare;
mod stream;
mod submission;
mod sync;
mod timing;
mod work;

use self::core::Core;
use garbage::Resource;
use graph::Action;
use handles::{Buffer, Drain, Event, Gate, Queue};
use inflight_model::{
    Api, Backend, Feature, Hold, Kind, Nanos, Place, QueueOptions, Stamps, Status,
    backend::{AsyncError, Description, Error, KernelSource, Result, Submission, Work},
};
use node::{Node, Nodes, Shared, Slot};
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::Waker,
};
use work::NativeGate;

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
            .without(Feature::DRIVER_CALLS | (only_a_device_can - inner.contract.features));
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

    /// Something to drop once no handle is left that can submit, and no gate is closed.
    pub(crate) fn drain_on_drop(&self) -> Box<dyn Send + Sync> {
        Box::new(Drain(self.core.clone()))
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

    /// The one path by which every kind of command enters the runtime.
    #[inline]
    fn enqueue(&self, queue: &Queue<B>, command: Submission<'_, Self>) -> Result<Shared<B>> {
        self.accept(&queue.core)?;
        let (kind, has_wait_list) = (command.work.kind(), !command.after.is_empty());
        let mut after = Nodes::new();
        for event in command.after {
            after.push(self.node(event)?.clone());
        }
        // What the driver would refuse later is refused now.
        self.description.contract.check_submission(&command)?;
        command
            .work
            .check_operands(|buffer| Ok((buffer.place, buffer.bytes)))?;
        let is_instant =
            matches!(&command.work, Work::Copy { to, .. } | Work::Fill { to, .. } if to.is_empty());
        let stamp = || queue.profiling.then(|| self.core.now());
        if kind == Kind::Blank {
            let node = Shared::new(Node::new(Slot(0), stamp()));
            node.take_no_time();
            node.set_finished();
            return Ok(node);
        }
        let inside = self.hold(&command, &mut after)?;

        let (node, claim) = self.core.update(|graph, queues| {
            // Read under the lock, so that it also dates a command that the driver gets at once.
            let submit = stamp();
            let action = match (command.work, command.hold) {
                (Work::HostTask(body), Some(Hold::During(gate))) => {
                    Action::Host(body, Some(gate.node.clone()))
                }
                (Work::HostTask(body), _) => Action::Host(body, None),
                (work, _) => {
                    let mut owned = graph.spare().work();
                    (owned.inside, owned.route) = (inside, command.route);
                    owned.reads_early = !self.core.contract().uploads_in_order
                        && matches!(&work, Work::Copy { from, .. } if from.buffer.place == Place::Host);
                    owned.submitted.0 = submit.unwrap_or_default();
                    if !is_instant {
                        owned.own(work);
                    }
                    Action::Device(owned)
                }
            };
            let place = (queue.key, kind, has_wait_list);
            let (node, claim) = queues.enqueue(graph, place, submit, action, after);
            if is_instant {
                node.take_no_time();
            }
            (node, claim)
        });
        if let Some(claim) = claim {
            self.core
                .submit(claim, |refusal| matches!(refusal, Error::Failed(_)))?;
        }
        Ok(node)
    }

    /// The driver's gate to put inside a kernel. Any other gate of device work joins `after`.
    #[inline]
    fn hold(
        &self,
        command: &Submission<'_, Self>,
        after: &mut Nodes<B>,
    ) -> Result<Option<NativeGate<B>>> {
        let Some(hold) = command.hold else {
            return Ok(None);
        };
        self.accept(&hold.gate().core)?;
        let inside = match (hold, &command.work) {
            (Hold::Before(_), _) => None,
            (Hold::During(_), Work::HostTask(_)) => return Ok(None),
            (Hold::During(gate), _) => gate.for_kernel()?,
        };
        if inside.is_none() {
            after.push(hold.gate().node.clone());
        }
        Ok(inside)
    }
}

impl<B: Backend> Drop for Runtime<B> {
    fn drop(&mut self) {
        self.core.close();
    }
}

impl<B: Backend> Backend for Runtime<B> {
    type Queue = Queue<B>;
    type Event = Event<B>;
    type Buffer = Buffer<B>;
    type Gate = Gate<B>;
    type Kernel = Arc<Resource<B::Kernel>>;

    fn describe(&self) -> &Description {
        &self.description
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Queue<B>> {
        let (core, profiling) = (self.core.clone(), options.profiling);
        let stream = core.create_stream(profiling)?;
        if profiling {
            core.read_clock();
        }
        let key = core.update(|_, queues| queues.open(options, core.contract(), stream));
        Ok(Queue {
            core,
            key,
            profiling,
        })
    }

    fn create_buffer(&self, place: Place, bytes: usize) -> Result<Buffer<B>> {
        let core = &self.core;
        // Releasing first keeps a loop that allocates from outrunning the thread that frees.
        if core.update(|_, queues| queues.is_idle()) {
            self.core.garbage().collect();
        }
        let native = core.driver().create_buffer(place, bytes).or_else(|_| {
            core.poll_all();
            self.core.garbage().collect();
            core.driver().create_buffer(place, bytes)
        })?;
        let (native, core) = (self.core.garbage().manage(native), Arc::downgrade(core));
        Ok(Buffer {
            native,
            place,
            bytes,
            core,
        })
    }

    fn read(&self, buffer: &Buffer<B>, offset: usize, into: &mut [u8]) -> Result<()> {
        self.core.driver().read(buffer.native.get(), offset, into)
    }

    fn write(&self, buffer: &Buffer<B>, offset: usize, from: &[u8]) -> Result<()> {
        self.core.driver().write(buffer.native.get(), offset, from)
    }

    fn create_gate(&self) -> Result<Gate<B>> {
        Ok(Gate::new(self.core.clone()))
    }

    fn open_gate(&self, gate: &Gate<B>) -> Result<()> {
        gate.finish(Ok(()))
    }

    fn fail_gate(&self, gate: &Gate<B>) -> Result<()> {
        gate.finish(Err("a gate was failed".into()))
    }

    fn load_kernel(&self, source: &KernelSource, entry: &str) -> Result<Self::Kernel> {
        Ok(self
            .core
            .garbage()
            .manage(self.core.driver().load_kernel(source, entry)?))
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
        let work = self.core.update(|_, queues| queues.tail(queue.key));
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
        let (ends, is_empty): (Nodes<B>, _) = self.core.update(|graph, queues| {
            let ends = queues.streams_of(queue.key).filter_map(|it| it.last());
            (
                ends.map(|slot| graph.node(slot).clone()).collect(),
                queues.is_empty(queue.key),
            )
        });
        if ends.is_empty() {
            return Ok(is_empty);
        }
        for end in &ends {
            self.core.poll(end);
            if !end.is_finished() {
                return Ok(false);
            }
        }
        Ok(self.core.update(|_, queues| queues.is_empty(queue.key)))
    }

    fn stamps(&self, event: &Event<B>) -> Result<Stamps> {
        let node = self.node(event)?;
        let timing = node.timing.as_ref().ok_or(Error::ProfilingOff)?;
        self.wait(event)?;
        while timing.is_pending() && self.core.stamp_next() {}
        timing.stamps().ok_or(Error::NotReady)
    }

    fn device_time(&self) -> Result<Option<Nanos>> {
        Ok(Some(self.core.now()))
    }

    fn take_errors(&self, queue: &Queue<B>) -> Result<Vec<AsyncError>> {
        self.accept(&queue.core)?;
        Ok(self
            .core
            .update(|_, queues| std::mem::take(queues.errors(queue.key))))
    }

    fn notify(&self, event: &Event<B>, waker: &Waker) -> Result<()> {
        let node = self.node(event)?;
        // Cloned and dropped outside the lock, since that runs the user's code.
        let mut waker = Some(waker.clone());
        self.core.update(|graph, queues| {
            if !node.is_finished() {
                graph.add_waker(node.slot, &mut waker);
                queues.watch(graph, node.slot);
            }
        });
        if let Some(waker) = waker.filter(|_| node.is_finished()) {
            waker.wake();
        }
        Ok(())
    }
}
