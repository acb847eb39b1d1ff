//! What a scenario is made of.

use inflight_model::{
    Access, BufferId, CommandId, GateId, GraphId, Hold, Kind, Nanos, Place, Position, QueueId,
    QueueKind, QueueOptions, Route, Span, Status, Target, ThreadId, Watched,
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
    /// The graphs, which are recorded before the first step.
    pub graphs: Vec<GraphDecl>,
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
    /// How it relates to the other queues.
    pub kind: QueueKind,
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

/// Commands that are recorded once, to be replayed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GraphDecl {
    /// Its name.
    pub name: Name,
    /// The in-order queue that records and replays it.
    pub queue: QueueId,
    /// Kernels, fills and copies on the device, in order. A kernel's position gives its salt.
    pub ops: Vec<Op>,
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
    /// The form of its call.
    pub form: Form,
}

/// How a command is submitted, where the API has a choice that matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// The call returns at once, and takes whole buffers.
    #[default]
    Plain,
    /// A download or a map whose call returns once it is complete.
    Blocking,
    /// Each range on the device is passed as a sub-buffer, which counts as using the whole buffer.
    SubBuffers,
}

impl Command {
    /// `op` on `queue`, with no event and no clause.
    pub fn new(queue: QueueId, op: Op) -> Self {
        Self {
            event: None,
            queue,
            op,
            after: SmallVec::new(),
            hold: None,
            reuses: None,
            route: Route::General,
            form: Form::Plain,
        }
    }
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
    /// Maps a range of a device buffer. Until the unmap, only the host uses the buffer, and only
    /// within that range.
    Map(Span),
    /// Ends the mapping of a buffer.
    Unmap(BufferId),
    /// Prefetches memory that no other command uses.
    Prefetch,
    /// Runs the commands of a graph.
    Replay(GraphId),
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
    /// Sets the callback of an event.
    Callback(CommandId, Then),
    /// Sets the callback of a closed gate's user event, which releases that event if this says so.
    GateCallback(GateId, bool),
    /// Blocks until a callback has been called. Only the closing checks do this.
    AwaitCallback(Watched),
    /// Blocks until another thread of the block has submitted a command, and takes its event.
    Receive(CommandId),
}

/// What an event's callback does, besides being counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// Nothing.
    Nothing,
    /// It releases its event, which no later step can name.
    Drop,
    /// It opens a gate, which holds only later commands and only before they start.
    Open(GateId),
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
    /// The word for it in a file.
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Kernel { .. } => "kernel",
            Self::HostTask { .. } => "host-task",
            Self::Copy { .. } => "copy",
            Self::Fill { .. } => "fill",
            Self::Marker => "marker",
            Self::Barrier => "barrier",
            Self::Blank => "blank",
            Self::Map(_) => "map",
            Self::Unmap(_) => "unmap",
            Self::Prefetch => "prefetch",
            Self::Replay(_) => "replay",
        }
    }

    /// The kind of command that the model sees.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Kernel { .. } | Self::Replay(_) => Kind::Kernel,
            Self::HostTask { .. } => Kind::HostTask,
            Self::Copy { .. } | Self::Map(_) | Self::Unmap(_) | Self::Prefetch => Kind::Copy,
            Self::Fill { .. } => Kind::Fill,
            Self::Marker => Kind::Marker,
            Self::Barrier => Kind::Barrier,
            Self::Blank => Kind::Blank,
        }
    }

    /// The range read and the range written. See also [`Scenario::accesses`].
    pub fn operands(&self) -> (Option<Span>, Option<Span>) {
        match *self {
            Self::Kernel { input, output, .. } | Self::HostTask { input, output, .. } => {
                (input, output)
            }
            Self::Copy { from, to } => (Some(from), Some(to)),
            Self::Fill { to, .. } => (None, Some(to)),
            _ => (None, None),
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

impl Action {
    /// The gate that this opens or fails, now or later.
    pub fn settles(self) -> Option<GateId> {
        match self {
            Self::Open(gate)
            | Self::OpenAfter(gate, _)
            | Self::Fail(gate)
            | Self::Callback(_, Then::Open(gate)) => Some(gate),
            _ => None,
        }
    }
}

/// Splits steps into runs of main steps and blocks of threads.
pub fn blocks(steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    steps.chunk_by(|a, b| (a.thread == ThreadId::MAIN) == (b.thread == ThreadId::MAIN))
}
