//! What an [`Explorer`](crate::Explorer) has been told.

use crate::token::Branching;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub branching: Branching,
    /// Whether host tasks may share state that `explore` cannot see.
    pub task_orders: bool,
    /// Whether two threads that make the same commands finish are tried in both orders.
    pub progress_shows: bool,
    /// The highest bound to try. With none, only an exhaustive search can pass.
    pub bound: Option<u32>,
    pub runs: u64,
    pub time: Duration,
    pub steps: u64,
    pub endless_after: u32,
}
