//! Queues, gates, and the submission of commands.

use super::{
    answers::Polls,
    footprint::Resource,
    holds::Released,
    limits::{self, Limit},
    log::{Act, Row, Site},
    run::Run,
};
use inflight_model::{
    Access, CommandId, GateId, Kind, Order, QueueId, QueueOptions, Span,
    backend::AsyncError,
    machine::{GateState, QueueTail},
};
use inflight_races::VectorClock;
use inflight_sim_backend::Effect;
use smallvec::SmallVec;
use std::ops::Range;

pub(super) struct Queue {
    tail: QueueTail<CommandId>,
    profiling: bool,
    pub emptiness_polls: Polls,
    pub error_polls: Polls,
    pub errors: Vec<(CommandId, AsyncError)>,
}

pub(super) struct Gate {
    pub site: Site,
    pub state: GateState,
    holding: Vec<CommandId>,
    pub settled: Option<VectorClock>,
    /// A moment after every drop of a clone so far.
    dropped: Option<VectorClock>,
}

pub(super) struct Command {
    pub queue: QueueId,
    pub kind: Kind,
    pub row: Row,
    /// Its part of the run's edges.
    edges: Range<u32>,
    pub gate: Option<GateId>,
    /// Present once its effect has begun, or has been skipped.
    pub moment: Option<VectorClock>,
    /// If it is going to fail, the command at which the failure starts.
    pub cause: Option<CommandId>,
    pub shown_running: bool,
    /// Whether it is no user's command, but stands for all the work of an out-of-order queue.
    pub is_summary: bool,
    pub is_finished: bool,
}

impl Command {
    #[inline]
    pub fn edges(&self) -> Range<usize> {
        self.edges.start as usize..self.edges.end as usize
    }
}

pub(super) type Accesses = SmallVec<[(Span, Access); 4]>;

/// A command whose effect has to wait for its turn.
#[derive(Default)]
pub(super) struct Deferred {
    pub effect: Effect,
    pub accesses: Accesses,
    pub submitter: Option<VectorClock>,
}

/// When a command that was just submitted has its effect.
pub(super) enum Due {
    /// Timing cannot change what it computes, short of a race.
    Now,
    /// It has a turn to wait for, and its effect must be [deferred](Run::defer).
    Later,
    /// It fails instead.
    Never,
}

/// Where a command goes.
pub(super) struct Placement<'a> {
    pub queue: QueueId,
    pub kind: Kind,
    pub after: &'a [CommandId],
    pub gate: Option<GateId>,
}

impl Run {
    pub fn add_queue(&mut self, options: QueueOptions) -> QueueId {
        self.queues.push(Queue {
            tail: QueueTail::new(options.order),
            profiling: options.profiling,
            emptiness_polls: Polls::default(),
            error_polls: Polls::default(),
            errors: Vec::new(),
        });
        QueueId::at(self.queues.len() - 1)
    }

    pub fn order(&self, queue: QueueId) -> Order {
        self.queues[queue.index()].tail.order()
    }

    pub fn add_gate(&mut self, site: Site) -> GateId {
        self.gates.push(Gate {
            site,
            state: GateState::Shut,
            holding: Vec::new(),
            settled: None,
            dropped: None,
        });
        GateId::at(self.gates.len() - 1)
    }

    pub fn is_shut(&self, gate: GateId) -> bool {
        self.gates[gate.index()].state == GateState::Shut
    }

    /// The current thread drops a clone of a shut gate.
    pub fn let_go(&mut self, gate: GateId) {
        self.footprint.touch(Resource::Gate(gate), Access::Write);
        let dropped = &mut self.gates[gate.index()].dropped;
        *dropped = Some(self.allocator.next(dropped.as_ref(), self.threads.moment()));
    }

    /// With no `site`, it is the drop of the gate's last clone that opens it.
    pub fn settle(&mut self, gate: GateId, how: GateState, site: Option<Site>) -> Released {
        self.footprint.touch(Resource::Gate(gate), Access::Write);
        if !self.is_shut(gate) {
            return Released::default();
        }
        self.footprint.touch(Resource::Holds, Access::Atomic);
        self.futile_polls = 0;
        self.record(site, Act::Settle(gate, how));
        let gate = &mut self.gates[gate.index()];
        gate.state = how;
        gate.settled = match site {
            Some(_) => self.threads.moment().cloned(),
            None => gate.dropped.take(),
        };
        self.holds.ungate(std::mem::take(&mut gate.holding))
    }

    /// What the queue puts before a command, then its wait list.
    #[inline]
    pub fn dependencies(&self, command: CommandId) -> &[CommandId] {
        &self.edges[self.commands[command.index()].edges()]
    }

    #[inline]
    pub fn submit(
        &mut self,
        placement: &Placement<'_>,
        accesses: &[(Span, Access)],
        site: Site,
    ) -> (CommandId, Due) {
        let Placement { queue, kind, .. } = *placement;
        self.footprint.touch(Resource::Tail(queue), Access::Write);
        let id = CommandId::at(self.commands.len());
        let row = self.record(Some(site), Act::Submit(id));
        self.footprint.touch(Resource::Pools, Access::Read);
        let mut is_atomic = false;
        for &(span, access) in accesses {
            self.check_in_use(span, access, row);
            is_atomic |= access == Access::Atomic && self.settings.branching.atomic_orders;
        }
        self.append(placement, row);
        self.count_polls_afresh(id);
        if matches!(kind, Kind::Kernel | Kind::Copy | Kind::Fill) && self.fault_strikes() {
            self.commands[id.index()].cause = Some(id);
            self.failures.inject(id);
        }
        let has_ended = |dependency: &CommandId| self.commands[dependency.index()].moment.is_some();
        if !is_atomic && self.holds.is_free(id) && self.dependencies(id).iter().all(has_ended) {
            let runs = self.begin(id, accesses, None);
            return (id, if runs { Due::Now } else { Due::Never });
        }
        if kind == Kind::HostTask {
            self.tasks += 1;
            if self.tasks > limits::TASKS {
                self.exceed(Limit::Tasks);
            }
        }
        let dependencies = &self.edges[self.commands[id.index()].edges()];
        let atomic = accesses
            .iter()
            .filter(|it| is_atomic && it.1 == Access::Atomic);
        self.unordered
            .add(id, dependencies, atomic.map(|it| it.0).collect());
        if is_atomic {
            self.footprint.touch(Resource::Atomics, Access::Atomic);
        }
        (id, Due::Later)
    }

    pub fn defer(&mut self, command: CommandId, effect: Effect, accesses: Accesses) {
        let submitter = self.threads.moment().cloned();
        self.deferred.insert(
            command,
            Deferred {
                effect,
                accesses,
                submitter,
            },
        );
    }

    /// One command that finishes exactly when all the queue's work so far has, if there is any.
    pub fn summary(&mut self, queue: QueueId) -> Option<CommandId> {
        self.footprint.touch(Resource::Tail(queue), Access::Read);
        let work = self.queues[queue.index()].tail.all_work();
        let last = *work.last()?;
        if work.len() == 1 {
            return Some(last);
        }
        let marker = Placement {
            queue,
            kind: Kind::Marker,
            after: &[],
            gate: None,
        };
        let id = self.append(&marker, self.commands[last.index()].row);
        self.commands[id.index()].is_summary = true;
        let dependencies = &self.edges[self.commands[id.index()].edges()];
        self.unordered.add(id, dependencies, SmallVec::new());
        Some(id)
    }

    #[inline]
    fn append(&mut self, placement: &Placement<'_>, row: Row) -> CommandId {
        let Placement {
            queue,
            kind,
            after,
            gate,
        } = *placement;
        let id = CommandId::at(self.commands.len());
        let Queue {
            tail, profiling, ..
        } = &mut self.queues[queue.index()];
        if *profiling {
            self.stopwatch.submit(id);
        }
        let first = self.edges.len();
        self.edges
            .extend(tail.implied(kind, !after.is_empty()).iter().chain(after));
        tail.push(id, kind, !after.is_empty());
        if self.edges.len() > limits::DEPENDENCIES {
            self.exceed(Limit::Dependencies);
        }
        let shut = gate.filter(|gate| self.is_shut(*gate));
        if let Some(gate) = shut {
            self.gates[gate.index()].holding.push(id);
        }
        self.holds.add(
            id,
            &self.edges[first..],
            shut.is_some(),
            kind == Kind::HostTask,
        );
        self.commands.push(Command {
            queue,
            kind,
            row,
            edges: first as u32..self.edges.len() as u32,
            gate,
            moment: None,
            cause: None,
            shown_running: false,
            is_summary: false,
            is_finished: false,
        });
        id
    }
}
