//! What the user asks for.

use crate::libraries::Library;
use inflight_intercept::Schedule;
use inflight_results::Reporting;
use std::{
    ffi::OsString,
    num::{NonZeroU64, NonZeroUsize},
};

/// The options of `inflight run`.
pub struct Options<'a> {
    /// The program and its arguments. It is not empty.
    pub program: &'a [OsString],
    /// How many schedules to try.
    pub runs: Option<NonZeroUsize>,
    /// The only schedule to run.
    pub replay: Option<Schedule>,
    /// The seconds for which a call may see no progress.
    pub patience: NonZeroU64,
    /// What to do with findings.
    pub reporting: &'a Reporting,
    /// The libraries to offer the program.
    pub libraries: &'a [Library],
}
