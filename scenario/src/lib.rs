//! Scenarios: short programs over queues and events, stored as `.flight` files.
//!
//! A [`Scenario`] parses from text and displays as text. A [`Plan`] is a scenario that is known
//! to be fit for a driver: free of races and deadlocks, and within one contract.

mod conflict;
mod contents;
mod cursor;
mod declarations;
mod facts;
mod lower;
mod ordering;
mod parse;
mod plan;
mod print;
mod schedule;
mod syntax;
mod trace;
mod unfit;
mod validate;

pub use conflict::Lines;
pub use contents::digest;
pub use lower::{Implied, lowered_steps};
pub use plan::Plan;
pub use syntax::{
    Action, BufferDecl, Command, Expect, Form, GraphDecl, Name, Op, QueueDecl, Scenario, Step,
    Then, blocks,
};
pub use trace::Tracer;
pub use unfit::Unfit;

/// The version of the format, which a file may state in a first line `flight 1`.
pub const VERSION: u32 = 1;
