//! The one race detector.
//!
//! Scenario validation, `check`, `explore` and `inflight run` describe a run as [`Event`]s. The
//! [`Detector`] follows happens-before through them with vector clocks, and keeps shadow memory of
//! who last accessed which bytes. So it finds the races of that run however lucky its timing was.
//! It holds no data and runs nothing, and a [`Trace`] that was saved gives the same [`Conflict`]s.

mod actors;
mod buffer;
mod clock;
mod conflict;
mod detector;
mod event;
mod interval_tree;
mod mask;
mod shadow;
#[cfg(test)]
mod tests;
mod trace;
mod trie;

pub use clock::{Component, VectorClock};
pub use conflict::{Accessor, Cause, Conflict, Names, Operation};
pub use detector::Detector;
pub use event::{AccessKind, Actor, Event, InvalidEvent, Precision, SignalId, Via, Writes};
pub use mask::{Mask, MaskBuilder};
pub use trace::{Trace, TraceError, TraceWriter};
