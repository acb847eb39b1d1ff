//! How a search ends.

use super::{Limit, Token, TokenError};
use inflight_report::Report;
use std::{fmt, time::Duration};

/// The verdict of a search. Only [`Passed`](Self::Passed) proves anything.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a failure goes unnoticed unless the outcome is looked at; try `assert_passed`"]
pub enum Outcome {
    /// Every run within the bounds of the [`Coverage`] was made, and none failed.
    Passed(Coverage),
    /// The random runs that were asked for were made, and none failed. Others might.
    Sampled(Coverage),
    /// A run failed.
    Failed(Box<Failure>),
    /// No run failed, but the search could not be finished.
    Inconclusive(Coverage, Unfinished),
}

/// What a search went through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// How many times the program ran.
    pub runs: u64,
    /// If some poll was cut short, the number of "not yet" answers to which polls were explored.
    pub polls: Option<u32>,
    /// Whether polling loops were varied one at a time, and their combinations only sampled. See
    /// [`Explorer::combine_polling_loops`](super::Explorer::combine_polling_loops).
    pub loops_apart: bool,
    /// The most faults that were allowed to strike one run.
    pub faults: u32,
}

/// A run that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What went wrong, and where.
    pub report: Report,
    /// What replays it.
    pub token: Token,
    /// Which run it was, counted from 1.
    pub run: u64,
}

/// Why a search is inconclusive.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfinished {
    /// See [`Explorer::runs`](super::Explorer::runs).
    #[error(
        "the budget of runs is spent; raise `runs`, shrink the program, add an `assume_` setting that holds for it, or use `sample`"
    )]
    Runs,
    /// See [`Explorer::time`](super::Explorer::time).
    #[error(
        "the budget of time is spent; raise `time`, shrink the program, add an `assume_` setting that holds for it, or use `sample`"
    )]
    Time,
    /// See [`Explorer::steps`](super::Explorer::steps).
    #[error(
        "one run took over {0} steps; raise `steps`, or put `explore::thread::yield_now()` in a loop that spins"
    )]
    Steps(u64),
    /// A run grew past what can be checked.
    #[error("{0}, which is the limit; shrink the program, or end the loop that runs away")]
    Limit(Limit),
    /// The program stopped calling the device and never returned.
    #[error(
        "the program made no call for {0:?}; if it blocks on a lock or channel of `std`, use those of `explore::sync`"
    )]
    Silent(Duration),
    /// The program did not repeat itself.
    #[error(
        "the program acted differently on the same answers; it may read a clock, a random number or the order of a `HashMap`, or keep state between runs"
    )]
    Nondeterministic,
    /// The device was used where the search cannot follow.
    #[error(
        "the device was used from a thread of `std`, a kernel or another run; spawn with `explore::thread`"
    )]
    Escaped,
    /// A replay did not fail.
    #[error("the replayed run did not fail; run the whole search to learn whether any does")]
    NotReproduced,
    /// A replay could not start.
    #[error(transparent)]
    Token(#[from] TokenError),
}

impl Outcome {
    /// Prints the verdict of a pass.
    ///
    /// # Panics
    ///
    /// With the report or the reason, on any other outcome.
    #[track_caller]
    pub fn assert_passed(&self) -> Coverage {
        assert!(!matches!(self, Self::Sampled(_)), "{self}");
        self.assert_no_failure()
    }

    /// As [`assert_passed`](Self::assert_passed), but it accepts a sample too.
    #[track_caller]
    pub fn assert_no_failure(&self) -> Coverage {
        let (Self::Passed(coverage) | Self::Sampled(coverage)) = self else {
            panic!("{self}");
        };
        println!("{self}");
        *coverage
    }

    /// The failure, if there was one.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        write!(f, "{} run{}", self.runs, plural(self.runs))?;
        if let Some(polls) = self.polls {
            let s = plural(polls.into());
            write!(f, ", polls explored to {polls} \"not yet\" answer{s}")?;
        }
        if self.loops_apart {
            f.write_str(
                ", each polling loop varied on its own and their combinations only sampled",
            )?;
        }
        if self.faults > 0 {
            let s = plural(self.faults.into());
            write!(f, ", up to {} fault{s} in each", self.faults)?;
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed(coverage) if coverage.loops_apart => {
                write!(f, "passed: no failure in {coverage}")
            }
            Self::Passed(coverage) => write!(f, "passed: every schedule is covered by {coverage}"),
            Self::Sampled(coverage) => write!(f, "sampled, not proved: no failure in {coverage}"),
            Self::Failed(failure) => write!(f, "failed in run {}\n{}", failure.run, failure.report),
            Self::Inconclusive(coverage, why) => write!(f, "inconclusive after {coverage}: {why}"),
        }
    }
}
