//! What a run tells the detector.

use crate::mask::Mask;
use inflight_model::{
    Access, BufferId, CommandId, Contract, Kind, Order, Place, QueueId, Rule, Span, Target,
    ThreadId,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A host thread or a command. A host function acts as its command, whichever thread runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Actor {
    /// A host thread. It exists from its first event, and follows nothing until it synchronises.
    Thread(ThreadId),
    /// A command, which can act once it has [started](Event::Start).
    Command(CommandId),
}

/// Anything but a command that carries order: a gate, a lock, a message, a thread's start or end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SignalId(pub u64);

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessKind {
    /// Only reads them.
    Read,
    /// Writes them, and may read them too.
    Write,
    /// Reads them atomically, which races only with a plain write.
    AtomicRead,
    /// Updates them atomically, which races only with a plain access.
    AtomicWrite,
    /// An atomic update by an actor that has a memory fence, so that it can publish other writes.
    FencedWrite,
}

impl AccessKind {
    /// Whether it changes the bytes.
    #[inline]
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }

    /// Whether it is neither a plain read nor a plain write.
    #[inline]
    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }

    /// Whether two unordered accesses to the same bytes race.
    #[inline]
    pub fn conflicts_with(self, other: Self) -> bool {
        (self.is_write() || other.is_write()) && !(self.is_atomic() && other.is_atomic())
    }
}

impl From<Access> for AccessKind {
    #[inline]
    fn from(access: Access) -> Self {
        match access {
            Access::Read => Self::Read,
            Access::Write => Self::Write,
            Access::Atomic => Self::AtomicWrite,
        }
    }
}

/// How the bytes of an access are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// Each of them was accessed.
    #[default]
    Exact,
    /// Some or all of them may not have been. Such an access never hides an exact one.
    Approximate,
}

/// How the host found that commands had finished. The contract says which of these give order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    /// A blocking wait, which always does.
    Wait,
    /// A query of an event.
    Status,
    /// A query of a queue.
    Empty,
}

impl Via {
    /// A query of `target`.
    pub fn query_of(target: Target) -> Self {
        match target {
            Target::Event(_) => Self::Status,
            Target::Queue(_) => Self::Empty,
        }
    }

    /// Whether it makes the commands' writes visible under `contract`.
    #[inline]
    pub fn gives_order(self, contract: &Contract) -> bool {
        match self {
            Self::Wait => true,
            Self::Status => contract.status_publishes,
            Self::Empty => contract.promises(Rule::EmptyPublishes),
        }
    }
}

/// The writes that an actor is ordered after when it [observes](Event::Observe) memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writes {
    /// All of them, as when a stream waits for a value.
    Any,
    /// [`AccessKind::AtomicWrite`] and [`AccessKind::FencedWrite`].
    Atomic,
    /// [`AccessKind::FencedWrite`] alone.
    Fenced,
}

/// One step of a run. `L` labels an access in findings, and means nothing to the detector.
///
/// Events may come in any order that agrees with happens-before: all events of a command come
/// before the start of one that depends on it, and before the host synchronises with it.
/// Ids are never used twice, whatever a driver does with handles and addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's sentence describes its fields")]
pub enum Event<L> {
    /// A queue is created.
    Queue { queue: QueueId, order: Order },
    /// A buffer of `size` bytes gets its id.
    Buffer {
        buffer: BufferId,
        size: usize,
        place: Place,
    },
    /// A stream-ordered allocation takes effect. Every access must be ordered after it.
    Allocate {
        by: Actor,
        buffer: BufferId,
        label: L,
    },
    /// A buffer is freed. Every access must be ordered before that.
    Free {
        by: Actor,
        buffer: BufferId,
        label: L,
    },
    /// A command is submitted. `after` has all its direct dependencies, including those that its
    /// queue implies. On an in-order queue, put the previous command first: that keeps clocks small.
    Submit {
        by: Actor,
        command: CommandId,
        queue: QueueId,
        kind: Kind,
        after: SmallVec<[CommandId; 4]>,
    },
    /// A command starts, after its submission and each of its dependencies that has started.
    Start(CommandId),
    /// A command or a host thread accesses `bytes`, or those of them that a `mask` has.
    Access {
        by: Actor,
        bytes: Span,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mask: Option<Mask>,
        kind: AccessKind,
        #[serde(default)]
        precision: Precision,
        label: L,
    },
    /// An actor sees what was written to `bytes`, and so is ordered after those `writes`. It must
    /// come before the accesses that rely on it, and is no access itself.
    Observe {
        by: Actor,
        bytes: Span,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mask: Option<Mask>,
        writes: Writes,
    },
    /// An actor adds all that it is ordered after to a signal.
    Signal { by: Actor, signal: SignalId },
    /// An actor is ordered after all that was added to a signal so far, which may be nothing.
    Await { by: Actor, signal: SignalId },
    /// An actor finds that commands have finished. Those that never started give no order.
    Synchronise {
        by: Actor,
        commands: SmallVec<[CommandId; 4]>,
        via: Via,
    },
    /// Now, and at each of its later events, an actor may synchronise with other such actors in
    /// ways that the trace does not show. A conflict that this could excuse is a
    /// [suspect](crate::Conflict::is_suspect). Send it again when a host function returns.
    Unseen(Actor),
    /// No later event names this actor, and each command that depends on it has started.
    Forget(Actor),
    /// A signal is reset, or no later event names it.
    ForgetSignal(SignalId),
    /// No later event names this buffer.
    ForgetBuffer(BufferId),
}

/// Why an event cannot follow the earlier ones. That is its producer's mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidEvent {
    /// A queue was not created.
    #[error("the trace has no queue {0}")]
    UnknownQueue(QueueId),
    /// A command was not submitted, or was forgotten.
    #[error("the trace has no command {0}")]
    UnknownCommand(CommandId),
    /// A command acts before its start.
    #[error("command {0} acts before it has started")]
    NotStarted(CommandId),
    /// A command is submitted or started twice.
    #[error("command {0} is submitted or started twice")]
    RepeatedCommand(CommandId),
    /// A buffer was not declared, or was forgotten.
    #[error("the trace has no buffer {0}")]
    UnknownBuffer(BufferId),
    /// Two buffers have one id.
    #[error("buffer {0} is declared twice")]
    RepeatedBuffer(BufferId),
    /// An access reaches outside its buffer.
    #[error("bytes {}..{} are not within buffer {}", .0.start, .0.end, .0.buffer)]
    OutOfBounds(Span),
}
