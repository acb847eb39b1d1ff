//! CUDA's ordering rules, for the simulated driver and for the observer of a real one.
//!
//! [`Streams`] says which commands a new one follows, and what a wait covers. [`Blocking`] says
//! when a copy, a memset or a free makes the host wait. Nothing here runs a command.
//!
//! An event needs no state of its own. Recording it submits a marker, and the event then stands for
//! that marker until it is recorded again. A stream waits for it by submitting a marker that also
//! follows the current one. An event that was never recorded is complete and orders nothing.

mod blocking;
mod streams;

pub use blocking::{Blocking, Form, Memory, free_waits};
pub use streams::{Commands, Stream, StreamHandle, StreamKind, Streams};
