//! The launcher behind `inflight run`.
//!
//! It starts a program with Inflight's libraries in it, once for each schedule. The libraries send
//! what they find through a pipe, and the launcher names the source lines and gives the verdict.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod input;
mod libraries;
mod options;
mod pipes;
mod plan;
mod processes;
mod program;
mod reporter;
mod search;
mod source;
mod supervisor;

pub use inflight_intercept::{Schedule, channel::DEFAULT_PATIENCE};
pub use libraries::Library;
pub use options::Options;
pub use search::run;
