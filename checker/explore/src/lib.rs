//! Checks a Rust GPU program for races, deadlocks and failures that depend on timing, with no GPU.
//!
//! Start with [`explore`](fn@explore), or with an [`Explorer`] to change the settings. A pass
//! covers the inputs that the program used, and the schedules that its verdict states.
//! Threads and host tasks take turns at the device's calls and at the types of [`thread`] and
//! [`sync`], which act as those of `std` outside a search.

// In groups, each of which uses only those before it: plain data, the parts of a run, the run, what
// a program can do in one, and the search over many.
mod limits;
mod log;
mod outcome;
mod settings;
mod token;

mod device;
mod errors;
mod findings;
mod holding;
mod memory;
mod polls;
mod search;
mod threads;
mod watchdog;

mod run;

mod backend;
mod commands;
mod executor;
mod explain;
mod panics;
mod queries;
pub mod sync;
mod tasks;
pub mod thread;
mod turns;

mod execution;
mod explorer;
mod session;
mod suspects;

pub use backend::{mark_free, mark_in_use};
pub use executor::block_on;
pub use explorer::Explorer;
pub use limits::Limit;
pub use outcome::{Coverage, Failure, Outcome, Unfinished};
pub use token::{Token, TokenError};

use inflight_runtime::{Device, TaskResult};

/// Checks `program` for races, deadlocks, endless polls, panics and errors.
///
/// The closure is called once for each run, and must act the same whenever its queries give the
/// same results. With no queries, threads, host tasks or unordered atomics, one run decides it.
///
/// # Panics
///
/// With the report if a run fails, and with the reason if the search is inconclusive.
#[track_caller]
pub fn explore(program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static) -> Coverage {
    Explorer::new().check(program).assert_passed()
}
