//! A scenario that is fit to run on a driver.

use super::{Action, Op, Scenario, Step, ordering::Ordering, schedule::schedule};
use inflight_model::{
    BufferId, CommandId, Contract, Feature, GateId, Malformed, Position, QueueId, Rule, Span,
    Target, ThreadId, history::Digest,
};

/// Why a scenario cannot run under a contract.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    /// It is not well formed.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The device lacks a feature.
    #[error("no {0}")]
    Lacks(Feature),
    /// It breaks a rule of programs, or relies on what the contract does not promise.
    #[error("{reason}")]
    Fault {
        /// The rule that it breaks or relies on.
        rule: Rule,
        /// Where and how.
        reason: Malformed,
    },
}

impl Unfit {
    pub(super) fn fault(rule: Rule, at: Position, message: String) -> Self {
        Self::Fault {
            rule,
            reason: at.error(format!("{rule}: {message}")),
        }
    }
}

/// A scenario that cannot race, deadlock or poll for ever under one contract, with its closing
/// checks added and the result of each read worked out.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    scenario: &'a Scenario,
    steps: Vec<Step>,
    /// The position in `steps` of each read, in order.
    reads: Vec<(usize, Digest)>,
}

impl<'a> Plan<'a> {
    /// Checks `scenario` against `contract`. One that is unfit under the full contract is at
    /// fault by itself.
    pub fn new(scenario: &'a Scenario, contract: &Contract) -> Result<Self, Unfit> {
        Self::digested_by(scenario, contract, super::digest)
    }

    /// As [`new`](Self::new), for a reader that sums up what it reads in another way.
    pub fn digested_by(
        scenario: &'a Scenario,
        contract: &Contract,
        digest: fn(&[u8]) -> Digest,
    ) -> Result<Self, Unfit> {
        scenario.validate()?;
        if let Some(feature) = (scenario.features() - contract.features).iter().next() {
            return Err(Unfit::Lacks(feature));
        }
        let mut steps = schedule(scenario, contract)?;
        steps.extend(
            scenario
                .closing_checks(contract)
                .into_iter()
                .map(|action| Step {
                    thread: ThreadId::MAIN,
                    action,
                    at: Position::default(),
                }),
        );
        let reads = Ordering::follow(scenario, contract, &steps, digest)?;
        Ok(Self {
            scenario,
            steps,
            reads,
        })
    }

    /// The scenario.
    pub fn scenario(&self) -> &'a Scenario {
        self.scenario
    }

    /// Its steps and then the closing checks, which have no position. One thread can take them in
    /// this order, whichever threads they name.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The [`digest`](super::digest) of what the read at this position of [`steps`](Self::steps)
    /// must see, unless a failure leaves that open.
    pub fn expected(&self, step: usize) -> Option<Digest> {
        self.reads
            .binary_search_by_key(&step, |(at, _)| *at)
            .ok()
            .map(|found| self.reads[found].1)
    }
}

impl Scenario {
    /// Opens each shut gate, waits for each queue, and looks at all that is left.
    pub fn closing_checks(&self, contract: &Contract) -> Vec<Action> {
        let mut gates = vec![true; self.gates.len()];
        let mut queues = vec![true; self.queues.len()];
        let mut buffers = vec![!self.breaks_device(); self.buffers.len()];
        let mut events: Vec<bool> = self
            .commands
            .iter()
            .map(|command| command.event.is_some())
            .collect();
        self.commands
            .iter()
            .filter_map(|command| command.reuses)
            .for_each(|old| events[old.index()] = false);
        for step in &self.steps {
            match step.action {
                Action::Drop(Target::Queue(queue)) => queues[queue.index()] = false,
                Action::Drop(Target::Event(event)) => events[event.index()] = false,
                Action::Free(buffer) => buffers[buffer.index()] = false,
                action => action
                    .settles()
                    .into_iter()
                    .for_each(|gate| gates[gate.index()] = false),
            }
        }
        fn left<T>(flags: &[bool], id: fn(usize) -> T) -> impl Iterator<Item = T> {
            (0..flags.len()).filter(|&at| flags[at]).map(id)
        }
        let (live_queues, live_events) = (
            || left(&queues, QueueId::at),
            || left(&events, CommandId::at),
        );
        let queue_of = |id| self.command(id).queue.index();
        let has_stamps = |&id: &CommandId| {
            self.queues[queue_of(id)].options.profiling && self.command(id).op != Op::Blank
        };
        let throws = self
            .commands
            .iter()
            .any(|command| matches!(command.op, Op::HostTask { throws: true, .. }));

        let mut checks: Vec<Action> = left(&gates, GateId::at).map(Action::Open).collect();
        checks.extend(live_queues().map(Target::Queue).map(Action::Wait));
        checks.extend(
            live_events()
                .filter(|&id| !queues[queue_of(id)])
                .map(Target::Event)
                .map(Action::Wait),
        );
        checks.extend(live_events().map(|id| Action::Status(id, None)));
        checks.extend(
            live_queues()
                .filter(|_| contract.has(Feature::Emptiness))
                .map(|id| Action::Empty(id, None)),
        );
        checks.extend(live_events().filter(has_stamps).map(Action::Stamps));
        checks.extend(live_queues().filter(|_| throws).map(Action::Errors));
        checks.extend(
            left(&buffers, BufferId::at)
                .map(|id| Action::Read(Span::new(id, 0..self.buffers[id.index()].bytes))),
        );
        checks
    }
}
