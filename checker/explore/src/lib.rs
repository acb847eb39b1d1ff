//! Runs a program under every schedule that it could tell from another, with no GPU.
//!
//! Start with [`explore`](fn@explore), or with an [`Explorer`] to change the settings. A pass
//! covers the inputs that the program used, and polls as far as the verdict says.
//! Threads and host tasks must synchronise through [`thread`] and [`sync`].

mod answers;
mod atomics;
mod backend;
mod calls;
mod channels;
mod commands;
mod effects;
mod executor;
mod explain;
mod explorer;
mod faults;
mod footprint;
mod holds;
mod limits;
mod log;
mod loops;
mod memory;
mod outcome;
mod owners;
mod panics;
mod progress;
mod reversals;
mod run;
mod search;
mod session;
mod stamps;
pub mod sync;
mod tasks;
mod threads;
mod timeline;
mod token;

pub use executor::block_on;
pub use explorer::Explorer;
pub use limits::Limit;
pub use memory::{mark_free, mark_in_use};
pub use outcome::{Coverage, Failure, Outcome, Unfinished};
pub use token::{Token, TokenError};

use inflight_runtime::{Device, TaskResult};

/// Shuttle's stand-ins for `std::thread`, whose turns are explored.
pub mod thread {
    pub use shuttle_std::thread::{
        Builder, JoinHandle, Scope, ScopedJoinHandle, Thread, ThreadId, current, scope, spawn,
        yield_now,
    };

    /// Takes no time, but lets other threads go on as [`yield_now`] does.
    pub fn sleep(_duration: std::time::Duration) {
        yield_now();
    }
}

/// Checks `program` for races, deadlocks, endless polls, panics and errors under every schedule.
///
/// The closure is called once for each run, and must act the same whenever the device answers the
/// same. With no queries, threads, host tasks or unordered atomics, one run decides it.
///
/// # Panics
///
/// With the report if a run fails, and with the reason if the search is inconclusive.
#[track_caller]
pub fn explore(program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static) -> Coverage {
    Explorer::new().check(program).assert_passed()
}
