//! The device that a program sees under `explore`.

use super::{
    answers::Query,
    calls::{Gate, Ticket, Turn, ask, block},
    commands::{Accesses, Due, Placement},
    effects,
    holds::Released,
    limits::{self, Limit},
    log::Act,
    run::{self, Run},
    tasks::release,
};
use inflight_model::{
    Access, Api, Backend, BufferId, CommandId, Hold, Kind, Place, QueueId, QueueOptions, Span,
    Stamps, Status,
    backend::{AsyncError, Description, Error, Event, KernelFn, KernelSource, Result, Submission},
    machine::GateState,
};
use inflight_sim_backend::{Effect, SimBuffer};
use smallvec::SmallVec;
use std::{panic::Location, task::Waker};

pub(super) struct Checking {
    ticket: Ticket,
    description: Description,
}

pub(super) struct Buffer {
    id: BufferId,
    memory: SimBuffer,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        run::try_with(|run| run.bytes = run.bytes.saturating_sub(self.memory.size() as u64));
    }
}

impl Checking {
    pub fn new(run: &Run) -> Self {
        Self {
            ticket: Ticket {
                signals: run.signals.clone(),
                number: run.number,
            },
            description: Description {
                name: "Inflight checking device".into(),
                contract: Api::Full.contract(),
                simulated: true,
                stamps_wrap: None,
            },
        }
    }

    #[track_caller]
    fn touch(&self, buffer: &Buffer, offset: usize, len: usize, access: Access) -> Result<()> {
        let (span, site) = (
            Span::new(buffer.id, offset..offset + len),
            Location::caller(),
        );
        let place = buffer.memory.place();
        self.ticket
            .call(Turn::Keep, |run| run.touch(span, access, place, site))?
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
        self.ticket.call(Turn::Keep, |run| {
            run.expect_device(site).map(|()| run.add_queue(options))
        })?
    }

    fn create_buffer(&self, place: Place, bytes: usize) -> Result<Buffer> {
        let site = Location::caller();
        self.ticket.call(Turn::Keep, |run| {
            run.may_lose(site)?;
            run.may_refuse("allocate", Act::RefusedAllocation, site)?;
            let total = run.bytes.saturating_add(bytes as u64);
            let memory = (total <= limits::BYTES).then(|| SimBuffer::new(place, bytes));
            let Some(Ok(memory)) = memory else {
                run.exceed(Limit::Bytes);
                return Err(Error::out_of_memory("allocate", &Limit::Bytes.to_string()));
            };
            run.bytes = total;
            let id = run.add_buffer(site);
            Ok(Buffer { id, memory })
        })?
    }

    fn read(&self, buffer: &Buffer, offset: usize, into: &mut [u8]) -> Result<()> {
        self.touch(buffer, offset, into.len(), Access::Read)?;
        buffer.memory.read(offset, into)
    }

    fn write(&self, buffer: &Buffer, offset: usize, from: &[u8]) -> Result<()> {
        self.touch(buffer, offset, from.len(), Access::Write)?;
        buffer.memory.write(offset, from)
    }

    fn create_gate(&self) -> Result<Gate> {
        let (site, ticket) = (Location::caller(), self.ticket.clone());
        let id = ticket.call(Turn::Keep, |run| run.add_gate(site))?;
        Ok(Gate { id, ticket })
    }

    fn open_gate(&self, gate: &Gate) -> Result<()> {
        self.ticket
            .settle(gate.id, GateState::Open, Some(Location::caller()))
    }

    fn fail_gate(&self, gate: &Gate) -> Result<()> {
        self.ticket
            .settle(gate.id, GateState::Failed, Some(Location::caller()))
    }

    fn let_go_of_gate(&self, gate: &Gate) -> Result<()> {
        match gate.is_shut() {
            true => self.ticket.call(Turn::Keep, |run| run.let_go(gate.id)),
            false => Ok(()),
        }
    }

    fn load_kernel(&self, source: &KernelSource, _entry: &str) -> Result<KernelFn> {
        source.closure()
    }

    fn submit(
        &self,
        queue: &QueueId,
        submission: Submission<'_, Self>,
    ) -> Result<Option<CommandId>> {
        let site = Location::caller();
        let Submission {
            work,
            after,
            hold,
            event,
            ..
        } = submission;
        let after: SmallVec<[CommandId; 4]> = after.iter().map(|event| **event).collect();
        let placement = Placement {
            queue: *queue,
            kind: work.kind(),
            after: &after,
            gate: hold.map(Hold::gate).map(|gate| gate.id),
        };
        let mut accesses = Accesses::new();
        work.for_each_access(|span, access| {
            accesses.push((Span::new(span.buffer.id, span.range()), access));
        });
        let (id, due) = self.ticket.call(Turn::Offer, |run| {
            if placement.kind != Kind::HostTask {
                run.may_lose(site)?;
            }
            run.may_refuse("submit", Act::RefusedSubmission, site)
                .map(|()| run.submit(&placement, &accesses, site))
        })??;
        match due {
            Due::Now => effects::perform(id, || Effect::perform_now(work, |buffer| &buffer.memory)),
            Due::Never => {}
            Due::Later => {
                let effect = Effect::new(work, |buffer| &buffer.memory)?;
                run::with(|run| run.defer(id, effect, accesses));
                if placement.kind == Kind::HostTask && run::with(|run| run.holds.can_start(id)) {
                    release(Released {
                        tasks: vec![id],
                        wakers: Vec::new(),
                    });
                }
            }
        }
        Ok((!matches!(event, Event::None)).then_some(id))
    }

    fn flush(&self, _queue: &QueueId) -> Result<()> {
        Ok(())
    }

    fn wait(&self, event: &CommandId) -> Result<()> {
        self.ticket.enter(Turn::Offer)?;
        block(*event, Act::Wait(*event), Location::caller())
    }

    fn finish(&self, queue: &QueueId) -> Result<()> {
        let Some(work) = self.ticket.call(Turn::Offer, |run| run.summary(*queue))? else {
            return Ok(());
        };
        // Other threads may act after the call has fixed its work, and before that work finishes.
        self.ticket.enter(Turn::Offer)?;
        block(work, Act::Finish(*queue), Location::caller())
    }

    fn status(&self, event: &CommandId) -> Result<Status> {
        self.ticket.enter(Turn::Offer)?;
        Ok(ask(Query::Status(*event), *event, Location::caller()))
    }

    fn is_empty(&self, queue: &QueueId) -> Result<bool> {
        let site = Location::caller();
        let Some(work) = self.ticket.call(Turn::Offer, |run| run.summary(*queue))? else {
            run::with(|run| run.answer_unused(*queue, site));
            return Ok(true);
        };
        Ok(ask(Query::IsEmpty(*queue), work, site).is_finished())
    }

    fn stamps(&self, event: &CommandId) -> Result<Stamps> {
        let stamps = |run: &mut Run| run.stopwatch.get(*event).ok_or(Error::ProfilingOff);
        self.ticket.call(Turn::Keep, stamps)??;
        self.wait(event)?;
        run::with(stamps)
    }

    fn take_errors(&self, queue: &QueueId) -> Result<Vec<AsyncError>> {
        let site = Location::caller();
        self.ticket
            .call(Turn::Offer, |run| run.take_errors(*queue, site))
    }

    fn notify(&self, event: &CommandId, waker: &Waker) -> Result<()> {
        let (command, site, waker) = (*event, Location::caller(), waker.clone());
        let due = self
            .ticket
            .call(Turn::Keep, |run| run.suspend(command, waker, site))?;
        due.into_iter().for_each(Waker::wake);
        Ok(())
    }
}
