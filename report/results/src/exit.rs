//! The exit status of every command.

use std::process::ExitCode;

/// How a command ended. Where several apply, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// Status 0: there is no new violation.
    Passed,
    /// Status 3: the check stopped before it could tell.
    Inconclusive,
    /// Status 2: something could not be checked.
    CouldNotRun,
    /// Status 1: there is a violation that is not listed as known.
    Violation,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Passed => 0,
            Exit::Violation => 1,
            Exit::CouldNotRun => 2,
            Exit::Inconclusive => 3,
        })
    }
}
