//! The state machine: a pure transition function over a small state.
//!
//! A [`Graph`] holds what never changes once a command exists: its queue, its gate and what it
//! depends on. A [`State`] holds how far each command and gate has come. A [`Machine`] joins a
//! graph to a contract, and says which transitions a state allows and what a query shows.

mod cells;
mod engine;
mod graph;
mod legacy;
mod state;
mod transition;

pub use engine::Engine;
pub use graph::{Graph, Node, QueueTail};
pub use legacy::LegacyOrder;
pub use state::{GateState, Phase, State};
pub use transition::{Blocker, Machine, Step};
