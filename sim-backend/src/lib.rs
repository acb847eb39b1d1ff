//! A deterministic simulated device that steps Inflight's model.
//!
//! [`Sim`] is a backend with real buffer contents and a virtual clock. It takes any contract and
//! can be as unhelpful as that contract allows.

mod backend;
mod choice;
mod device;
mod effect;
mod handles;
mod options;

pub use backend::Sim;
pub use choice::{Chooser, Seeded};
pub use effect::{Effect, SimBuffer};
pub use handles::{SimEvent, SimGate, SimQueue};
pub use options::{Clock, Fault, Host, Pace, SimOptions};
