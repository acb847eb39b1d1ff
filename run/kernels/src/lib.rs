//! Runs PTX and SPIR-V kernels on the CPU, and records the bytes that each launch reads and writes.
//!
//! Read a [`ptx::Module`] or a [`spirv::Module`],
//! give its [`Variable`]s memory, take a [`Kernel`], start a [`Launch`], and
//! call [`Launch::run`] until it ends. The crate knows nothing of queues or time.

mod access;
mod bitmap;
mod error;
mod footprint;
mod geometry;
mod heap;
mod interpreter;
mod ir;
mod kernel;
mod launch;
pub mod limits;
mod memory;
mod number;
pub mod ptx;
pub mod spirv;
mod variable;

pub use access::{Access, AccessKind, Scope, SourceLine};
pub use error::{
    Fault, FaultKind, KernelError, LaunchError, Location, ParseError, ParseErrorKind, Space,
};
pub use geometry::{Clock, Geometry};
pub use heap::Heap;
pub use ir::{Parameter, ParameterKind};
pub use kernel::Kernel;
pub use launch::{Launch, Progress, Status};
pub use memory::{Allocation, Memory};
pub use variable::Variable;
