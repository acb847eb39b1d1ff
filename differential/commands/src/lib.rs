//! The work of `inflight devices`, `inflight diff` and `inflight fuzz`: they choose devices, run
//! scenarios on each layer of each, and print and save what they find.

mod bug_report;
mod counts;
pub mod devices;
pub mod diff;
pub mod fuzz;
mod saved;
pub mod worker;
