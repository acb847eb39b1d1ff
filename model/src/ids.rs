//! Newtypes for identities and units.

use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

macro_rules! id {
    ($(#[$doc:meta] $name:ident $prefix:literal;)*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl $name {
            /// The id of the table entry at `index`. Tables stay below `u32::MAX` entries.
            #[inline]
            pub const fn at(index: usize) -> Self {
                Self(index as u32)
            }

            /// This id's position in its table.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }
    )*};
}

id! {
    /// A queue.
    QueueId "q";
    /// A command, and its event if it has one.
    CommandId "c";
    /// A gate, which holds commands until the host opens it.
    GateId "g";
    /// Commands that were recorded to be replayed.
    GraphId "r";
    /// A buffer, from its allocation to its release.
    BufferId "b";
    /// A host thread.
    ThreadId "t";
}

impl ThreadId {
    /// The thread that a program starts on.
    pub const MAIN: Self = Self(0);
}

/// An instant or a duration in nanoseconds. Arithmetic saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Nanos(pub u64);

impl Nanos {
    /// Later than any instant.
    pub const NEVER: Self = Self(u64::MAX);

    /// A number of microseconds.
    pub const fn micros(count: u64) -> Self {
        Self(count.saturating_mul(1_000))
    }

    /// A number of milliseconds.
    pub const fn millis(count: u64) -> Self {
        Self(count.saturating_mul(1_000_000))
    }
}

impl std::ops::Add for Nanos {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Nanos {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ns", self.0)
    }
}
