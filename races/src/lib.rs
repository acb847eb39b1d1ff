//! Happens-before over byte ranges.
//!
//! A [`ClockAllocator`] hands out a [`VectorClock`] for each command and each stretch of a host thread.
//! A [`Shadow`] remembers who touched which bytes of a buffer at which moment, and so finds every
//! race of one run, however lucky its timing was.

mod clock;
mod interval_tree;
mod shadow;
mod trie;

pub use clock::{ClockAllocator, Component, VectorClock};
pub use shadow::{Conflict, Shadow};
