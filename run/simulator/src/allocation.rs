//! Allocations, as drivers name them.

use inflight_intercept::Address;
use std::ops::Range;
use thiserror::Error;

/// Where an allocation lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// On the device. The host cannot dereference it.
    Device,
    /// On the device, from a [`Work::Allocate`](crate::Work::Allocate) on.
    StreamOrdered,
    /// In host memory that the device can reach.
    Pinned,
    /// In memory that the host and the device both use, as they do pinned memory.
    Managed,
    /// As [`Pinned`](Self::Pinned), but the program's own: see [`Call::register`](crate::Call::register).
    Registered,
}

impl Placement {
    /// Whether the host can dereference it.
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Managed | Self::Registered)
    }
}

/// What a free promises about commands that were submitted before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freeing {
    /// Nothing: a use that is still pending is a violation.
    Immediate,
    /// It may wait for them: a use that is still pending is non-portable.
    MayWait,
}

/// An allocation as a driver sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its first byte.
    pub start: Address,
    /// Its size in bytes.
    pub size: usize,
    /// Where it lives.
    pub placement: Placement,
    /// Whether the program has freed it, or submitted its release.
    pub is_freed: bool,
}

impl Allocation {
    /// Its addresses.
    pub fn bytes(&self) -> Range<Address> {
        self.start..self.start.offset(self.size)
    }

    /// `range`, and if that ends pinned memory, the rest of its last page, which is nobody's.
    pub(crate) fn padded(&self, mut range: Range<Address>) -> Range<Address> {
        if self.placement != Placement::Registered && range.end == self.bytes().end {
            // SAFETY: `sysconf` has no preconditions.
            let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
            range.end = Address(range.end.0.next_multiple_of(page as u64));
        }
        range
    }
}

/// An address that cannot be used so. If the program broke a rule, that has been reported.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("bad address")]
pub struct BadAddress;
