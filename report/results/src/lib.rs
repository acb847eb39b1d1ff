//! What each `inflight` command does with its findings: it groups them, compares them with the
//! known ones, prints and saves them, and exits with their verdict.

mod exit;
mod files;
mod groups;
mod junit;
mod known;
pub mod output;
mod results;

pub use exit::Exit;
pub use files::{load, write_whole};
pub use groups::Details;
pub use results::{Reporting, Results, Totals};
