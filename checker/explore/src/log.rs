//! What the program did in one run, kept small since most runs are never reported.

use inflight_model::{
    Access, BufferId, CommandId, GateId, QueueId, Status, ThreadId, machine::GateState,
};
use std::panic::Location;

/// A place in the program's source.
pub(super) type Site = &'static Location<'static>;

/// A position in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row(pub u32);

#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Act {
    Submit(CommandId),
    Touch(BufferId, Access),
    Wait(CommandId),
    Await(CommandId),
    Finish(QueueId),
    Status(CommandId, Status),
    IsEmpty(QueueId, bool),
    NoErrors(QueueId),
    Settle(GateId, GateState),
    Free(BufferId),
    RefusedSubmission,
    RefusedAllocation,
    Loss,
    RefusedAsLost,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub thread: ThreadId,
    /// A destructor has none.
    pub site: Option<Site>,
    pub act: Act,
}

#[derive(Default)]
pub(super) struct Log(Vec<Entry>);

impl Log {
    #[inline]
    pub fn next_row(&self) -> Row {
        Row(self.0.len() as u32)
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> Row {
        let row = self.next_row();
        self.0.push(entry);
        row
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter()
    }
}

impl std::ops::Index<Row> for Log {
    type Output = Entry;

    fn index(&self, row: Row) -> &Entry {
        &self.0[row.0 as usize]
    }
}
