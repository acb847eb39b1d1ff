//! From one failing case to the smallest scenario that still fails, and how often that does.

mod rerun;

pub use rerun::Rate;

use super::{
    Cause, Rig,
    causes::Suspect,
    pattern::{Makeup, Pattern},
};
use crate::{
    Patience, Unavailable,
    shrink::{Shrinker, steady},
};
use inflight_model::Nanos;
use inflight_scenario::Scenario;
use rerun::Until;
use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

/// The patience of a search or a shrink. A stall counts only once the default one confirms it.
pub(super) const QUICK: Patience = Patience {
    before_opening: Duration::from_millis(100),
    after_opening: Duration::from_millis(100),
};

/// A scenario this short is not made shorter at the cost of showing its fault less often.
const SHORT_ENOUGH: usize = 6;
/// A candidate is run until it would have shown the fault this many times, at the rate so far.
const EXPECTED_HITS: u64 = 5;
/// A fault that is not reliable is given the runs of one that shows once in this many.
const RARE: u64 = 50;
const MEASURING_TIME: Duration = Duration::from_millis(200);
const CANDIDATE_TIME: Duration = Duration::from_millis(500);
/// The least delay of a scenario that is being steadied, and of one that is reported.
const STEADY_DELAY: Nanos = Nanos::millis(1);
const FINAL_DELAY: Nanos = Nanos::millis(20);
const MOST_RUNS: u64 = 20_000;

/// What a turn has made of a suspect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Examined {
    Shrunk,
    /// The turn ended first.
    Unfinished,
    /// No rerun had the finding.
    Vanished,
}

const RELIABLY: Until = Until {
    hits: 4,
    runs: 5,
    time: Duration::from_secs(1),
};

const ONCE_IN_TWO: Until = Until {
    hits: 1,
    runs: 2,
    ..RELIABLY
};

pub(super) struct Triage<'a> {
    rig: &'a mut Rig,
    sought: Pattern,
    is_costly: bool,
    seed: u64,
    /// The runs so far, so that each has a schedule of its own on a simulator.
    runs: u64,
    /// Shrinking ends here, with the best scenario so far.
    deadline: Instant,
    interrupted: &'a AtomicBool,
}

/// The scenario with more time for a device to go wrong in.
fn patient(scenario: &Scenario) -> Scenario {
    steady::stretched(&steady::paused(scenario, STEADY_DELAY), STEADY_DELAY)
}

/// The best scenario so far.
struct Best {
    scenario: Scenario,
    rate: Rate,
}

impl<'a> Triage<'a> {
    pub fn new(
        rig: &'a mut Rig,
        suspect: &Suspect,
        seed: u64,
        deadline: Instant,
        interrupted: &'a AtomicBool,
    ) -> Self {
        let sought = Pattern::new(&suspect.case.found, Makeup::default());
        let runs = u64::from(suspect.turns) << u32::BITS;
        Self {
            rig,
            sought,
            is_costly: suspect.is_costly,
            seed,
            runs,
            deadline,
            interrupted,
        }
    }

    /// Leaves in `suspect` the smallest scenario that a run with the default patience confirms.
    pub fn examine(mut self, suspect: &mut Suspect) -> Result<Examined, Unavailable> {
        if suspect.case.rate.hits == 0 {
            let (own, began) = (suspect.case.scenario.clone(), Instant::now());
            let variant = Some(patient(&own)).filter(|variant| *variant != own && !self.is_costly);
            let recurs = self.confirm(own, suspect)?
                || variant.map_or(Ok(false), |variant| self.confirm(variant, suspect))?;
            if !recurs {
                return Ok(Examined::Vanished);
            }
            self.deadline += began.elapsed();
        }
        let best = self.minimise(&suspect.case)?;
        let needs = self.has_time().then(|| Makeup::of(&best.scenario));
        let Best { scenario, rate } = if needs.is_some() {
            self.polish(best)?
        } else {
            best
        };
        if scenario != suspect.case.scenario && !self.confirm(scenario, suspect)? {
            return Ok(Examined::Unfinished);
        }
        if !self.is_costly && rate.hits > 0 {
            suspect.case.rate = rate;
        }
        suspect.case.pattern = needs.map(|needs| Pattern {
            needs,
            ..self.sought
        });
        Ok(if suspect.case.pattern.is_some() {
            Examined::Shrunk
        } else {
            Examined::Unfinished
        })
    }

    /// Reruns a scenario with the default patience. If it has the finding, it is the suspect's now.
    fn confirm(&mut self, scenario: Scenario, suspect: &mut Suspect) -> Result<bool, Unavailable> {
        let until = Until {
            hits: 1,
            runs: MOST_RUNS,
            time: CANDIDATE_TIME,
        };
        let (rate, attempt) = self.rerun(&scenario, until, Patience::default())?;
        let case = &mut suspect.case;
        let Some((found, history)) = attempt.and_then(|attempt| {
            Some((attempt.outcome.findings().first()?.clone(), attempt.history))
        }) else {
            case.rate.runs += if case.scenario == scenario {
                rate.runs
            } else {
                0
            };
            return Ok(false);
        };
        (case.found, case.history, case.scenario, case.rate) = (found, history, scenario, rate);
        suspect.is_doubtful = false;
        Ok(true)
    }

    /// Shrinks through scenarios that show the fault reliably and, if that is not enough, others.
    fn minimise(&mut self, case: &Cause) -> Result<Best, Unavailable> {
        let mut best = Best {
            scenario: case.scenario.clone(),
            rate: case.rate,
        };
        if !self.is_costly {
            best = self.measure(best.scenario)?;
        }
        let mut is_short = false;
        while self.has_time() && !is_short {
            best = self.steady(best)?;
            if best.rate.is_reliable() {
                best = self.shrink(
                    best,
                    if self.is_costly {
                        ONCE_IN_TWO
                    } else {
                        RELIABLY
                    },
                )?;
                if best.scenario.steps.len() <= SHORT_ENOUGH && best.rate.is_reliable() {
                    break;
                }
            }
            let (before, Rate { hits, runs }) = (best.scenario.clone(), best.rate);
            let runs =
                EXPECTED_HITS * (runs / hits.max(1)).max(if self.is_costly { 1 } else { RARE });
            best = self.shrink(
                best,
                Until {
                    hits: 1,
                    runs,
                    time: CANDIDATE_TIME,
                },
            )?;
            is_short = best.scenario == before || best.scenario.steps.len() <= SHORT_ENOUGH;
        }
        Ok(best)
    }

    fn steady(&mut self, best: Best) -> Result<Best, Unavailable> {
        let patient = patient(&best.scenario);
        self.first_reliable(best, [patient])
    }

    /// Makes a small scenario as reliable as it can be, on a slower machine too.
    fn polish(&mut self, best: Best) -> Result<Best, Unavailable> {
        let best = self.steady(best)?;
        let gated = steady::gated(&best.scenario, &self.rig.contract, STEADY_DELAY);
        let paused: Vec<_> = gated
            .iter()
            .map(|gated| steady::paused(gated, STEADY_DELAY))
            .collect();
        let best = self.first_reliable(best, gated.into_iter().chain(paused))?;
        let roomy = steady::stretched(&best.scenario, FINAL_DELAY);
        if roomy == best.scenario || self.is_costly {
            return Ok(best);
        }
        let roomy = self.measure(roomy)?;
        Ok(if roomy.rate.share() >= best.rate.share() {
            roomy
        } else {
            best
        })
    }

    /// The first of `variants` that shows the fault reliably, unless `best` does so already.
    fn first_reliable(
        &mut self,
        best: Best,
        variants: impl IntoIterator<Item = Scenario>,
    ) -> Result<Best, Unavailable> {
        for variant in variants {
            if best.rate.is_reliable() || self.is_costly || !self.has_time() {
                break;
            }
            if variant != best.scenario
                && self.rerun(&variant, RELIABLY, QUICK)?.0.hits >= RELIABLY.hits
            {
                let variant = self.measure(variant)?;
                if variant.rate.share() > best.rate.share() {
                    return Ok(variant);
                }
            }
        }
        Ok(best)
    }

    fn has_time(&self) -> bool {
        Instant::now() < self.deadline && !self.interrupted.load(Ordering::Relaxed)
    }

    fn shrink(&mut self, best: Best, until: Until) -> Result<Best, Unavailable> {
        let mut shrinker = Shrinker::new(best.scenario.clone(), self.rig.contract);
        while self.has_time()
            && let Some(candidate) = shrinker.propose()
        {
            if self.rerun(candidate, until, QUICK)?.0.hits >= until.hits {
                shrinker.accept();
            }
        }
        let scenario = shrinker.best().clone();
        if scenario == best.scenario || self.is_costly {
            Ok(Best { scenario, ..best })
        } else {
            self.measure(scenario)
        }
    }

    fn measure(&mut self, scenario: Scenario) -> Result<Best, Unavailable> {
        let until = Until {
            hits: 50,
            runs: MOST_RUNS,
            time: MEASURING_TIME,
        };
        Ok(Best {
            rate: self.rerun(&scenario, until, QUICK)?.0,
            scenario,
        })
    }
}
