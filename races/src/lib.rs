//! Happens-before over byte ranges.
//!
//! A [`Causality`] hands out a [`Moment`] for each command and each stretch of a host thread.
//! A [`Shadow`] remembers who touched which bytes of a buffer at which moment, and so finds every
//! race of one run, however lucky its timing was.

mod clock;
mod ledger;
mod moment;
mod shadow;

pub use moment::{Causality, Lane, Moment};
pub use shadow::{Conflict, Shadow};
