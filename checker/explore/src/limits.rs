//! The most that one run may hold, so that a program which runs away gets a verdict.

use super::{Unfinished, run::Run};

/// What one run has too much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// Calls of the device, of any kind.
    #[error("one run made over {CALLS} calls of the device")]
    Calls,
    /// Dependencies of all commands together.
    #[error("the commands of one run have over {DEPENDENCIES} dependencies")]
    Dependencies,
    /// Host tasks.
    #[error("one run submitted over {TASKS} host tasks")]
    Tasks,
    /// Threads, with those of host tasks.
    #[error(
        "one run started over {THREADS} threads, counting those of host tasks that follow no earlier one"
    )]
    Threads,
    /// Bytes in the buffers that are alive at once.
    #[error("the buffers of one run need over {} GiB, or more than this machine gives", BYTES >> 30)]
    Bytes,
}

pub(super) const CALLS: u64 = 5_000_000;
pub(super) const DEPENDENCIES: usize = 100_000_000;
/// The search keeps every turn that each has taken.
pub(super) const TASKS: u32 = 50_000;
/// Each has a stack, and makes every turn and every clock longer.
pub(super) const THREADS: usize = 1_024;
pub(super) const BYTES: u64 = 4 << 30;

impl Run {
    /// Ends the run. What the program does about that is no finding.
    #[cold]
    pub fn exceed(&mut self, limit: Limit) {
        if !self.has_exceeded() {
            self.unfinished = Some(Unfinished::Limit(limit));
        }
        self.threads.halt();
    }

    pub fn has_exceeded(&self) -> bool {
        matches!(self.unfinished, Some(Unfinished::Limit(_)))
    }
}
