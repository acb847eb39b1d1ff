//! The simulated device as a [`Backend`].

use crate::{
    Effect, Fault, Host, SimBuffer, SimOptions,
    device::{Device, Locked, Pending, QueueLog},
    handles::{Owner, SimEvent, SimGate, SimQueue},
};
use inflight_model::{
    Backend, CommandId, Feature, Kind, Nanos, Place, QueueKind, QueueOptions, Rule, Stamps, Status,
    Target,
    backend::{
        AsyncError, Callback, Description, Error, Event, KernelFn, KernelSource, Recording, Result,
        Submission, Variant,
    },
    machine::{GateState, Phase},
};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

/// The virtual time between two readings of the host's clock.
const READING_TIME: Nanos = Nanos(100);

/// The simulated device. With the same options and the same calls it gives the same answers.
pub struct Sim {
    description: Description,
    device: Arc<Device>,
    owner: Owner,
}

fn lost() -> Error {
    Error::Failed("the device is lost".into())
}

impl Sim {
    /// A new, idle device.
    pub fn new(options: SimOptions) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        let description = Description {
            name: "Inflight simulated device".into(),
            contract: options.contract,
            simulated: true,
            stamps_wrap: options.clock.wrap,
        };
        Self {
            description,
            device: Arc::new(Device::new(options)),
            owner: Owner(OWNERS.fetch_add(1, Ordering::Relaxed)),
        }
    }

    #[inline]
    fn own(&self, owner: Owner) -> Result<()> {
        if owner == self.owner {
            Ok(())
        } else {
            Err(Error::Misuse("the handle belongs to another device".into()))
        }
    }

    #[inline]
    fn lock(&self, owner: Owner) -> Result<Locked<'_>> {
        self.own(owner).map(|()| self.device.state.lock())
    }

    fn validate(&self, submission: &Submission<'_, Self>) -> Result<()> {
        self.description.contract.check_submission(submission)?;
        submission
            .after
            .iter()
            .map(|event| event.owner)
            .chain(submission.hold.map(|hold| hold.gate().owner))
            .try_for_each(|owner| self.own(owner))
    }

    /// Submits a command, or records it and gives no event. `replayed` takes the place of its work.
    #[inline]
    fn enqueue(
        &self,
        queue: &SimQueue,
        submission: Submission<'_, Self>,
        replayed: Option<Effect>,
    ) -> Result<Option<SimEvent>> {
        self.validate(&submission)?;
        let kind = submission.work.kind();
        let is_recordable = submission.is_recordable(|buffer| buffer.place() == Place::Host);
        let mut effect = replayed.unwrap_or(Effect::new(submission.work, |buffer| buffer)?);
        let mut after: SmallVec<[CommandId; 8]> =
            submission.after.iter().map(|event| event.id).collect();
        let hold = submission
            .hold
            .map(|hold| hold.try_map(|gate| Ok::<_, Error>(gate.id)))
            .transpose()?;
        let wants_event = !matches!(submission.event, Event::None);

        // Declared before the lock, so that a user's closure is never dropped under it.
        let _struck;
        let mut state = self.lock(queue.owner)?;
        if let Some(recorded) = &mut state.queues[queue.id.index()].recorded {
            if !is_recordable {
                return Err(Error::not_recordable());
            }
            recorded.push(effect);
            return Ok(None);
        }
        let (number, fault) = (state.submissions, self.device.options.fault);
        let refuse = |why: &str| Error::Driver {
            call: "submit",
            answer: why.into(),
        };
        state.submissions = number
            .checked_add(1)
            .ok_or_else(|| refuse("a simulated device takes 2^32 commands at most"))?;
        state.fruitless_queries = 0;
        if fault == Some(Fault::RefuseSubmission(number)) {
            return Err(refuse("an injected refusal"));
        } else if fault == Some(Fault::FailCommand(number)) {
            _struck = std::mem::replace(&mut effect, Effect::fault());
        }
        let stamps = (queue.profiling && wants_event && kind != Kind::Blank).then(|| {
            let now = self.device.stamp();
            let submit = self
                .description
                .contract
                .promises(Rule::SubmitInCall)
                .then_some(now);
            Arc::new(Mutex::new(Stamps {
                submit,
                start: now,
                end: now,
                error: Nanos(0),
            }))
        });
        if queue.kind.is_default_stream() && kind != Kind::Blank {
            let id = state.engine.machine().graph.next_command();
            after.extend(state.legacy.push(id, queue.id, queue.kind));
        }
        let id = state.engine.submit(
            queue.id,
            kind,
            &after,
            hold,
            Pending {
                effect: Some(effect),
                stamps: stamps.clone(),
                callbacks: Vec::new(),
            },
        );
        if fault == Some(Fault::LoseDevice(number)) {
            state.engine.lose_device();
        }
        self.device.idle(&mut state);
        Ok(Some(SimEvent {
            owner: self.owner,
            id,
            queue: queue.id,
            stamps,
        }))
    }

    fn in_lockstep(&self) -> Result<Locked<'_>> {
        match self.device.options.host {
            Host::Lockstep => Ok(self.device.state.lock()),
            Host::Threads => Err(Error::Unsupported("virtual time".into())),
        }
    }
}

impl Backend for Sim {
    type Queue = SimQueue;
    type Event = SimEvent;
    type Buffer = SimBuffer;
    type Gate = SimGate;
    type Kernel = KernelFn;

    fn describe(&self) -> &Description {
        &self.description
    }

    fn create_queue(&self, options: QueueOptions) -> Result<SimQueue> {
        self.create_queue_as(options, QueueKind::Plain)
    }

    fn create_queue_as(&self, options: QueueOptions, kind: QueueKind) -> Result<SimQueue> {
        self.description.contract.check_queue_as(options, kind)?;
        let mut state = self.device.state.lock();
        state.queues.push(QueueLog::default());
        Ok(SimQueue {
            owner: self.owner,
            id: state.engine.add_queue(options.order),
            profiling: options.profiling,
            kind,
            to_flush: self
                .description
                .contract
                .release_flushes()
                .then(|| Arc::downgrade(&self.device)),
        })
    }

    fn create_buffer(&self, place: Place, bytes: usize) -> Result<SimBuffer> {
        SimBuffer::new(place, bytes)
    }

    fn read(&self, buffer: &SimBuffer, offset: usize, into: &mut [u8]) -> Result<()> {
        buffer.read(offset, into)
    }

    fn write(&self, buffer: &SimBuffer, offset: usize, from: &[u8]) -> Result<()> {
        buffer.write(offset, from)
    }

    fn create_gate(&self) -> Result<SimGate> {
        Ok(SimGate {
            owner: self.owner,
            id: self.device.state.lock().engine.add_gate(),
            device: Arc::downgrade(&self.device),
        })
    }

    fn open_gate(&self, gate: &SimGate) -> Result<()> {
        self.own(gate.owner).map(|()| gate.settle(GateState::Open))
    }

    fn fail_gate(&self, gate: &SimGate) -> Result<()> {
        self.description.contract.need(Feature::FailingGates)?;
        self.own(gate.owner)
            .map(|()| gate.settle(GateState::Failed))
    }

    fn load_kernel(&self, source: &KernelSource, _entry: &str) -> Result<KernelFn> {
        source.closure()
    }

    fn submit(
        &self,
        queue: &SimQueue,
        submission: Submission<'_, Self>,
    ) -> Result<Option<SimEvent>> {
        let wants_event = !matches!(submission.event, Event::None);
        Ok(self
            .enqueue(queue, submission, None)?
            .filter(|_| wants_event))
    }

    fn submit_as(
        &self,
        queue: &SimQueue,
        submission: Submission<'_, Self>,
        variant: Variant<'_, &SimBuffer>,
    ) -> Result<Option<SimEvent>> {
        let extent = |buffer: &SimBuffer| Ok((buffer.place(), buffer.size()));
        (self.description.contract).check_variant(
            (queue.kind, &submission.work),
            &variant,
            extent,
        )?;
        let replayed = match variant {
            Variant::Replay(recording) => Some(Effect::replay(Arc::clone(recording.get()?))),
            _ => None,
        };
        let wants_event = !matches!(submission.event, Event::None);
        let event = self.enqueue(queue, submission, replayed)?;
        if let (Some(event), Variant::Blocking | Variant::Map { blocking: true, .. }) =
            (&event, variant)
        {
            self.wait(event)?;
        }
        Ok(event.filter(|_| wants_event))
    }

    fn on_finish(&self, event: &SimEvent, callback: Callback) -> Result<()> {
        self.description.contract.need(Feature::Callbacks)?;
        let mut state = self.lock(event.owner)?;
        let status = state.engine.status(event.id);
        match state
            .engine
            .payload(event.id)
            .filter(|_| !status.is_finished())
        {
            Some(pending) => {
                pending.callbacks.push(callback);
                state.called_back.push(event.id);
            }
            None => MutexGuard::unlocked(&mut state, move || callback(status)),
        }
        Ok(())
    }

    fn on_open(&self, gate: &SimGate, callback: Callback, _releases: bool) -> Result<()> {
        self.description.contract.need(Feature::Callbacks)?;
        self.lock(gate.owner)?
            .gate_callbacks
            .push((gate.id, callback));
        Ok(())
    }

    fn begin_recording(&self, queue: &SimQueue) -> Result<()> {
        self.description.contract.need(Feature::Graphs)?;
        self.lock(queue.owner)?.queues[queue.id.index()].recorded = Some(Vec::new());
        Ok(())
    }

    fn end_recording(&self, queue: &SimQueue) -> Result<Recording> {
        let recorded = self.lock(queue.owner)?.queues[queue.id.index()]
            .recorded
            .take();
        let recorded = recorded.ok_or_else(|| Error::misuse("the queue is not recording"))?;
        Ok(Recording::new(Arc::new(Mutex::new(recorded))))
    }

    fn flush(&self, queue: &SimQueue) -> Result<()> {
        let mut state = self.lock(queue.owner)?;
        state.engine.flush(queue.id);
        self.device.idle(&mut state);
        Ok(())
    }

    fn wait(&self, event: &SimEvent) -> Result<()> {
        let mut state = self.lock(event.owner)?;
        self.device
            .wait(&mut state, event.queue, Target::Event(event.id))?;
        state.outcome(event.id)
    }

    fn finish(&self, queue: &SimQueue) -> Result<()> {
        let mut state = self.lock(queue.owner)?;
        self.device
            .wait(&mut state, queue.id, Target::Queue(queue.id))?;
        match state.queues[queue.id.index()].first_failure {
            Some(command) => state.outcome(command),
            None if state.engine.state().is_lost() => Err(lost()),
            None => Ok(()),
        }
    }

    fn status(&self, event: &SimEvent) -> Result<Status> {
        let mut state = self.lock(event.owner)?;
        self.device.drift(&mut state);
        let status = state.engine.status(event.id);
        if !status.is_finished() {
            self.device.poll(&mut state, Target::Event(event.id));
        }
        match status {
            Status::Running if self.device.options.hides_running => Ok(Status::Submitted),
            Status::Complete => state.outcome(event.id).map(|()| status),
            status => Ok(status),
        }
    }

    fn is_empty(&self, queue: &SimQueue) -> Result<bool> {
        self.description.contract.need(Feature::Emptiness)?;
        let mut state = self.lock(queue.owner)?;
        self.device.drift(&mut state);
        if state.engine.state().is_lost() {
            return Err(lost());
        }
        let is_empty = state.engine.oldest_pending(queue.id).is_none();
        if !is_empty {
            self.device.poll(&mut state, Target::Queue(queue.id));
        }
        Ok(is_empty)
    }

    fn stamps(&self, event: &SimEvent) -> Result<Stamps> {
        self.description.contract.need(Feature::Stamps)?;
        let stamps = event.stamps.as_ref().ok_or(Error::ProfilingOff)?;
        if self.description.contract.stamps_block {
            self.wait(event)?;
        }
        let state = self.lock(event.owner)?;
        state.outcome(event.id)?;
        match state.engine.state().phase(event.id) {
            Phase::Complete => Ok(*stamps.lock()),
            _ => Err(Error::NotReady),
        }
    }

    fn device_time(&self) -> Result<Option<Nanos>> {
        Ok(Some(self.device.stamp()))
    }

    fn take_errors(&self, queue: &SimQueue) -> Result<Vec<AsyncError>> {
        self.description.contract.need(Feature::AsyncErrors)?;
        Ok(std::mem::take(
            &mut self.lock(queue.owner)?.queues[queue.id.index()].errors,
        ))
    }

    fn virtual_now(&self) -> Option<Nanos> {
        (self.device.options.host == Host::Lockstep).then(|| self.device.read_time(READING_TIME))
    }

    fn open_gate_at(&self, gate: &SimGate, when: Nanos) -> Result<()> {
        self.own(gate.owner)?;
        self.in_lockstep()
            .map(|mut state| self.device.set_timer(&mut state, when, gate.id))
    }

    fn sleep(&self, duration: Nanos) -> Result<()> {
        let mut state = self.in_lockstep()?;
        self.device.pass(&mut state, duration);
        self.device.idle(&mut state);
        Ok(())
    }
}
