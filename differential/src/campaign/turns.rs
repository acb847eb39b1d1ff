//! The two things that a campaign takes turns at: running new cases, and shrinking a failing one.

use super::{
    Campaign, Cause, Rate,
    causes::Suspect,
    job::{self, Job, Source, Stop},
    pattern::Makeup,
    triage::{self, Examined, Triage},
};
use crate::{Found, Unavailable};
use std::time::{Duration, Instant};

/// Shrinking cases that seem to have a known cause may take one part in this many of the time.
const AUDIT_SHARES: u32 = 10;

impl Campaign {
    /// Runs cases until one has a finding of no known cause, or spends the device.
    pub(super) fn search(&mut self, runs: u64, time: Duration) -> Result<(), Unavailable> {
        self.rig.prepare(job::case_seed(self.seed, self.next))?;
        // A case that includes all of a known cause may still fail for another, so now and then
        // one is shrunk anyway.
        let is_audit =
            self.causes.suspects.is_empty() && self.shrink_time * AUDIT_SHARES < self.time();
        let patterns = self
            .causes()
            .iter()
            .map(|cause| cause.pattern.clone().filter(|_| !is_audit));
        let (known, counted): (Vec<usize>, _) = patterns
            .enumerate()
            .filter_map(|(at, pattern)| Some((at, pattern?)))
            .unzip();
        let job = Job {
            source: Source::Generated {
                stride: self.stride,
                costly: self.tolls.costly(self.time()),
            },
            seed: self.seed,
            first: self.next,
            runs,
            time,
            counted,
            patience: triage::QUICK,
        };
        let began = Instant::now();
        let done = self.rig.work(&job)?;
        self.next = done.progress.number;
        self.cases += done.progress.runs;
        self.coverage.merge(&done.coverage);
        for (&at, count) in known.iter().zip(&done.counts) {
            self.causes.known[at].count += count;
        }
        let Some(Stop { number, attempt }) = done.stop else {
            return Ok(());
        };

        let scenario = job.scenario(&self.rig.contract, number);
        for found in attempt.outcome.findings() {
            let case = Cause {
                found: found.clone(),
                history: attempt.history.clone(),
                scenario: scenario.clone(),
                rate: Rate::default(),
                count: 1,
                pattern: None,
            };
            let is_same = |sure: &Found| sure.report.rule == found.report.rule;
            let is_doubtful = attempt.stalled && !attempt.despite_stall.iter().any(is_same);
            self.causes.suspect(Suspect {
                case,
                is_costly: attempt.stalled || attempt.spent,
                is_doubtful,
                turns: 0,
            });
        }
        let lost_since = if attempt.stalled {
            began
        } else {
            Instant::now()
        };
        self.rig.prepare(job::case_seed(self.seed, self.next))?;
        self.tolls
            .charge(&Makeup::of(&scenario), lost_since.elapsed());
        Ok(())
    }

    /// Gives a suspect one turn.
    pub(super) fn shrink(
        &mut self,
        mut suspect: Suspect,
        deadline: Instant,
    ) -> Result<(), Unavailable> {
        let began = Instant::now();
        let examined = Triage::new(
            &mut self.rig,
            &suspect,
            self.seed,
            deadline,
            &self.interrupted,
        )
        .examine(&mut suspect);
        self.shrink_time += began.elapsed();
        match examined {
            Ok(Examined::Shrunk) => {
                if suspect.is_costly {
                    self.tolls.learn(Makeup::of(&suspect.case.scenario));
                }
                self.causes.file(suspect.case);
            }
            Ok(Examined::Vanished) if suspect.is_doubtful => self.stalls.passed.push(suspect.case),
            Ok(Examined::Vanished) => self.causes.file(suspect.case),
            Ok(Examined::Unfinished) if suspect.is_last_turn() => self.causes.file(suspect.case),
            Ok(Examined::Unfinished) | Err(_) => self.causes.suspects.push(Suspect {
                turns: suspect.turns + 1,
                ..suspect
            }),
        }
        examined.map(drop)
    }
}
