//! The most that one run may hold, so that a program which runs away gets a verdict.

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

pub(crate) const CALLS: u64 = 5_000_000;
pub(crate) const DEPENDENCIES: usize = 100_000_000;
/// The search keeps every turn that each has taken.
pub(crate) const TASKS: u32 = 50_000;
/// Each has a stack, and makes every turn longer.
pub(crate) const THREADS: usize = 1_024;
pub(crate) const BYTES: u64 = 4 << 30;
