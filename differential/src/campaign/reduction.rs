//! From one failing case to the smallest scenario that fails in the same way, a step at a time.
//!
//! This is delta debugging for faults that may show only now and then. Each pass measures how often
//! the best scenario fails, and then accepts only candidates that fail about half as often or more.

use super::causes::{Cause, Rate};
use crate::{
    attempt::Attempt,
    case::Case,
    harness::{
        Harness,
        job::{Job, Source},
    },
    outcome::Unavailable,
    run::Patience,
    shrink::{Shrinker, with_longer_delays, with_pauses},
    signature::Symptom,
};
use inflight_model::Nanos;
use inflight_scenario::Scenario;
use std::time::{Duration, Instant};

/// The longest that one scenario is rerun for, and that its device is restarted for meanwhile.
const RERUN_TIME: Duration = Duration::from_millis(500);
const RESTART_TIME: Duration = Duration::from_secs(2);
/// After this long, the best scenario so far is taken for the smallest.
const SHRINK_TIME: Duration = Duration::from_secs(20);
/// The least delay while a scenario is being shrunk, and in one that is reported.
const SHORT_DELAY: Nanos = Nanos::millis(1);
const LONG_DELAY: Nanos = Nanos::millis(20);

/// Where a reduction stands after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Unfinished,
    Finished,
}

/// The reruns of a scenario end at this many hits, or once `runs` runs cannot give them.
#[derive(Clone, Copy)]
struct Goal {
    hits: u64,
    runs: u64,
}

impl Goal {
    const fn hits(hits: u64) -> Self {
        Self { hits, runs: 20_000 }
    }
}

/// One pass of the shrinker over the best scenario.
struct Pass {
    shrinker: Shrinker,
    /// What a candidate must reach.
    goal: Goal,
    /// The steps that it began with.
    steps: usize,
}

pub(super) struct Reduction {
    cause: Cause,
    symptom: Symptom,
    /// Whether the finding is a stall, which counts only once a more patient run has it too.
    is_doubtful: bool,
    pass: Option<Pass>,
    time: Duration,
    /// The runs so far, so that each has a schedule of its own on a simulator.
    runs: u64,
}

impl Reduction {
    pub fn new(cause: Cause, is_doubtful: bool) -> Self {
        Self {
            symptom: cause.symptom(),
            cause,
            is_doubtful,
            pass: None,
            time: Duration::ZERO,
            runs: 0,
        }
    }

    /// The smallest scenario so far whose finding is beyond doubt, or else the first.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    pub fn into_cause(self) -> Cause {
        self.cause
    }

    pub fn is_doubtful(&self) -> bool {
        self.is_doubtful
    }

    /// Confirms the finding, or tries one candidate, or ends a pass.
    pub fn step(&mut self, harness: &mut Harness) -> Result<Status, Unavailable> {
        let began = Instant::now();
        let status = match self.pass.take() {
            None => self.begin(harness),
            Some(pass) => self.go_on(harness, pass),
        };
        self.time += began.elapsed();
        status
    }

    fn begin(&mut self, harness: &mut Harness) -> Result<Status, Unavailable> {
        let own = self.cause.scenario.clone();
        let paused = with_pauses(&own, SHORT_DELAY);
        if self.confirm(harness, own)? || (!self.is_doubtful && self.confirm(harness, paused)?) {
            return self.begin_pass(harness, self.cause.scenario.clone());
        }
        Ok(Status::Finished)
    }

    fn begin_pass(&mut self, harness: &mut Harness, best: Scenario) -> Result<Status, Unavailable> {
        let (mut best, mut rate, mut hits) = (best, self.cause.rate, 1);
        let steps = best.steps.len();
        if !self.cause.is_costly {
            hits = 3;
            (rate, _) = self.rerun(harness, &best, Goal::hits(10), Patience::QUICK)?;
            // A device that is given time to get ahead often shows a rare fault in every run.
            let paused = with_pauses(&best, SHORT_DELAY);
            if rate.hits < rate.runs && paused != best {
                let (other, _) = self.rerun(harness, &paused, Goal::hits(10), Patience::QUICK)?;
                if other.hits * rate.runs > rate.hits * other.runs {
                    (best, rate) = (paused, other);
                }
            }
        }
        let runs = 2 * hits * rate.runs / rate.hits.max(1);
        self.pass = Some(Pass {
            shrinker: Shrinker::new(best, *harness.contract()),
            goal: Goal { hits, runs },
            steps,
        });
        Ok(Status::Unfinished)
    }

    fn go_on(&mut self, harness: &mut Harness, mut pass: Pass) -> Result<Status, Unavailable> {
        let has_time = self.time < SHRINK_TIME;
        if has_time && let Some(candidate) = pass.shrinker.propose() {
            let (rate, hit) = self.rerun(harness, candidate, pass.goal, Patience::QUICK)?;
            if let Some(hit) = hit.filter(|_| rate.hits >= pass.goal.hits) {
                // A stall under so little patience proves nothing.
                if !hit.stalled {
                    self.adopt(candidate.clone(), rate, hit);
                }
                pass.shrinker.accept();
            }
            self.pass = Some(pass);
            return Ok(Status::Unfinished);
        }
        let best = pass.shrinker.best().clone();
        if has_time && best.steps.len() < pass.steps && !self.cause.is_costly {
            return self.begin_pass(harness, best);
        }
        // Longer delays let the scenario fail on a slower machine too.
        let slow = with_longer_delays(&best, LONG_DELAY);
        self.cause.is_shrunk =
            (slow != best && self.confirm(harness, slow)?) || self.confirm(harness, best)?;
        Ok(Status::Finished)
    }

    /// Reruns a scenario with the usual patience, and adopts it if it has the finding.
    fn confirm(&mut self, harness: &mut Harness, scenario: Scenario) -> Result<bool, Unavailable> {
        let goal = Goal::hits(if self.cause.is_costly { 1 } else { 10 });
        let (rate, hit) = self.rerun(harness, &scenario, goal, Patience::default())?;
        let Some(hit) = hit else {
            if scenario == self.cause.scenario {
                self.cause.rate.runs += rate.runs;
            }
            return Ok(false);
        };
        self.adopt(scenario, rate, hit);
        self.is_doubtful = false;
        Ok(true)
    }

    fn adopt(&mut self, scenario: Scenario, rate: Rate, hit: Attempt) {
        let (cause, symptom) = (&mut self.cause, self.symptom);
        cause.is_costly = hit.stalled || hit.spent;
        if let Some(found) = hit.finding(symptom) {
            cause.found = found.clone();
        }
        (cause.scenario, cause.rate, cause.history) = (scenario, rate, hit.history);
    }

    /// How often a scenario shows the symptom, and the last run that did.
    fn rerun(
        &mut self,
        harness: &mut Harness,
        scenario: &Scenario,
        goal: Goal,
        patience: Patience,
    ) -> Result<(Rate, Option<Attempt>), Unavailable> {
        let case = Case::generated(scenario.clone()).planned_for(harness.contract())?;
        let mut job = Job {
            source: Source::Repeated(case),
            first: self.runs,
            runs: 0,
            time: RERUN_TIME,
            patience,
            keeps_history: false,
        };
        let (mut rate, mut last_hit, mut restarts) = (Rate::default(), None, Duration::ZERO);
        while rate.hits < goal.hits && !job.time.is_zero() && restarts < RESTART_TIME {
            let misses_left = (goal.runs + 1).saturating_sub(goal.hits + rate.runs - rate.hits);
            if misses_left == 0 {
                break;
            }
            let began = Instant::now();
            harness.prepare()?;
            restarts += began.elapsed();
            let began = Instant::now();
            job.runs = misses_left;
            let done = harness.work(&job)?;
            job.time = job.time.saturating_sub(began.elapsed());
            job.first = done.progress.number;
            rate.runs += done.progress.runs;
            if let Some((_, last)) = done.last
                && last.finding(self.symptom).is_some()
            {
                rate.hits += 1;
                last_hit = Some(last);
            }
        }
        self.runs = job.first;
        Ok((rate, last_hit))
    }
}
