//! Takes a plan's steps on a backend and records what it answers.

mod findings;
mod patience;
mod runner;
mod session;
mod stage;
mod watchdog;

pub use findings::Run;
pub use patience::Patience;
pub use runner::Runner;
pub use watchdog::Watchdog;
