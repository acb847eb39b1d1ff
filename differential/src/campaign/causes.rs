//! What a campaign has found: causes, and the failing cases that wait to be shrunk.

use super::{
    Rate,
    pattern::{Makeup, Pattern},
};
use crate::{Found, generate::Ingredients};
use enumset::enum_set;
use inflight_model::{Rule, Rules, Verdict};
use inflight_scenario::Scenario;
use std::time::Duration;

/// How often a failing case is shrunk, each time for twice as long, before it is left as it is.
const TURNS: u32 = 5;
/// More failing cases than this are kept only as a count.
const MOST_SUSPECTS: usize = 256;
/// Work that runs or seems done too soon breaks any of these, depending on how the host looks.
const ORDER: Rules = enum_set!(
    Rule::DepsBeforeStart
        | Rule::InOrderChain
        | Rule::BarrierFences
        | Rule::MarkerCovers
        | Rule::HostTaskOrdered
        | Rule::WaitCompletes
        | Rule::EmptySound
        | Rule::CompleteClosed
        | Rule::WaitPublishes
);

/// Findings of one rule that shrink to scenarios made of the same things.
#[derive(Clone, Debug)]
pub struct Cause {
    /// The finding of one run of `scenario`.
    pub found: Found,
    /// The history of that run as JSON Lines, unless its process died.
    pub history: Option<String>,
    /// The smallest scenario that was seen to have the finding.
    pub scenario: Scenario,
    /// How often reruns of that scenario had it.
    pub rate: Rate,
    /// How many generated cases had it.
    pub count: u64,
    /// The cases that are taken to have this cause, if shrinking ran to its end.
    pub(super) pattern: Option<Pattern>,
}

impl Cause {
    /// What its scenario needs, besides gates and delays. `None` stands for all the cases of its
    /// rule that there was no time to shrink, or that did not fail again.
    pub fn ingredients(&self) -> Option<Ingredients> {
        self.needs().map(|needs| needs.whole)
    }

    fn needs(&self) -> Option<Makeup> {
        self.pattern
            .as_ref()
            .map(|pattern| pattern.needs.without_gates())
    }

    /// Its rule and its verdict.
    pub fn kind(&self) -> (Rule, Verdict) {
        (self.found.report.rule, self.found.report.verdict)
    }

    fn explains(&self, other: &Self) -> bool {
        let matches =
            |pattern: &Pattern| pattern.matches(&other.found, &Makeup::of(&other.scenario));
        self.kind() == other.kind() && self.pattern.as_ref().is_some_and(matches)
    }
}

/// A failing case whose cause is not known yet.
pub(super) struct Suspect {
    pub case: Cause,
    /// Whether each run with the finding costs a time-out or a restart.
    pub is_costly: bool,
    /// Whether it is a stall, which is no finding until a more patient run has it too.
    pub is_doubtful: bool,
    /// How often it has been shrunk until its time was up.
    pub turns: u32,
}

impl Suspect {
    /// How long it is shrunk before others get their turn.
    pub fn turn(&self) -> Duration {
        Duration::from_secs(if self.is_costly { 4 } else { 1 } << self.turns.min(TURNS))
    }

    pub fn is_last_turn(&self) -> bool {
        self.turns + 1 >= TURNS
    }
}

#[derive(Default)]
pub(super) struct Causes {
    pub known: Vec<Cause>,
    pub suspects: Vec<Suspect>,
}

impl Causes {
    pub fn suspect(&mut self, suspect: Suspect) {
        let is_alike = |other: &&mut Suspect| {
            other.case.kind() == suspect.case.kind() && other.is_doubtful == suspect.is_doubtful
        };
        let is_full = self.suspects.len() >= MOST_SUSPECTS;
        let largest = self
            .suspects
            .iter_mut()
            .filter(is_alike)
            .max_by_key(|other| other.case.scenario.steps.len());
        match largest.filter(|_| is_full) {
            None => self.suspects.push(suspect),
            Some(largest) => {
                let count = largest.case.count + suspect.case.count;
                if suspect.case.scenario.steps.len() < largest.case.scenario.steps.len() {
                    *largest = suspect;
                }
                largest.case.count = count;
            }
        }
    }

    /// The simplest other cause that also loses order, and needs nothing that this scenario lacks.
    /// Such a cause is never merged with this one, since a second fault can look just the same.
    pub fn root_of(&self, cause: &Cause) -> Option<&Cause> {
        let made_of = Makeup::of(&cause.scenario);
        let is_root = |other: &&Cause| {
            let is_within = |needs: Makeup| !needs.whole.is_empty() && made_of.includes(&needs);
            ORDER.is_superset(cause.kind().0 | other.kind().0)
                && other.needs().is_some_and(is_within)
        };
        let size = |other: &&Cause| {
            (
                other.ingredients().map(|needs| needs.len()),
                other.scenario.steps.len(),
            )
        };
        let simplest = self.known.iter().filter(is_root).min_by_key(size);
        simplest.filter(|root| !std::ptr::eq(*root, cause))
    }

    pub fn is_new_rule(&self, suspect: &Suspect) -> bool {
        self.known
            .iter()
            .all(|cause| cause.kind() != suspect.case.kind())
    }

    /// Takes out the suspect that promises the most news for the least time.
    pub fn next_suspect(
        &mut self,
        costly_first: bool,
        wanted: impl Fn(&Self, &Suspect) -> bool,
    ) -> Option<Suspect> {
        let order = |&at: &usize| {
            let suspect = &self.suspects[at];
            let size = suspect.case.scenario.steps.len();
            (
                !(costly_first && suspect.is_costly),
                suspect.turns,
                suspect.is_costly,
                !suspect.case.found.is_violation(),
                !self.is_new_rule(suspect),
                size,
            )
        };
        let at = (0..self.suspects.len())
            .filter(|&at| wanted(self, &self.suspects[at]))
            .min_by_key(order)?;
        Some(self.suspects.remove(at))
    }

    /// Adds a cause, or counts it as one that is known, and clears the suspects that it explains.
    pub fn file(&mut self, new: Cause) {
        // What could not be shrunk to the end is no evidence of another cause.
        let explained = self
            .known
            .iter()
            .position(|known| new.pattern.is_none() && known.explains(&new));
        let same = self
            .known
            .iter()
            .position(|known| (known.kind(), known.needs()) == (new.kind(), new.needs()));
        let at = explained.or(same).unwrap_or(self.known.len());
        match self.known.get_mut(at) {
            None => self.known.push(new),
            Some(known) => {
                known.count += new.count;
                if let Some((known, new)) = known.pattern.as_mut().zip(new.pattern) {
                    known.needs.whole &= new.needs.whole;
                }
            }
        }
        let cause = &self.known[at];
        let explained: u64 = self
            .suspects
            .extract_if(.., |suspect| cause.explains(&suspect.case))
            .map(|suspect| suspect.case.count)
            .sum();
        self.known[at].count += explained;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use inflight_report::{Layer, Report, Timeline};

    fn stall(verdict: Verdict, text: &str) -> Suspect {
        let report = Report {
            rule: Rule::ValidCallSucceeds,
            verdict,
            summary: String::new(),
            timeline: Timeline::default(),
            next: Vec::new(),
        };
        let layer = Layer::Driver;
        let case = Cause {
            found: Found { layer, report },
            history: None,
            scenario: text.parse().unwrap(),
            rate: Rate::default(),
            count: 1,
            pattern: None,
        };
        Suspect {
            case,
            is_costly: true,
            is_doubtful: true,
            turns: 0,
        }
    }

    /// One stall can take all of a campaign's overtime, and only this one decides its status.
    #[test]
    fn a_stall_that_may_be_a_violation_goes_before_a_smaller_one_that_is_not() {
        let mut causes = Causes::default();
        causes.suspect(stall(Verdict::NonPortable, "sleep 1ms"));
        causes.suspect(stall(Verdict::Violation, "sleep 1ms\nsleep 1ms"));
        let first = causes.next_suspect(false, |_, _| true).unwrap();
        assert!(first.case.found.is_violation());
    }
}
