//! Runs scenarios on devices and compares the answers with the model.
//!
//! [`run_suite`] gives any backend the whole built-in suite. Beneath it, a [`Runner`] turns a plan
//! into a history, a [`Watchdog`] guards that against hangs, and [`Run::judge`] explains it.

mod attempt;
pub mod campaign;
mod case;
mod generate;
mod memory;
mod outcome;
pub mod reproducer;
mod run;
mod shrink;
mod subject;
mod suite;
pub mod worker;

pub use attempt::Attempt;
pub use case::Case;
pub use generate::{Ingredient, Ingredients, Scenarios};
pub use memory::memory_is_capped;
pub use outcome::{Found, Outcome};
pub use run::{Patience, Run, Runner, Watchdog};
pub use shrink::Shrinker;
pub use subject::{InProcess, Simulator, Subject, Unavailable, examine};
pub use suite::{SuiteResults, run_scenario, run_suite, suite};
