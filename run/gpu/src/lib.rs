//! The library that `inflight run --device cuda:0` has NVIDIA's driver load into a program.
//!
//! The Sanitizer API calls it around each driver call. `program` reads those calls, `device` finds
//! the bytes that each kernel accesses, and `observer` turns both into the steps of a [`trace`].
//! The [`Analysis`] takes those steps, applies CUDA's ordering rules and feeds the race detector.
//! It calls no driver, so a trace that was saved on a GPU is a test on a machine without one.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(unsafe_code)]

mod analysis;
mod device;
mod footprint;
mod observer;
mod program;
mod reuse;
mod tally;
pub mod trace;

pub use analysis::{Analysis, Reported};
pub use footprint::{Footprint, Run, Use};
pub use program::{Cubin, KernelCode};
pub use tally::Gap;

#[global_allocator]
static HEAP: inflight_intercept::Heap = inflight_intercept::Heap;
