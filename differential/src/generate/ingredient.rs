//! The optional parts of the vocabulary.

use enumset::{EnumSet, EnumSetType};
use inflight_model::{Contract, Feature, Hold, Order, Route, Target, ThreadId};
use inflight_scenario::{Action, Command, Op, Scenario};
use serde::{Deserialize, Serialize};
use strum::Display;

/// Something that a scenario may use, beyond kernels in an in-order queue, waits and statuses.
///
/// Each generated case leaves many of these out, so that no fault keeps another from showing.
#[derive(Debug, Hash, EnumSetType, Display, Serialize, Deserialize)]
#[enumset(serialize_repr = "list")]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Ingredient {
    /// More than one queue.
    SeveralQueues,
    /// An out-of-order queue.
    OutOfOrder,
    /// A profiling queue, or a request for stamps.
    Stamps,
    /// A copy.
    Copy,
    /// A fill.
    Fill,
    /// A copy or a fill of no bytes.
    ZeroBytes,
    /// A host task.
    HostTask,
    /// A marker.
    Marker,
    /// A barrier.
    Barrier,
    /// A blank event.
    Blank,
    /// A wait list.
    WaitList,
    /// A command without an event.
    Eventless,
    /// A command submitted through a shortcut.
    Shortcut,
    /// An event that is recorded again.
    Reuse,
    /// A gate before a command.
    HeldBefore,
    /// A gate inside a kernel or a host task.
    HeldDuring,
    /// A sleep, or a gate that opens after a delay.
    Delay,
    /// A flush.
    Flush,
    /// A loop of queries.
    Poll,
    /// An emptiness query.
    Emptiness,
    /// An event, a queue or a buffer that is released before the end.
    Release,
    /// A host task that throws, or a request for errors.
    Throw,
    /// A gate that fails.
    FailedGate,
    /// A kernel that faults.
    KernelFault,
    /// More than one host thread.
    Threads,
}

/// A set of ingredients.
pub type Ingredients = EnumSet<Ingredient>;

impl Ingredient {
    /// Those that a device under `contract` can run.
    pub fn within(contract: &Contract) -> Ingredients {
        let has = |feature| contract.has(feature);
        let possible = |ingredient: &Self| match ingredient {
            Self::OutOfOrder => has(Feature::OutOfOrder),
            Self::Stamps => has(Feature::Stamps),
            Self::HostTask => has(Feature::HostTasks),
            Self::Blank => has(Feature::BlankEvents),
            Self::Reuse => has(Feature::EventReuse),
            Self::HeldBefore => has(Feature::HoldBefore),
            Self::HeldDuring => has(Feature::HoldInKernel) || has(Feature::HostTasks),
            Self::Poll => contract.polls_end(),
            Self::Emptiness => has(Feature::Emptiness),
            Self::Throw => has(Feature::HostTasks) && has(Feature::AsyncErrors),
            Self::FailedGate => has(Feature::HoldBefore) && has(Feature::FailingGates),
            Self::KernelFault => has(Feature::FaultingKernels),
            _ => true,
        };
        Ingredients::all().iter().filter(possible).collect()
    }

    /// Those that `scenario` uses.
    pub fn used_by(scenario: &Scenario) -> Ingredients {
        let mut used = Self::SeveralQueues.when(scenario.queues.len() > 1);
        for queue in &scenario.queues {
            used |= Self::OutOfOrder.when(queue.options.order == Order::OutOfOrder)
                | Self::Stamps.when(queue.options.profiling);
        }
        for command in &scenario.commands {
            used |= Self::of_command(command);
        }
        for step in &scenario.steps {
            used |=
                Self::of_action(step.action) | Self::Threads.when(step.thread != ThreadId::MAIN);
        }
        used
    }

    pub(crate) fn when(self, used: bool) -> Ingredients {
        if used { self.into() } else { EnumSet::new() }
    }

    pub(crate) fn of_command(command: &Command) -> Ingredients {
        let op = match command.op {
            Op::Kernel { faults, .. } => Self::KernelFault.when(faults),
            Op::HostTask { throws, .. } => Self::HostTask | Self::Throw.when(throws),
            Op::Copy { .. } => Self::Copy.into(),
            Op::Fill { .. } => Self::Fill.into(),
            Op::Marker => Self::Marker.into(),
            Op::Barrier => Self::Barrier.into(),
            Op::Blank => Self::Blank.into(),
            _ => EnumSet::new(),
        };
        op | Self::ZeroBytes.when(command.op.is_zero_bytes())
            | Self::WaitList.when(!command.after.is_empty())
            | Self::Eventless.when(command.event.is_none())
            | Self::Shortcut.when(command.route == Route::Shortcut)
            | Self::Reuse.when(command.reuses.is_some())
            | Self::HeldBefore.when(matches!(command.hold, Some(Hold::Before(_))))
            | Self::HeldDuring.when(matches!(command.hold, Some(Hold::During(_))))
    }

    fn of_action(action: Action) -> Ingredients {
        match action {
            Action::Flush(_) => Self::Flush.into(),
            Action::OpenAfter(..) | Action::Sleep(_) => Self::Delay.into(),
            Action::Fail(_) => Self::FailedGate.into(),
            Action::Poll(Target::Event(_)) => Self::Poll.into(),
            Action::Poll(Target::Queue(_)) => Self::Poll | Self::Emptiness,
            Action::Empty(..) => Self::Emptiness.into(),
            Action::Stamps(_) => Self::Stamps.into(),
            Action::Errors(_) => Self::Throw.into(),
            Action::Drop(_) | Action::Free(_) => Self::Release.into(),
            Action::Submit(_)
            | Action::Open(_)
            | Action::Wait(_)
            | Action::Status(..)
            | Action::Read(_)
            | Action::Callback(..)
            | Action::GateCallback(..)
            | Action::AwaitCallback(_)
            | Action::Receive(_)
            | Action::Write(..) => EnumSet::new(),
        }
    }
}
