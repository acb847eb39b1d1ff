//! What the detector finds, and the one wording of it.

use crate::{AccessKind, Actor, Precision};
use inflight_model::{QueueId, Span};
use inflight_report::{Report, Rule, Timeline, Verdict};

/// What is done to bytes of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// They are accessed.
    Access(AccessKind),
    /// They are allocated in stream order.
    Allocate,
    /// They are freed.
    Free,
}

impl Operation {
    /// Such as "reads".
    pub fn verb(self) -> &'static str {
        match self {
            Self::Access(AccessKind::Read) => "reads",
            Self::Access(AccessKind::Write) => "writes",
            Self::Access(AccessKind::AtomicRead) => "atomically reads",
            Self::Access(AccessKind::AtomicWrite | AccessKind::FencedWrite) => "atomically writes",
            Self::Allocate => "allocates",
            Self::Free => "frees",
        }
    }
}

/// One side of a conflict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accessor<L> {
    /// Who.
    pub actor: Actor,
    /// The queue of a command.
    pub queue: Option<QueueId>,
    /// What it did.
    pub operation: Operation,
    /// How its bytes are known.
    pub precision: Precision,
    /// The label of its event.
    pub label: L,
}

/// Why two operations conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// They have bytes in common, one changes them, and nothing orders the two.
    Overlap,
    /// The earlier one freed the buffer.
    AfterFree,
    /// They use one buffer from two queues, which the contract forbids even on different bytes.
    SharedBuffer,
    /// The later one is a copy that may read its source when it is submitted, and the earlier one
    /// is a write that is not ordered before that.
    EarlyUpload,
}

/// A race or a use after free.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict<L> {
    /// Why.
    pub cause: Cause,
    /// The bytes that both have. Under [`Cause::SharedBuffer`], those of the later one.
    pub bytes: Span,
    /// The one whose event came first.
    pub earlier: Accessor<L>,
    /// The one whose event revealed the conflict.
    pub later: Accessor<L>,
    /// Whether [unseen](crate::Event::Unseen) synchronisation could order the two. Such a conflict
    /// must be confirmed, by holding the earlier one back, before it is reported.
    pub is_suspect: bool,
}

/// How one tool's users know the things in a conflict. `first` and `second` are in program order.
pub trait Names<L> {
    /// Where it stands in the program. A run may perform two commands in the other order.
    fn position(&self, accessor: &Accessor<L>) -> impl Ord;

    /// Such as "kernel `scale` on stream 1".
    fn accessor(&self, accessor: &Accessor<L>) -> String;

    /// Such as "bytes 0..64 of a device allocation of 256 bytes".
    fn bytes(&self, bytes: Span) -> String;

    /// The steps that matter, with the two marked.
    fn timeline(&self, _: &Conflict<L>, _first: &Accessor<L>, _second: &Accessor<L>) -> Timeline {
        Timeline::default()
    }

    /// Lines that say what to change.
    fn advice(
        &self,
        conflict: &Conflict<L>,
        first: &Accessor<L>,
        second: &Accessor<L>,
    ) -> Vec<String>;
}

impl<L> Conflict<L> {
    /// [`Rule::Race`] between two accesses, and otherwise [`Rule::UseAfterFree`].
    pub fn rule(&self) -> Rule {
        match (self.earlier.operation, self.later.operation) {
            (Operation::Access(_), Operation::Access(_)) => Rule::Race,
            _ => Rule::UseAfterFree,
        }
    }

    /// Whether either side may not have accessed the bytes. That must be confirmed too.
    pub fn is_approximate(&self) -> bool {
        [&self.earlier, &self.later]
            .iter()
            .any(|it| it.precision == Precision::Approximate)
    }

    /// The two sides in program order.
    pub fn in_order(&self, names: &impl Names<L>) -> [&Accessor<L>; 2] {
        let mut both = [&self.earlier, &self.later];
        both.sort_by_key(|accessor| names.position(accessor));
        both
    }

    /// One or two sentences that name both sides and the bytes.
    pub fn summary(&self, names: &impl Names<L>) -> String {
        let [first, second] = self.in_order(names);
        let does = |it: &Accessor<L>| format!("{} {}", names.accessor(it), it.operation.verb());
        let (bytes, is_after_free) = (names.bytes(self.bytes), first.operation == Operation::Free);
        let them = if self.bytes.len() == 1 { "it" } else { "them" };
        let (first, second) = (does(first), does(second));
        match self.cause {
            _ if is_after_free => format!("{first} {bytes}, and then {second} {them}."),
            Cause::Overlap | Cause::AfterFree => {
                format!("{first} {bytes}, and {second} {them}. Nothing orders the two.")
            }
            Cause::EarlyUpload => format!(
                "{first} {bytes}, and {second} {them}. Under this API a copy may read its host \
                 buffer as soon as it is submitted, so the host must first wait for the write."
            ),
            Cause::SharedBuffer => format!(
                "{} {bytes}, and {} other bytes of that buffer. Nothing orders the two, and this \
                 API leaves it undefined to change a buffer while another queue uses any of it.",
                does(&self.later),
                does(&self.earlier)
            ),
        }
    }

    /// The finding, as a violation.
    pub fn report(&self, names: &impl Names<L>) -> Report {
        let [first, second] = self.in_order(names);
        Report {
            rule: self.rule(),
            verdict: Verdict::Violation,
            summary: self.summary(names),
            timeline: names.timeline(self, first, second),
            next: names.advice(self, first, second),
        }
    }
}
