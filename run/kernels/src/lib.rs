//! Runs PTX on the CPU, and records the bytes that each launch reads and writes.
//!
//! Read a [`Module`], give its [`Variable`]s memory, take a [`Kernel`], start a [`Launch`], and
//! call [`Launch::run`] until it ends. The crate knows nothing of queues or time.

mod bitmap;
mod error;
mod footprint;
mod formula;
mod launch;
pub mod limits;
mod lower;
mod memory;
mod module;
mod number;
mod program;
mod read;
mod run;

pub use error::{Fault, FaultKind, KernelError, LaunchError, ParseError, ParseErrorKind, Space};
pub use footprint::{Access, AccessKind};
pub use launch::{Clock, Geometry, Launch, Progress, Status};
pub use memory::{Allocation, Memory};
pub use module::{Kernel, Module, Parameter};
pub use read::Variable;
