//! The typed API: a thin layer over a backend that meets the full contract.
//!
//! It has no threads, polls or locks, and tracks its caller all the way down, so a checking
//! backend sees exactly the calls and the source lines of the program.

mod buffer;
mod command;
mod device;
mod event;
mod kernel;
mod owned;
mod queue;
mod queue_state;

pub use buffer::{Buffer, HostBuffer, Memory, OnDevice, OnHost};
pub use command::{Command, Receipt, TaskResult};
pub use device::{Device, Gate};
pub use event::{Completion, Event, Profile};
pub use kernel::{Arg, Kernel, RustKernel, Sources, grid};
pub use queue::Queue;
