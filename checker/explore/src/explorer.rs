//! The settings of a search, and the three ways to start one.

use crate::{
    execution::Program,
    outcome::{Coverage, Outcome},
    session::{self, Goal},
    settings::Settings,
    token::{Branching, Token},
};
use inflight_model::Verdict;
use inflight_runtime::{Device, TaskResult};
use std::{sync::Arc, time::Duration};

/// A search with settings. [`explore`](fn@crate::explore) uses the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Explorer(Settings);

impl Default for Explorer {
    fn default() -> Self {
        Self::new()
    }
}

impl Explorer {
    /// The default settings.
    pub fn new() -> Self {
        Self(Settings {
            branching: Branching {
                polls: 2,
                faults: 0,
                losses: true,
                stalls: true,
                atomic_orders: true,
                unlock_turns: false,
                owner_turns: false,
                extended: true,
                shares_buffers: true,
            },
            task_orders: true,
            bound: Some(u32::MAX),
            progress_shows: false,
            runs: 100_000,
            time: Duration::from_secs(60),
            steps: 1_000_000,
            endless_after: 10_000,
        })
    }

    /// How many times an event or a queue that could finish may say "not yet", with every result tried
    /// each time. The default is 2. After that it finishes, or else not until the loop gives up.
    pub fn polls(mut self, count: u32) -> Self {
        self.0.branching.polls = count;
        self
    }

    /// Stops at this many deviations from the extreme schedules, and at least 1, unless the program
    /// is small enough to be searched whole at once. By default the bound rises with the budget.
    pub fn bound(mut self, deviations: u32) -> Self {
        self.0.bound = Some(deviations.max(1));
        self
    }

    /// Passes only after an exhaustive search, and is inconclusive if the budget is too small.
    pub fn exhaustive(mut self) -> Self {
        self.0.bound = None;
        self
    }

    /// The earlier name of [`exhaustive`](Self::exhaustive).
    pub fn combine_polling_loops(self) -> Self {
        self.exhaustive()
    }

    /// Applies OpenCL's rule for sharing a buffer: while one queue or the host changes any bytes of
    /// a device buffer, no other may use it, even on different bytes.
    pub fn opencl_sharing(mut self) -> Self {
        self.0.branching.shares_buffers = false;
        self
    }

    /// How many faults may strike one run; by default none. A fault refuses an allocation or a
    /// submission, fails a kernel, copy or fill, or loses the device. The program may then return
    /// an error.
    pub fn faults(mut self, count: u32) -> Self {
        self.0.branching.faults = count;
        self
    }

    /// The budget of runs, which is also the size of a [sample](Self::sample). The default is
    /// 100,000, and one run is always made.
    pub fn runs(mut self, count: u64) -> Self {
        self.0.runs = count;
        self
    }

    /// The time after which no run is started. The default is a minute. A run that makes no call is
    /// given up after at most this long, and after a twentieth of it if its thread is blocked.
    pub fn time(mut self, limit: Duration) -> Self {
        self.0.time = limit;
        self
    }

    /// The budget of one run's queries, host accesses and synchronisations. The default is a million.
    pub fn steps(mut self, count: u64) -> Self {
        self.0.steps = count;
        self
    }

    /// After this many polls whose result cannot change, with no new work between them, a loop is
    /// reported as endless. A starved loop gets as many. The default is 10,000.
    pub fn endless_after(mut self, polls: u32) -> Self {
        self.0.endless_after = polls;
        self
    }

    /// Assumes that a command behind a shut gate stalls nothing but its dependants.
    pub fn assume_independent_progress(mut self) -> Self {
        self.0.branching.stalls = false;
        self
    }

    /// Assumes that no [fault](Self::faults) loses the device, so work on a new queue can succeed.
    pub fn assume_device_survives(mut self) -> Self {
        self.0.branching.losses = false;
        self
    }

    /// Assumes that the order of unordered atomic kernels does not matter, as for integer sums.
    pub fn assume_atomics_commute(mut self) -> Self {
        self.0.branching.atomic_orders = false;
        self
    }

    /// Assumes that host tasks share only buffers and the types of [`sync`](crate::sync).
    pub fn assume_tasks_commute(mut self) -> Self {
        self.0.task_orders = false;
        self
    }

    /// Runs `program` once for each result that its queries could give, and for each order of its
    /// threads. If those are too many, it makes the runs within a [bound](Coverage::bound).
    pub fn check(self, program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static) -> Outcome {
        self.search(Goal::Check, Arc::new(program))
    }

    /// Runs `program` under random schedules that depend only on `seed`. Each run is still checked
    /// for every race that its query results allow.
    pub fn sample(
        self,
        seed: u64,
        program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static,
    ) -> Outcome {
        self.search(Goal::Sample(seed), Arc::new(program))
    }

    /// Makes the one run that a failure's token stands for. Panics are printed as they happen, with
    /// a backtrace if one is asked for.
    pub fn replay(
        mut self,
        token: &str,
        program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static,
    ) -> Outcome {
        let token = match token.parse::<Token>() {
            Ok(token) => token,
            Err(error) => return Outcome::Inconclusive(Coverage::default(), error.into()),
        };
        self.0.branching = token.branching;
        session::search(self.0, Goal::Replay(token.deviations), Arc::new(program))
    }

    fn search(self, goal: Goal, program: Program) -> Outcome {
        let outcome = session::search(self.0, goal.clone(), program.clone());
        let verdict = outcome.failure().map(|failure| failure.report.verdict);
        if verdict != Some(Verdict::NonPortable) {
            return outcome;
        }
        // What is only non-portable must not hide a violation in a later run.
        match session::search(self.assume_independent_progress().0, goal, program) {
            violation @ Outcome::Failed(_) => violation,
            _ => outcome,
        }
    }
}
