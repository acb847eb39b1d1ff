//! The device that a program sees under `explore`.

use crate::{
    commands,
    device::{Accesses, Placement},
    errors::LOST,
    executor,
    findings::Finding,
    limits::{self, Limit},
    log::{Call, Label, Site},
    outcome::Unfinished,
    polls::Query,
    queries,
    run::{self, Run, RunId},
    search::Resource,
    tasks,
    threads::{Blocker, Stage},
    turns,
};
use bytemuck::Pod;
use inflight_model::{
    Access, Api, Backend, BufferId, CommandId, GateId, Hold, Kind, Place, QueueId, QueueOptions,
    Span, Stamps, Status,
    backend::{AsyncError, Description, Error, Event, KernelFn, KernelSource, Result, Submission},
    machine::GateState,
};
use inflight_runtime::Memory;
use inflight_sim_backend::{Effect, SimBuffer};
use smallvec::SmallVec;
use std::{cell::Cell, panic::Location, sync::atomic::Ordering::Relaxed, task::Waker};

thread_local! {
    /// Whether a pool is marking a range, and as free or not.
    static MARKS_FREE: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Tells `explore` that a pool of your own has taken `block` back.
///
/// Work that is already submitted may still use it. A new use before [`mark_in_use`], or a race
/// between its old and new owners, is then reported as a use after free. Outside `explore` this
/// does nothing.
#[track_caller]
pub fn mark_free<T: Pod, M: Memory>(block: &inflight_runtime::Buffer<T, M>) {
    mark(block, true);
}

/// Tells `explore` that a pool of your own hands `block` out. See [`mark_free`].
#[track_caller]
pub fn mark_in_use<T: Pod, M: Memory>(block: &inflight_runtime::Buffer<T, M>) {
    mark(block, false);
}

#[track_caller]
fn mark<T: Pod, M: Memory>(block: &inflight_runtime::Buffer<T, M>, is_free: bool) {
    // A buffer's handle is opaque here, so a read carries its range to the backend.
    if run::is_inside() {
        MARKS_FREE.set(Some(is_free));
        _ = block.to_vec();
        MARKS_FREE.set(None);
    }
}

/// Whether other threads may go before a call. Where order cannot show, short of a race, none do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Offer,
    Keep,
}

/// Begins a call of the program's.
#[inline]
fn enter(id: &RunId, turn: Turn) -> Result<()> {
    let pauses = run::try_with(|run| {
        run.counts.calls += 1;
        if run.counts.calls > limits::CALLS {
            run.exceed(Limit::Calls);
        }
        run.search.locate(run.threads.count_call());
        let pauses = turn == Turn::Offer || run.threads.is_halted() || run.is_overdue();
        let pauses = pauses && run.threads.stage() != Stage::Alone;
        (id.is_of(run) && !run.threads.is_in_kernel()).then_some(pauses)
    });
    let Some(pauses) = pauses.flatten() else {
        id.escape();
        return Err(Error::Misuse(Unfinished::Escaped.to_string()));
    };
    id.shared().is_alive.store(true, Relaxed);
    if pauses {
        turns::pause();
    }
    Ok(())
}

/// Refuses a call that needs the device, if that is lost.
#[inline]
fn expect_device(run: &mut Run, site: Site) -> Result<()> {
    if !run.device.is_lost() {
        return Ok(());
    }
    let row = run.record(Some(site), Call::RefusedAsLost);
    if run.errors.count_refusal() >= run.settings.endless_after {
        run.find(Finding::EndlessRetry(row));
        run.threads.reach(Stage::Halted);
    }
    Err(Error::Failed(LOST.into()))
}

/// Lets an injected fault refuse a call.
#[inline]
fn may_refuse(run: &mut Run, call: &'static str, refusal: Call, site: Site) -> Result<()> {
    if !tasks::fault_strikes(run) {
        return Ok(());
    }
    run.record(Some(site), refusal);
    let answer = "an injected refusal".into();
    Err(Error::Driver { call, answer })
}

pub(crate) struct Buffer {
    id: BufferId,
    memory: SimBuffer,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        run::try_with(|run| run.memory.drop_buffer(self.memory.size()));
    }
}

pub(crate) struct Gate {
    id: GateId,
    run: RunId,
}

impl Gate {
    /// Whether it is shut in a run that still goes on.
    fn is_shut(&self) -> bool {
        self.run.is_current()
            && run::with(|run| {
                let goes_on = !run.threads.is_halted() && !run.threads.is_in_kernel();
                goes_on && run.device.gate(self.id).state == GateState::Shut
            })
    }

    fn settle(&self, how: GateState, site: Option<Site>) -> Result<()> {
        enter(&self.run, Turn::Offer)?;
        tasks::release(run::with(|run| commands::settle(run, self.id, how, site)));
        Ok(())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if self.is_shut() {
            _ = self.settle(GateState::Open, None);
        }
    }
}

pub(crate) struct Checking {
    run: RunId,
    description: Description,
}

impl Drop for Checking {
    fn drop(&mut self) {
        self.run.is_current();
        self.run.shared().devices.fetch_sub(1, Relaxed);
    }
}

impl Checking {
    pub fn new(run: &Run) -> Self {
        let mut contract = Api::Full.contract();
        contract.shares_buffers = run.settings.branching.shares_buffers;
        run.id.shared().devices.fetch_add(1, Relaxed);
        Self {
            run: run.id.clone(),
            description: Description {
                name: "Inflight checking device".into(),
                contract,
                simulated: true,
                stamps_wrap: None,
            },
        }
    }

    #[inline]
    fn call<T>(&self, turn: Turn, act: impl FnOnce(&mut Run) -> T) -> Result<T> {
        enter(&self.run, turn).map(|()| run::with(act))
    }

    /// The current thread reads or writes a buffer itself.
    #[track_caller]
    fn access(&self, buffer: &Buffer, offset: usize, len: usize, access: Access) -> Result<()> {
        let (bytes, site) = (
            Span::new(buffer.id, offset..offset + len),
            Location::caller(),
        );
        let marks_free = MARKS_FREE.take();
        enter(&self.run, Turn::Keep)?;
        if let Some(is_free) = marks_free {
            if !bytes.is_empty() {
                run::with(|run| {
                    run.search.touch(Resource::Pools, Access::Write);
                    let freed = is_free.then(|| run.record(Some(site), Call::Free(buffer.id)));
                    run.memory.mark(bytes, freed);
                });
            }
            return Ok(());
        } else if buffer.memory.place() == Place::Device {
            // Another thread may lose the device first.
            if run::with(|run| tasks::offers_loss(run) && run.threads.has_several()) {
                turns::pause();
            }
            tasks::may_lose_extended(Some(site));
            run::with(|run| expect_device(run, site))?;
        }
        let held = run::with(|run| {
            run.count_step();
            *run.threads.accesses() += 1;
            let identity = run.threads.make();
            let row = run.record(Some(site), Call::Access(buffer.id, access));
            run.check_pools(&[(bytes, access)], row);
            run.check_races(
                run.threads.actor(),
                &[(bytes, access)],
                Label { row, identity },
            );
            tasks::hold(run, identity, None).then_some(identity)
        });
        if let Some(identity) = held {
            turns::block(Blocker::Held(identity));
        }
        Ok(())
    }
}

/// Only the runtime's typed API calls this, so handles are this device's and ranges fit.
impl Backend for Checking {
    type Queue = QueueId;
    type Event = CommandId;
    type Buffer = Buffer;
    type Gate = Gate;
    type Kernel = KernelFn;

    fn describe(&self) -> &Description {
        &self.description
    }

    fn create_queue(&self, options: QueueOptions) -> Result<QueueId> {
        let site = Location::caller();
        enter(&self.run, Turn::Keep)?;
        tasks::may_lose_extended(Some(site));
        run::with(|run| {
            expect_device(run, site)?;
            let (queue, order) = (run.device.add_queue(options), options.order);
            (run.memory).apply(inflight_races::Event::Queue { queue, order });
            Ok(queue)
        })
    }

    fn create_buffer(&self, place: Place, bytes: usize) -> Result<Buffer> {
        let site = Location::caller();
        enter(&self.run, Turn::Keep)?;
        tasks::may_lose(Some(site));
        run::with(|run| {
            expect_device(run, site)?;
            may_refuse(run, "allocate", Call::RefusedAllocation, site)?;
            let fits = run.memory.bytes().saturating_add(bytes as u64) <= limits::BYTES;
            let Some(Ok(memory)) = fits.then(|| SimBuffer::new(place, bytes)) else {
                run.exceed(Limit::Bytes);
                return Err(Error::out_of_memory("allocate", &Limit::Bytes.to_string()));
            };
            let id = run.memory.add_buffer(place, bytes, site);
            Ok(Buffer { id, memory })
        })
    }

    fn read(&self, buffer: &Buffer, offset: usize, into: &mut [u8]) -> Result<()> {
        self.access(buffer, offset, into.len(), Access::Read)?;
        buffer.memory.read(offset, into)
    }

    fn write(&self, buffer: &Buffer, offset: usize, from: &[u8]) -> Result<()> {
        self.access(buffer, offset, from.len(), Access::Write)?;
        buffer.memory.write(offset, from)
    }

    fn create_gate(&self) -> Result<Gate> {
        let (site, run) = (Location::caller(), self.run.clone());
        let id = self.call(Turn::Keep, |run| run.device.add_gate(site))?;
        Ok(Gate { id, run })
    }

    fn open_gate(&self, gate: &Gate) -> Result<()> {
        gate.settle(GateState::Open, Some(Location::caller()))
    }

    fn fail_gate(&self, gate: &Gate) -> Result<()> {
        gate.settle(GateState::Failed, Some(Location::caller()))
    }

    fn let_go_of_gate(&self, gate: &Gate) -> Result<()> {
        if gate.is_shut() {
            self.call(Turn::Keep, |run| commands::let_go(run, gate.id))?;
        }
        Ok(())
    }

    fn load_kernel(&self, source: &KernelSource, _entry: &str) -> Result<KernelFn> {
        source.closure()
    }

    fn submit(
        &self,
        queue: &QueueId,
        submission: Submission<'_, Self>,
    ) -> Result<Option<CommandId>> {
        let (site, kind) = (Location::caller(), submission.work.kind());
        let after: SmallVec<[CommandId; 4]> = submission.after.iter().map(|it| **it).collect();
        let placement = Placement {
            queue: *queue,
            kind,
            after: &after,
            gate: submission.hold.map(Hold::gate).map(|gate| gate.id),
        };
        let mut accesses = Accesses::new();
        submission.work.for_each_access(|span, access| {
            accesses.push((Span::new(span.buffer.id, span.range()), access));
        });
        let effect = Effect::new(submission.work, |buffer| &buffer.memory)?;
        enter(&self.run, Turn::Offer)?;
        if kind != Kind::HostTask {
            tasks::may_lose(Some(site));
        }
        let (id, released) = run::with(|run| {
            if kind != Kind::HostTask {
                expect_device(run, site)?;
            }
            may_refuse(run, "submit", Call::RefusedSubmission, site)?;
            let (id, released) = commands::submit(run, placement, &accesses, site);
            if matches!(kind, Kind::Kernel | Kind::Copy | Kind::Fill) && tasks::fault_strikes(run) {
                run.device.fail(id);
                run.errors.inject(id);
            }
            Ok::<_, Error>((id, released))
        })?;
        commands::start(id, effect, accesses);
        tasks::release(released);
        Ok((!matches!(submission.event, Event::None)).then_some(id))
    }

    fn flush(&self, _queue: &QueueId) -> Result<()> {
        Ok(())
    }

    fn wait(&self, event: &CommandId) -> Result<()> {
        let site = Some(Location::caller());
        let row = self.call(Turn::Offer, |run| run.record(site, Call::Wait(*event)))?;
        queries::wait(*event, row)
    }

    fn finish(&self, queue: &QueueId) -> Result<()> {
        let site = Some(Location::caller());
        let Some(work) = self.call(Turn::Offer, |run| commands::summary(run, *queue))? else {
            return Ok(());
        };
        // Other threads may act after the call has fixed its work, and before that work finishes.
        let row = self.call(Turn::Offer, |run| run.record(site, Call::Finish(*queue)))?;
        queries::wait(work, row)
    }

    fn status(&self, event: &CommandId) -> Result<Status> {
        enter(&self.run, Turn::Offer)?;
        Ok(queries::query(
            Query::Status(*event),
            *event,
            Location::caller(),
        ))
    }

    fn is_empty(&self, queue: &QueueId) -> Result<bool> {
        let site = Location::caller();
        let Some(work) = self.call(Turn::Offer, |run| commands::summary(run, *queue))? else {
            run::with(|run| queries::query_unused(run, *queue, site));
            return Ok(true);
        };
        Ok(queries::query(Query::IsEmpty(*queue), work, site).is_finished())
    }

    fn stamps(&self, event: &CommandId) -> Result<Stamps> {
        let stamps = |run: &mut Run| run.device.stamps(*event).ok_or(Error::ProfilingOff);
        self.call(Turn::Keep, stamps)??;
        self.wait(event)?;
        run::with(stamps)
    }

    fn take_errors(&self, queue: &QueueId) -> Result<Vec<AsyncError>> {
        let site = Location::caller();
        self.call(Turn::Offer, |run| queries::take_errors(run, *queue, site))
    }

    fn notify(&self, event: &CommandId, waker: &Waker) -> Result<()> {
        let (site, waker) = (Location::caller(), waker.clone());
        if let Some(due) = self.call(Turn::Keep, |run| {
            executor::suspend(run, *event, waker, site)
        })? {
            due.wake();
        }
        Ok(())
    }
}
