//! What the program did in one run, kept small since most runs are never reported.

use inflight_model::{Access, BufferId, CommandId, GateId, QueueId, Status, machine::GateState};
use inflight_races::Actor;
use rustc_hash::FxBuildHasher;
use std::{hash::BuildHasher, panic::Location};

/// A place in the program's source.
pub(crate) type Site = &'static Location<'static>;

/// A position in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Row(pub u32);

/// Identifies a thread, a command or a host access under any schedule: a hash of who made it, and
/// of how many that thread had made before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Identity(u64);

impl Identity {
    #[inline]
    pub fn child(self, ordinal: u32) -> Self {
        Self(FxBuildHasher.hash_one((self.0, ordinal)))
    }
}

/// What the detector keeps with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub row: Row,
    pub identity: Identity,
}

/// A call that blocks until a command has finished.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub row: Row,
    pub command: CommandId,
    /// Whether the device stalls it behind an unrelated command whose gate is shut.
    pub is_stalled: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Call {
    Submit(CommandId),
    Access(BufferId, Access),
    Wait(CommandId),
    Await(CommandId),
    Finish(QueueId),
    Status(CommandId, Status),
    IsEmpty(QueueId, bool),
    NoErrors(QueueId),
    Settle(GateId, GateState),
    Free(BufferId),
    Starve,
    RefusedSubmission,
    RefusedAllocation,
    Loss,
    RefusedAsLost,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    /// A thread, or the command of a host task.
    pub by: Actor,
    /// A destructor has none.
    pub site: Option<Site>,
    pub call: Call,
    /// Its own row or, for an access of a host task, the row that submitted the task.
    pub issued: Row,
}

#[derive(Default)]
pub(crate) struct Log(Vec<Entry>);

impl Log {
    #[inline]
    pub fn next_row(&self) -> Row {
        Row(self.0.len() as u32)
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.0.push(entry);
    }
}

impl std::ops::Index<Row> for Log {
    type Output = Entry;

    fn index(&self, row: Row) -> &Entry {
        &self.0[row.0 as usize]
    }
}
