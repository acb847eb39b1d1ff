//! What one step of a host thread touched, which decides whether two steps commute.

use inflight_model::{Access, GateId, QueueId};
use smallvec::SmallVec;

/// Something whose state another thread's step can depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    /// A lock, a channel or an atomic, numbered in the order of first use.
    Object(u32),
    /// Which commands are behind a gate or a host task.
    Holds,
    /// Whatever the closures of host tasks share.
    Undeclared,
    /// The order of atomic kernels.
    Atomics,
    /// How many faults may still strike.
    Faults,
    /// Whether the device is lost, on which every step depends.
    Device,
    /// The errors that host tasks have left.
    Errors,
    /// Which bytes are in a user's pool.
    Pools,
    /// The counts of every `Arc`.
    Owners,
    Gate(GateId),
    /// The end of a queue.
    Tail(QueueId),
    /// How far a queue's commands are known to have come.
    Progress(QueueId),
}

/// [`Access::Atomic`] stands for changes that commute with one another.
#[derive(Clone, Debug, Default)]
pub(super) struct Footprint(SmallVec<[(Resource, Access); 6]>);

impl Footprint {
    pub fn touch(&mut self, resource: Resource, access: Access) {
        match self.0.iter_mut().find(|it| it.0 == resource) {
            Some((_, earlier)) if *earlier != access => *earlier = Access::Write,
            Some(_) => {}
            None => self.0.push((resource, access)),
        }
    }

    pub fn uses(&self) -> impl Iterator<Item = (Resource, Access)> {
        self.0.iter().copied()
    }

    pub fn commutes_with(&self, other: &Self) -> bool {
        let conflicts = |(resource, access): (Resource, Access)| {
            (other.uses()).any(|it| it.0 == resource && it.1.conflicts_with(access))
        };
        !self.uses().any(conflicts)
    }
}
