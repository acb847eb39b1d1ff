//! A simulated device that counts the handles which the runtime keeps, and can lie as drivers do.

use inflight_model::{
    Backend, Nanos, Place, QueueOptions, Stamps, Status,
    backend::{Description, Error, Event, KernelSource, Result, Submission},
};
use inflight_sim_backend::Sim;
use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Each handle of a kind holds a clone.
#[derive(Default)]
pub struct Live {
    queues: Arc<()>,
    events: Arc<()>,
    buffers: Arc<()>,
    pub submissions: AtomicUsize,
    /// The submissions that record an event again.
    pub reuses: AtomicUsize,
    pub stamp_queries: AtomicUsize,
    /// The submission, counted from 0, that reads failed although its dependants run.
    pub fails_alone: OnceLock<usize>,
    /// The submission that no flush or wait will hand to the device.
    pub never_flushed: OnceLock<usize>,
    /// The submission whose stamps say that it ran the moment it was submitted.
    pub starts_early: OnceLock<usize>,
}

pub struct Spy(Sim, Arc<Live>);

impl Live {
    pub fn queues(&self) -> usize {
        Arc::strong_count(&self.queues) - 1
    }

    pub fn events(&self) -> usize {
        Arc::strong_count(&self.events) - 1
    }

    pub fn buffers(&self) -> usize {
        Arc::strong_count(&self.buffers) - 1
    }
}

impl Spy {
    pub fn on(sim: Sim) -> (Self, Arc<Live>) {
        let live = Arc::<Live>::default();
        (Self(sim, live.clone()), live)
    }

    fn flushes(&self, submission: usize) -> Result<()> {
        match self.1.never_flushed.get() == Some(&submission) {
            true => Err(Error::out_of_memory("flush", "no room")),
            false => Ok(()),
        }
    }
}

impl Backend for Spy {
    type Queue = (<Sim as Backend>::Queue, Arc<()>);
    type Event = (<Sim as Backend>::Event, usize, Arc<()>);
    type Buffer = (<Sim as Backend>::Buffer, Arc<()>);
    type Gate = <Sim as Backend>::Gate;
    type Kernel = <Sim as Backend>::Kernel;

    fn describe(&self) -> &Description {
        self.0.describe()
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Self::Queue> {
        Ok((self.0.create_queue(options)?, self.1.queues.clone()))
    }

    fn create_buffer(&self, place: Place, bytes: usize) -> Result<Self::Buffer> {
        Ok((self.0.create_buffer(place, bytes)?, self.1.buffers.clone()))
    }

    fn read(&self, buffer: &Self::Buffer, offset: usize, into: &mut [u8]) -> Result<()> {
        self.0.read(&buffer.0, offset, into)
    }

    fn write(&self, buffer: &Self::Buffer, offset: usize, from: &[u8]) -> Result<()> {
        self.0.write(&buffer.0, offset, from)
    }

    fn create_gate(&self) -> Result<Self::Gate> {
        self.0.create_gate()
    }

    fn open_gate(&self, gate: &Self::Gate) -> Result<()> {
        self.0.open_gate(gate)
    }

    fn load_kernel(&self, source: &KernelSource, entry: &str) -> Result<Self::Kernel> {
        self.0.load_kernel(source, entry)
    }

    fn submit(
        &self,
        queue: &Self::Queue,
        command: Submission<'_, Self>,
    ) -> Result<Option<Self::Event>> {
        let number = self.1.submissions.fetch_add(1, Relaxed);
        let is_reuse = matches!(command.event, Event::Reuse(_));
        self.1.reuses.fetch_add(is_reuse.into(), Relaxed);
        let to = (&self.0, &queue.0);
        let event = command.forward(to, |b| Ok(&b.0), Ok, |e| Ok(&e.0), Ok, |e| Ok(e.0))?;
        Ok(event.map(|event| (event, number, self.1.events.clone())))
    }

    fn flush(&self, queue: &Self::Queue) -> Result<()> {
        self.flushes(self.1.submissions.load(Relaxed) - 1)?;
        self.0.flush(&queue.0)
    }

    fn wait(&self, event: &Self::Event) -> Result<()> {
        self.flushes(event.1)?;
        self.0.wait(&event.0)?;
        match self.1.fails_alone.get() == Some(&event.1) {
            true => Err(Error::Failed("alone".into())),
            false => Ok(()),
        }
    }

    fn finish(&self, _: &Self::Queue) -> Result<()> {
        unreachable!("a driver's finish may return early, so the runtime waits on events")
    }

    fn status(&self, event: &Self::Event) -> Result<Status> {
        Ok(match self.0.status(&event.0)? {
            Status::Complete if self.wait(event).is_err() => Status::Failed,
            status => status,
        })
    }

    fn stamps(&self, event: &Self::Event) -> Result<Stamps> {
        self.1.stamp_queries.fetch_add(1, Relaxed);
        let mut stamps = self.0.stamps(&event.0)?;
        if self.1.starts_early.get() == Some(&event.1) {
            stamps.start = stamps.submit.unwrap_or(Nanos(0));
            stamps.end = stamps.start;
        }
        Ok(stamps)
    }
}
