//! What a history is made of.

use crate::{
    Api, CommandId, GateId, Hold, Kind, Nanos, Order, QueueId, Span, Stamps, Status, Target,
    ThreadId, Watched,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// What one run observed. Ids are any numbers that the recorder chose, each created once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// What was run on.
    pub header: Header,
    /// The calls. Those of one thread are in that thread's order; threads may mix in any way.
    pub records: Vec<Record>,
}

/// The first line of a history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Header {
    /// The format's version.
    pub inflight_history: u32,
    /// The API whose contract judges the calls.
    pub contract: Api,
    /// The device, for people.
    #[serde(default)]
    pub device: String,
    /// The period after which stamps start again from zero, if they do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamps_wrap: Option<Nanos>,
}

impl Header {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;

    /// The header of a run under `contract`, on an unnamed device whose stamps do not wrap.
    pub fn new(contract: Api) -> Self {
        Self {
            inflight_history: Self::VERSION,
            contract,
            device: String::new(),
            stamps_wrap: None,
        }
    }
}

/// One call, with the host's monotonic time just before it began and just after it returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// The calling thread. Timers and the driver's own threads have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadId>,
    /// When the call began.
    pub begin: Nanos,
    /// When it returned, or was given up.
    pub end: Nanos,
    /// The call and its answer.
    pub call: Call,
}

/// A call and its answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's sentence describes its fields")]
pub enum Call {
    /// The queue `id` was created.
    Queue {
        id: QueueId,
        order: Order,
        #[serde(default)]
        profiling: bool,
    },
    /// A command was accepted.
    Submit(Submit),
    /// A queue was flushed.
    Flush(QueueId),
    /// A gate was opened. Gates need no creation, and start shut.
    Open(GateId),
    /// A gate was failed.
    Fail(GateId),
    /// A wait `on` a target returned, with success unless it said that the work `failed`.
    Wait {
        on: Target,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        failed: bool,
    },
    /// The status `of` an event `is` this.
    Status { of: CommandId, is: Status },
    /// Whether a `queue` `is` empty.
    Empty { queue: QueueId, is: bool },
    /// The stamps `of` an event `are` these.
    Stamps { of: CommandId, are: StampsAnswer },
    /// Taking the errors of a `queue` delivered those thrown by these host tasks.
    Errors {
        queue: QueueId,
        from: Vec<CommandId>,
    },
    /// The body of a host task ran.
    Ran(CommandId),
    /// A callback was set on an event that had none.
    SetCallback(Watched),
    /// The callback `of` an event was called `with` this status.
    Called { of: Watched, with: Status },
    /// The host read a `span` whose bytes the program determines, and has `seen` these.
    Read {
        span: Span,
        seen: Digest,
        expected: Digest,
    },
    /// An event or a queue was released.
    Drop(Target),
    /// A valid call, described by `what`, met `trouble`.
    Trouble { what: String, trouble: Trouble },
}

/// A command that was accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Submit {
    /// The command, and its event if it has one.
    pub id: CommandId,
    /// Its queue.
    pub queue: QueueId,
    /// Its kind.
    pub kind: Kind,
    /// Its wait list.
    #[serde(default, skip_serializing_if = "SmallVec::is_empty")]
    pub after: SmallVec<[CommandId; 4]>,
    /// The gate that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The command whose event was recorded again for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reuses: Option<CommandId>,
    /// Whether it is a copy or a fill of no bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub zero_bytes: bool,
    /// Whether it is a kernel made to fault or a host task made to throw.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails: bool,
}

impl Submit {
    /// A command with no wait list, no gate and nothing unusual.
    pub fn new(id: CommandId, queue: QueueId, kind: Kind) -> Self {
        Self {
            id,
            queue,
            kind,
            after: SmallVec::new(),
            hold: None,
            reuses: None,
            zero_bytes: false,
            fails: false,
        }
    }
}

/// The answer to a request for stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StampsAnswer {
    /// The stamps.
    Given(Stamps),
    /// The command is not complete.
    NotReady,
    /// Its queue does not profile.
    ProfilingOff,
}

/// Any hash of some bytes. Only equality matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(pub u64);

/// What went wrong with a valid call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trouble {
    /// It returned this error.
    Refused(String),
    /// It submitted a copy or a fill of no bytes, and returned this error.
    RefusedZeroBytes(String),
    /// It said that work had failed or that the device was lost.
    Failed(String),
    /// It should not block, but returned only once the gates were opened.
    Blocked(Stalled),
    /// It did not end in time, with every gate open.
    Hung(Stalled),
    /// The process died in this way.
    Crashed(String),
}

/// The sort of call that stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stalled {
    /// A wait.
    Wait(Target),
    /// A loop of queries, each of which returned.
    Poll(Target),
    /// A wait for the callback of an event.
    Callback(Watched),
    /// A submission.
    Submit,
    /// Any other call.
    Other,
}
