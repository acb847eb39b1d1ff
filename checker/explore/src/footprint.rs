//! What one step of a host thread touched, which decides whether two steps commute.

use inflight_model::{Access, GateId, QueueId};

/// Something whose state another thread's step can depend on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Resource {
    /// Every lock, channel and atomic of the host. Shuttle does not say which one a step used.
    Synchronisation,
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
    /// The order of an unbounded channel's messages.
    Sends(u32),
}

const SYNCHRONISATION: u32 = 0;

/// Sets of resources. Ids share bits, which can only make two steps seem to conflict.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Footprint {
    reads: u128,
    writes: u128,
    /// Changes that commute with one another.
    updates: u128,
}

impl Footprint {
    #[inline]
    pub fn touch(&mut self, resource: Resource, access: Access) {
        let bit = match resource {
            Resource::Synchronisation => SYNCHRONISATION,
            Resource::Holds => 1,
            Resource::Undeclared => 2,
            Resource::Atomics => 3,
            Resource::Faults => 4,
            Resource::Errors => 5,
            Resource::Pools => 6,
            Resource::Owners => 7,
            Resource::Device => 8,
            Resource::Gate(gate) => 9 + gate.0 % 23,
            Resource::Tail(queue) => 32 + queue.0 % 44,
            Resource::Progress(queue) => 76 + queue.0 % 44,
            Resource::Sends(channel) => 120 + channel % 8,
        };
        *match access {
            Access::Read => &mut self.reads,
            Access::Write => &mut self.writes,
            Access::Atomic => &mut self.updates,
        } |= 1 << bit;
    }

    pub fn synchronises(&self) -> bool {
        self.writes & 1 << SYNCHRONISATION != 0
    }

    /// Each resource that was touched, by its bit, and how.
    pub fn uses(&self) -> impl Iterator<Item = (u32, Access)> {
        let sets = [
            (self.reads, Access::Read),
            (self.updates, Access::Atomic),
            (self.writes, Access::Write),
        ];
        sets.into_iter().flat_map(|(mut bits, access)| {
            std::iter::from_fn(move || {
                let bit = bits.trailing_zeros();
                bits &= bits.checked_sub(1)?;
                Some((bit, access))
            })
        })
    }

    pub fn include(&mut self, other: &Self) {
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.updates |= other.updates;
    }

    pub fn commutes_with(&self, other: &Self) -> bool {
        let disturbs = |a: &Self, b: &Self| {
            a.writes & (b.reads | b.writes | b.updates) | a.updates & b.reads != 0
        };
        !disturbs(self, other) && !disturbs(other, self)
    }
}
