//! Scenarios: short programs over queues and events, stored as `.flight` files.
//!
//! A [`Scenario`] parses from text and displays as text. A [`Plan`] is a scenario that is known
//! to be fit for a driver: free of races and deadlocks, and within one contract.

mod contents;
mod cursor;
mod needs;
mod ordering;
mod parse;
mod plan;
mod print;
mod schedule;
mod syntax;
mod validate;

pub use contents::digest;
pub use plan::{Plan, Unfit};
pub use syntax::{
    Action, BufferDecl, Command, Expect, Name, Op, QueueDecl, Scenario, Step, blocks,
};

/// The version of the format, which a file may state in a first line `flight 1`.
pub const VERSION: u32 = 1;
