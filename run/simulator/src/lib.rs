//! The simulated device behind a C interface: all that the CUDA and Level Zero drivers share.
//!
//! A driver wraps each entry point in [`enter`], and translates it into requests on the [`Call`].
//! The model's engine decides what may run, a [`Schedule`] decides when, and happens-before over
//! the bytes that each command touches finds races. Findings leave through the [`channel`].
//!
//! All calls of all threads count as one host timeline, in the order in which they arrive.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

mod call;
mod device;
mod findings;
mod host_function;
mod io;
mod memory;
mod run;
mod schedule;
mod ticket;
mod trap;
mod work;

pub use call::{Call, enter};
pub use device::{Answer, Awaited};
use inflight_intercept::threads;
pub use inflight_intercept::{Frame, Heap, Schedule, Site, Stack, TokenError, channel, process};
pub use io::PRELOAD_SOURCE;
pub use memory::{Address, Allocation, BadAddress, Freeing, Placement, TOTAL_BYTES, Touch};
pub use run::{Region, Run};
pub use ticket::{Signal, Ticket};
pub use work::{Condition, Progress, Submission, Work};
