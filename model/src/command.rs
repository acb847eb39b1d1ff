//! The vocabulary of queues and commands.

use crate::{CommandId, Feature, GateId, Nanos, QueueId};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

/// Whether a queue chains its commands.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Order {
    /// Each command depends on the one before it.
    #[default]
    InOrder,
    /// Only wait lists and barriers order commands.
    OutOfOrder,
}

/// How a queue is created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct QueueOptions {
    /// Whether the queue chains its commands.
    pub order: Order,
    /// Whether its events carry [`Stamps`].
    pub profiling: bool,
}

/// How a queue relates to the others of its device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum QueueKind {
    /// It is ordered with no other.
    #[default]
    Plain,
    /// CUDA's legacy stream. Its commands follow the earlier ones of all blocking queues.
    Legacy,
    /// A stream whose commands follow the earlier ones of the legacy stream.
    Blocking,
    /// The calling thread's default stream, which is a blocking one.
    PerThread,
    /// A plain queue in another context of the device. Its commands use no device buffer.
    SecondContext,
}

impl QueueKind {
    /// Whether it is ordered with CUDA's legacy stream, or is that stream.
    pub fn is_default_stream(self) -> bool {
        matches!(self, Self::Legacy | Self::Blocking | Self::PerThread)
    }

    /// The feature that such a queue needs.
    pub fn feature(self) -> Option<Feature> {
        match self {
            Self::Plain => None,
            Self::SecondContext => Some(Feature::SecondContext),
            _ => Some(Feature::DefaultStreams),
        }
    }
}

/// What a command is, without its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// Device code.
    Kernel,
    /// A copy between buffers, perhaps of zero bytes.
    Copy,
    /// A fill of a device buffer, perhaps of zero bytes.
    Fill,
    /// Host code that takes its turn in a queue.
    HostTask,
    /// Completes after its wait list or, if it has none, after all earlier work of its queue.
    Marker,
    /// A marker that also holds back the later commands of its queue.
    Barrier,
    /// A default or never-recorded event: complete from birth, and ordered with nothing.
    Blank,
}

impl Kind {
    /// Whether the command depends on every earlier command of its queue.
    #[inline]
    pub fn covers_earlier(self, order: Order, has_wait_list: bool) -> bool {
        match self {
            Self::Blank => false,
            Self::Marker | Self::Barrier if !has_wait_list => true,
            _ => order == Order::InOrder,
        }
    }

    /// Whether every later command of its queue depends on the command.
    #[inline]
    pub fn fences_later(self, order: Order) -> bool {
        self == Self::Barrier || (order == Order::InOrder && self != Self::Blank)
    }
}

/// How a gate holds a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hold<G = GateId> {
    /// The command cannot start until the gate opens.
    Before(G),
    /// The command, a kernel or a host task, starts but cannot finish until the gate opens.
    During(G),
}

impl<G> Hold<G> {
    /// The gate that holds the command.
    pub fn gate(self) -> G {
        let (Self::Before(gate) | Self::During(gate)) = self;
        gate
    }

    /// The same hold, with the gate named another way.
    pub fn try_map<H, E>(self, rename: impl FnOnce(G) -> Result<H, E>) -> Result<Hold<H>, E> {
        Ok(match self {
            Self::Before(gate) => Hold::Before(rename(gate)?),
            Self::During(gate) => Hold::During(rename(gate)?),
        })
    }
}

/// Which entry point submits a command, where an API has two. Both mean the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Route {
    /// The general one, such as SYCL's command group handler.
    #[default]
    General,
    /// A shortcut, such as SYCL's `queue::memcpy`.
    Shortcut,
}

/// What a status query shows.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    /// Not finished. The command may be running where the API cannot tell.
    Submitted,
    /// Started and not finished.
    Running,
    /// Finished successfully.
    Complete,
    /// Finished, or abandoned, with an error.
    Failed,
}

impl Status {
    /// Whether the status is final.
    #[inline]
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

/// What the host waits for or polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// One command's event.
    Event(CommandId),
    /// Everything submitted to a queue so far.
    Queue(QueueId),
}

/// An event that can have a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Watched {
    /// A command's event.
    Event(CommandId),
    /// A gate's user event, which finishes when the gate opens or fails.
    Gate(GateId),
}

/// When a command was submitted, started and ended, on the device's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stamps {
    /// Absent where the API has no such stamp.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submit: Option<Nanos>,
    /// When the command started.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
    /// How far each stamp may be off, where the backend had to derive it.
    #[serde(default)]
    pub error: Nanos,
}
