//! The settings of a search, and the three ways to start one.

use super::{
    Coverage, Outcome, Token, Unfinished,
    loops::Loops,
    search::Strategy,
    session::{self, Program},
    token::Branching,
};
use inflight_model::Verdict;
use inflight_runtime::{Device, TaskResult};
use std::{sync::Arc, time::Duration};

/// The random runs after a search are capped, since a budget may stand for "no limit".
const MOST_MIXED_RUNS: u64 = 10_000;

/// A search with settings. [`explore`](fn@super::explore) uses the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Explorer {
    pub(super) branching: Branching,
    pub(super) task_orders: bool,
    pub(super) loops: Loops,
    /// Whether two threads that make the same commands finish are tried in both orders.
    pub(super) progress_shows: bool,
    pub(super) runs: u64,
    pub(super) time: Duration,
    pub(super) steps: u64,
    pub(super) endless_after: u32,
}

impl Default for Explorer {
    fn default() -> Self {
        Self::new()
    }
}

impl Explorer {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            branching: Branching {
                polls: 2,
                faults: 0,
                losses: true,
                stalls: true,
                atomic_orders: true,
                unlock_turns: false,
                owner_turns: false,
            },
            task_orders: true,
            loops: Loops::TogetherIfFew,
            progress_shows: false,
            runs: 100_000,
            time: Duration::from_secs(60),
            steps: 1_000_000,
            endless_after: 10_000,
        }
    }

    /// How many times an event or a queue that could finish may answer "not yet". The default is 2.
    pub fn polls(mut self, count: u32) -> Self {
        self.branching.polls = count;
        self
    }

    /// Tries the answers of all polling loops in every combination, however many runs that takes.
    ///
    /// By default a program with more than four such loops has each varied on its own and their
    /// combinations sampled, unless it is seen to act on how long one took.
    pub fn combine_polling_loops(mut self) -> Self {
        self.loops = Loops::Together;
        self
    }

    /// How many faults may strike one run; by default none. A fault refuses an allocation or a
    /// submission, fails a kernel, copy or fill, or loses the device. The program may then return
    /// an error.
    pub fn faults(mut self, count: u32) -> Self {
        self.branching.faults = count;
        self
    }

    /// The budget of runs, which is also the size of a [sample](Self::sample). The default is
    /// 100,000, and one run is always made.
    pub fn runs(mut self, count: u64) -> Self {
        self.runs = count;
        self
    }

    /// The time after which no run is started, or a silent one is given up. The default is a minute.
    pub fn time(mut self, limit: Duration) -> Self {
        self.time = limit;
        self
    }

    /// The budget of one run's queries, host accesses and synchronisations. The default is a million.
    pub fn steps(mut self, count: u64) -> Self {
        self.steps = count;
        self
    }

    /// After this many polls whose answer cannot change, with no new work between them, a loop is
    /// reported as endless. The default is 10,000.
    pub fn endless_after(mut self, polls: u32) -> Self {
        self.endless_after = polls;
        self
    }

    /// Assumes that a command behind a shut gate stalls nothing but its dependants.
    pub fn assume_independent_progress(mut self) -> Self {
        self.branching.stalls = false;
        self
    }

    /// Assumes that no [fault](Self::faults) loses the device, so work on a new queue can succeed.
    pub fn assume_device_survives(mut self) -> Self {
        self.branching.losses = false;
        self
    }

    /// Assumes that the order of unordered atomic kernels does not matter, as for integer sums.
    pub fn assume_atomics_commute(mut self) -> Self {
        self.branching.atomic_orders = false;
        self
    }

    /// Assumes that host tasks share only buffers and the types of [`sync`](super::sync).
    pub fn assume_tasks_commute(mut self) -> Self {
        self.task_orders = false;
        self
    }

    /// Runs `program` under every schedule that it could tell from another.
    pub fn check(self, program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static) -> Outcome {
        self.search(|| Strategy::Exhaustive, Arc::new(program))
    }

    /// Runs `program` under random schedules that depend only on `seed`. Each run is still checked
    /// for every race that its answers allow.
    pub fn sample(
        self,
        seed: u64,
        program: impl Fn(&Device) -> TaskResult + Send + Sync + 'static,
    ) -> Outcome {
        self.search(|| Strategy::random(seed), Arc::new(program))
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
        self.branching = token.branching;
        match session::search(self, Strategy::Replay(token.deviations), Arc::new(program)) {
            Outcome::Passed(coverage) => Outcome::Inconclusive(coverage, Unfinished::NotReproduced),
            outcome => outcome,
        }
    }

    fn search(self, strategy: impl Fn() -> Strategy, program: Program) -> Outcome {
        let outcome = self.search_and_mix(strategy(), &program);
        let verdict = outcome.failure().map(|failure| failure.report.verdict);
        if verdict != Some(Verdict::NonPortable) {
            return outcome;
        }
        // What is only non-portable must not hide a violation in a later run.
        match (self.assume_independent_progress()).search_and_mix(strategy(), &program) {
            violation @ Outcome::Failed(_) => violation,
            _ => outcome,
        }
    }

    /// A search that varies polling loops apart never lets a quick one follow a slow one, so a
    /// hundredth of the budget then goes to random runs.
    fn search_and_mix(self, strategy: Strategy, program: &Program) -> Outcome {
        let searched = match session::search(self, strategy, program.clone()) {
            Outcome::Passed(coverage) if coverage.loops_apart => coverage,
            outcome => return outcome,
        };
        let with = |more: Coverage| Coverage {
            runs: searched.runs + more.runs,
            ..searched
        };
        let sampler = self.runs((self.runs / 100).min(MOST_MIXED_RUNS));
        match session::search(sampler, Strategy::random(0), program.clone()) {
            Outcome::Passed(more) | Outcome::Sampled(more) => Outcome::Passed(with(more)),
            Outcome::Inconclusive(more, why) => Outcome::Inconclusive(with(more), why),
            Outcome::Failed(mut failure) => {
                failure.run += searched.runs;
                Outcome::Failed(failure)
            }
        }
    }
}
