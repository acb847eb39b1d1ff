//! What a scenario is made of.

use inflight_model::{
    Access, BufferId, CommandId, Contract, Feature, Features, GateId, Hold, Kind, Nanos, Order,
    Place, Position, QueueId, QueueOptions, Route, Span, Status, Target, ThreadId,
};
use smallvec::SmallVec;

/// The name of a queue, buffer, gate or event.
pub type Name = smol_str::SmolStr;

/// A program over queues and events. Ids index its tables.
///
/// Queues, buffers and gates exist before the first step. At the end every shut gate is opened,
/// every queue is waited on, and every event and buffer is checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    /// The comment that opens the file.
    pub about: String,
    /// The queues.
    pub queues: Vec<QueueDecl>,
    /// The buffers, which start as zeros.
    pub buffers: Vec<BufferDecl>,
    /// The gates, which start shut.
    pub gates: Vec<Name>,
    /// The commands, in the order of the steps that submit them, once each.
    pub commands: Vec<Command>,
    /// What the host does.
    pub steps: Vec<Step>,
}

/// A queue of a scenario.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueDecl {
    /// Its name.
    pub name: Name,
    /// How it is created.
    pub options: QueueOptions,
}

/// A buffer of a scenario.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferDecl {
    /// Its name.
    pub name: Name,
    /// Where it lives.
    pub place: Place,
    /// Its size.
    pub bytes: usize,
}

/// A command of a scenario.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// The name of its event. A command without one is submitted without an event.
    pub event: Option<Name>,
    /// Its queue.
    pub queue: QueueId,
    /// What it does.
    pub op: Op,
    /// Its wait list.
    pub after: SmallVec<[CommandId; 4]>,
    /// The gate that holds it.
    pub hold: Option<Hold>,
    /// An earlier command whose event is recorded again for this one, and so is gone.
    pub reuses: Option<CommandId>,
    /// The entry point that submits it.
    pub route: Route,
}

/// What a command does. Kernels and host tasks compute [`mix`](inflight_model::mix), salted by
/// [`Scenario::salt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's sentence describes its fields")]
pub enum Op {
    /// Mixes `input` into `output`, both on the device, unless it `faults`.
    Kernel {
        input: Option<Span>,
        output: Option<Span>,
        faults: bool,
    },
    /// Mixes `input` into `output`, both on the host, and then perhaps `throws`.
    HostTask {
        input: Option<Span>,
        output: Option<Span>,
        throws: bool,
    },
    /// Copies `from` to `to`. At least one of them is on the device.
    Copy { from: Span, to: Span },
    /// Sets each byte of `to`, on the device, to `value`.
    Fill { to: Span, value: u8 },
    /// See [`Kind::Marker`].
    Marker,
    /// See [`Kind::Barrier`].
    Barrier,
    /// See [`Kind::Blank`].
    Blank,
}

/// One thing that the host does.
///
/// Each run of steps on threads other than [`ThreadId::MAIN`] is a block whose threads start
/// together and are joined before the next main step. A thread uses only the events of its own
/// and of earlier blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The thread that does it.
    pub thread: ThreadId,
    /// What it does.
    pub action: Action,
    /// Where the file says so.
    pub at: Position,
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Submits a command.
    Submit(CommandId),
    /// Flushes a queue.
    Flush(QueueId),
    /// Opens a gate.
    Open(GateId),
    /// Has a gate open by itself after a delay, and goes on at once.
    OpenAfter(GateId, Nanos),
    /// Fails a gate.
    Fail(GateId),
    /// Blocks until the target has finished.
    Wait(Target),
    /// Queries the target until it has finished, with no wait and no flush.
    Poll(Target),
    /// Queries an event's status once.
    Status(CommandId, Option<Expect>),
    /// Asks once whether a queue is empty, perhaps expecting an answer.
    Empty(QueueId, Option<bool>),
    /// Asks for an event's stamps.
    Stamps(CommandId),
    /// Takes a queue's asynchronous errors.
    Errors(QueueId),
    /// Reads a range, and compares it with what the scenario determines.
    Read(Span),
    /// Sets each byte of a range from the host.
    Write(Span, u8),
    /// Does nothing for a while.
    Sleep(Nanos),
    /// Releases an event or a queue.
    Drop(Target),
    /// Releases a buffer.
    Free(BufferId),
}

/// What a scenario expects of a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// That it is this.
    Is(Status),
    /// That it is anything else.
    IsNot(Status),
}

impl Expect {
    /// Whether `status` meets the expectation.
    pub fn holds(self, status: Status) -> bool {
        match self {
            Self::Is(expected) => status == expected,
            Self::IsNot(excluded) => status != excluded,
        }
    }
}

impl Op {
    /// The kind of command.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Kernel { .. } => Kind::Kernel,
            Self::HostTask { .. } => Kind::HostTask,
            Self::Copy { .. } => Kind::Copy,
            Self::Fill { .. } => Kind::Fill,
            Self::Marker => Kind::Marker,
            Self::Barrier => Kind::Barrier,
            Self::Blank => Kind::Blank,
        }
    }

    /// The range read and the range written.
    pub fn operands(&self) -> (Option<Span>, Option<Span>) {
        match *self {
            Self::Kernel { input, output, .. } | Self::HostTask { input, output, .. } => {
                (input, output)
            }
            Self::Copy { from, to } => (Some(from), Some(to)),
            Self::Fill { to, .. } => (None, Some(to)),
            Self::Marker | Self::Barrier | Self::Blank => (None, None),
        }
    }

    /// Each range that the command touches.
    pub fn accesses(&self) -> impl Iterator<Item = (Span, Access)> + use<> {
        let (read, written) = self.operands();
        read.map(|span| (span, Access::Read))
            .into_iter()
            .chain(written.map(|span| (span, Access::Write)))
    }

    /// Whether this is a copy or a fill of no bytes.
    pub fn is_zero_bytes(&self) -> bool {
        matches!(self, Self::Copy { to, .. } | Self::Fill { to, .. } if to.is_empty())
    }

    /// Whether this is a kernel that faults or a host task that throws.
    pub fn fails(&self) -> bool {
        matches!(
            self,
            Self::Kernel { faults: true, .. } | Self::HostTask { throws: true, .. }
        )
    }
}

impl Scenario {
    /// The salt of a kernel or a host task.
    pub fn salt(command: CommandId) -> u8 {
        (command.0 as u8).wrapping_add(1)
    }

    /// The command with this id.
    pub fn command(&self, command: CommandId) -> &Command {
        &self.commands[command.index()]
    }

    /// The features that a device needs to run this.
    pub fn features(&self) -> Features {
        let mut features = Features::new();
        let mut need = |needed: bool, feature: Feature| needed.then(|| features.insert(feature));
        for queue in &self.queues {
            need(
                queue.options.order == Order::OutOfOrder,
                Feature::OutOfOrder,
            );
            need(queue.options.profiling, Feature::Stamps);
        }
        for command in &self.commands {
            need(
                matches!(command.op, Op::HostTask { .. }),
                Feature::HostTasks,
            );
            need(
                matches!(command.op, Op::HostTask { throws: true, .. }),
                Feature::AsyncErrors,
            );
            need(
                matches!(command.op, Op::Kernel { faults: true, .. }),
                Feature::FaultingKernels,
            );
            need(command.op == Op::Blank, Feature::BlankEvents);
            need(command.reuses.is_some(), Feature::EventReuse);
            need(
                matches!(command.hold, Some(Hold::Before(_))),
                Feature::HoldBefore,
            );
            need(
                matches!(
                    (command.op, command.hold),
                    (Op::Kernel { .. }, Some(Hold::During(_)))
                ),
                Feature::HoldInKernel,
            );
        }
        for step in &self.steps {
            match step.action {
                Action::Empty(..) | Action::Poll(Target::Queue(_)) => {
                    need(true, Feature::Emptiness)
                }
                Action::Stamps(_) => need(true, Feature::Stamps),
                Action::Errors(_) => need(true, Feature::AsyncErrors),
                Action::Fail(_) => need(true, Feature::FailingGates),
                _ => None,
            };
        }
        features
    }

    /// Whether the scenario makes the device fail, so that its buffers' contents are undetermined
    /// and the device may be of no use afterwards.
    pub fn breaks_device(&self) -> bool {
        self.commands
            .iter()
            .any(|command| matches!(command.op, Op::Kernel { faults: true, .. }))
            || self
                .steps
                .iter()
                .any(|step| matches!(step.action, Action::Fail(_)))
    }

    /// Whether a driver may keep the caller until other work has finished.
    pub fn may_block(&self, contract: &Contract, action: Action) -> bool {
        match action {
            Action::Wait(_)
            | Action::Poll(_)
            | Action::Free(_)
            | Action::Drop(Target::Queue(_)) => true,
            Action::Read(span) | Action::Write(span, _) => {
                self.buffers[span.buffer.index()].place == Place::Device
            }
            Action::Stamps(_) => contract.stamps_block,
            _ => false,
        }
    }
}

impl Action {
    /// The gate that this opens or fails, now or after a delay.
    pub fn settles(self) -> Option<GateId> {
        match self {
            Self::Open(gate) | Self::OpenAfter(gate, _) | Self::Fail(gate) => Some(gate),
            _ => None,
        }
    }
}

/// Splits steps into runs of main steps and blocks of threads.
pub fn blocks(steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    steps.chunk_by(|a, b| (a.thread == ThreadId::MAIN) == (b.thread == ThreadId::MAIN))
}
