//! Runs scenarios on devices and compares the answers with the model.
//!
//! [`run_suite`] gives any backend the whole built-in suite. Beneath it, a [`Runner`] turns a plan
//! into a history, [`watched`] guards that against hangs, and [`Run::judge`] explains the result.

pub mod campaign;
mod case;
pub mod generate;
mod outcome;
pub mod reproducer;
mod run;
pub mod shrink;
mod subject;
mod suite;
pub mod worker;

pub use case::Case;
pub use outcome::{Found, Outcome};
pub use run::{Patience, Run, Runner, watched};
pub use subject::{Attempt, InProcess, Simulator, Subject, Unavailable, examine};
pub use suite::{SuiteResults, run_suite, suite};
