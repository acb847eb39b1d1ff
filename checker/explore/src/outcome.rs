//! How a search ends.

use crate::{
    limits::Limit,
    token::{Token, TokenError},
};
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
    /// If the search was not exhaustive, the number of deviations from the extreme schedules up to
    /// which it made every run.
    pub bound: Option<u32>,
    /// Whether the program had threads or host tasks. Their turns change only at calls of the
    /// device and of the types in [`sync`](crate::sync) and [`thread`](crate::thread).
    pub threads: bool,
    /// How many pairs of source lines conflict, but were found to be ordered by something that
    /// `explore` does not see.
    pub suspects: usize,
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
        "the program made no call for {0:?}; if it blocks or spins on a lock, channel or atomic of `std`, use those of `explore::sync`, and otherwise raise `time`"
    )]
    Silent(Duration),
    /// The program did not repeat itself.
    #[error(
        "the program acted differently on the same query results; it may read a clock, a random number or the order of a `HashMap`, or keep state between runs"
    )]
    Nondeterministic,
    /// The device was used where the search cannot follow.
    #[error(
        "the device or a channel is used by a thread of `std`, a kernel or another run; spawn with `explore::thread`"
    )]
    Escaped,
    /// The checking device was given a handle that it had not made.
    #[error(
        "the program used a kernel, buffer, queue or event of an earlier run or of another device; create it in the closure, and keep none in a static"
    )]
    ForeignHandle,
    /// There was nothing to check.
    #[error(
        "the checking device got no command, so nothing was checked; use the device that the closure is given"
    )]
    Unused,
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
        write!(f, "{} run{}", self.runs, plural(self.runs))?;
        if let Some(polls) = self.polls {
            let s = plural(polls);
            write!(f, ", polls explored to {polls} \"not yet\" answer{s}")?;
        }
        if self.faults > 0 {
            let s = plural(self.faults);
            write!(f, ", up to {} fault{s} in each", self.faults)?;
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (coverage, claim) = match self {
            Self::Failed(it) => return write!(f, "failed in run {}\n{}", it.run, it.report),
            Self::Inconclusive(it, why) => return write!(f, "inconclusive after {it}: {why}"),
            Self::Sampled(it) => (it, "sampled, not proved: no failure in".into()),
            Self::Passed(it @ Coverage { bound: None, .. }) => {
                (it, "passed: every schedule is covered by".into())
            }
            Self::Passed(
                it @ Coverage {
                    bound: Some(bound), ..
                },
            ) => (
                it,
                format!(
                    "passed to bound {bound}: the schedules within {bound} deviation{} of the earliest or the latest are covered by",
                    plural(*bound)
                ),
            ),
        };
        write!(f, "{claim} {coverage}")?;
        if coverage.threads {
            f.write_str(
                "; threads took turns at the device and `explore::sync`, not at `std` types",
            )?;
        }
        if let count @ 1.. = coverage.suspects {
            let s = plural(count as u64);
            write!(f, "; holding work back ruled out {count} suspected race{s}")?;
        }
        Ok(())
    }
}

fn plural(count: impl Into<u64>) -> &'static str {
    if count.into() == 1 { "" } else { "s" }
}
