//! The one definition of how GPU queues and events behave.
//!
//! This crate knows no clock, thread or driver. [`machine`] is the state machine, a [`Contract`]
//! says which [`Rule`]s an API promises, and [`Backend`] is the thin trait that every device
//! implements. A [`history`] is what a run observed.

pub mod backend;
mod command;
mod contract;
pub mod history;
mod ids;
pub mod judge;
pub mod limits;
pub mod machine;
mod memory;
mod text;

pub use backend::Backend;
pub use command::{
    Hold, Kind, Order, QueueKind, QueueOptions, Route, Stamps, Status, Target, Watched,
};
pub use contract::{Api, Contract, Feature, Features, Flushing};
pub use ids::{BufferId, CommandId, GateId, GraphId, Nanos, QueueId, ThreadId};
pub use inflight_report::{Rule, Rules, Verdict};
pub use memory::{Access, Place, Span, mix};
pub use text::{Malformed, Position, numbered_lines};
