//! How a case is taken for one of a known cause without being shrunk.

use crate::{
    Found,
    generate::{Ingredient, Ingredients},
};
use enumset::enum_set;
use inflight_model::{Rule, Verdict};
use inflight_scenario::Scenario;
use serde::{Deserialize, Serialize};

const GATES: Ingredients = enum_set!(Ingredient::HeldBefore | Ingredient::HeldDuring);

/// What a scenario is made of, as far as that tells causes apart. Gates and delays only bring a
/// fault to light, so one kind of gate stands for the other, on any command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Makeup {
    pub whole: Ingredients,
    /// What is found together in one command, such as a copy and a wait list.
    pub commands: Vec<Ingredients>,
}

impl Makeup {
    pub fn of(scenario: &Scenario) -> Self {
        let used = Ingredient::used_by(scenario) - Ingredient::Delay;
        let commands = scenario
            .commands
            .iter()
            .map(|command| Ingredient::of_command(command) - GATES);
        let mut commands: Vec<_> = commands.filter(|together| together.len() > 1).collect();
        commands.sort_by_key(Ingredients::as_u64);
        commands.dedup();
        Self {
            whole: if used.is_disjoint(GATES) {
                used
            } else {
                used | GATES
            },
            commands,
        }
    }

    pub fn includes(&self, other: &Self) -> bool {
        let is_included =
            |theirs: &Ingredients| self.commands.iter().any(|ours| ours.is_superset(*theirs));
        self.whole.is_superset(other.whole) && other.commands.iter().all(is_included)
    }

    pub fn without_gates(&self) -> Self {
        Self {
            whole: self.whole - GATES,
            commands: self.commands.clone(),
        }
    }
}

/// Findings of one rule and verdict, in scenarios that include a makeup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pattern {
    pub rule: Rule,
    pub verdict: Verdict,
    pub needs: Makeup,
}

impl Pattern {
    pub fn new(found: &Found, needs: Makeup) -> Self {
        Self {
            rule: found.report.rule,
            verdict: found.report.verdict,
            needs,
        }
    }

    pub fn matches(&self, found: &Found, makeup: &Makeup) -> bool {
        (self.rule, self.verdict) == (found.report.rule, found.report.verdict)
            && makeup.includes(&self.needs)
    }
}
