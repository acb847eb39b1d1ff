//! The launcher behind `inflight run`.
//!
//! It starts a program with Inflight's libraries in it, once for each schedule. The libraries send
//! what they find through a pipe, and the launcher names the source lines and gives the verdict.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod activity;
mod advice;
mod device;
mod dpcpp;
mod findings;
mod input;
mod kernels;
mod libraries;
mod observed;
mod options;
mod pipes;
mod plan;
mod processes;
mod program;
mod reporter;
mod sanitizer;
mod search;
mod source;
mod supervisor;

pub use device::Device;
pub use inflight_intercept::{Token, channel::DEFAULT_PATIENCE};
pub use options::{Library, Options};
pub use search::run;
