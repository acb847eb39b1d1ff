//! What is done to bytes, and by whom.

use super::Freeing;
use crate::ticket::Party;
use inflight_model::Access;
use inflight_races::VectorClock;

/// What a kernel does to bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// Reads them.
    Read,
    /// Writes them.
    Write,
    /// Reads them atomically, and so is ordered after the atomic writes that it may have seen.
    AtomicRead,
    /// Updates them atomically. That orders it after earlier updates if either side has a fence.
    AtomicWrite,
}

/// Anything that is done to bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    Touch(Touch),
    /// A call's mention of an address.
    Use,
    Allocate,
    Free(Freeing),
}

impl Deed {
    pub fn access(self) -> Access {
        match self {
            Self::Touch(Touch::Read | Touch::AtomicRead) | Self::Use => Access::Read,
            Self::Touch(Touch::AtomicWrite) => Access::Atomic,
            Self::Touch(Touch::Write) | Self::Allocate | Self::Free(_) => Access::Write,
        }
    }
}

/// Who did what, and when.
#[derive(Debug)]
pub(crate) struct Act {
    pub party: Party,
    pub deed: Deed,
    pub moment: VectorClock,
    /// Whether a fence orders the party's other accesses with this one.
    pub is_fenced: bool,
}
