//! Which rules and which pairs of commands some runs have really put to the test.

mod pair;
mod sweep;

pub use pair::Pair;

use crate::run::Run;
use inflight_model::{Contract, Feature, Rule, Rules};
use inflight_scenario::Plan;
use pair::{Link, Shape};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

/// Counts of the runs that would have shown a rule broken or a dependency lost.
///
/// A pair counts only if the host queried or waited for work at a moment when that one
/// dependency was all that kept the work behind a shut gate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    rules: Vec<u64>,
    pairs: Vec<u64>,
}

impl Default for Coverage {
    fn default() -> Self {
        Self {
            rules: vec![0; Rules::all().len()],
            pairs: vec![0; Pair::COUNT],
        }
    }
}

impl Coverage {
    /// Counts a run of `plan`.
    pub fn add(&mut self, plan: &Plan, run: &Run) {
        let (rules, pairs) = sweep::exercised(plan, run);
        rules.iter().for_each(|rule| self.rules[rule as usize] += 1);
        let rest = std::iter::successors(Some(pairs), |pairs| Some(pairs & pairs.wrapping_sub(1)));
        for pairs in rest.take_while(|&pairs| pairs != 0) {
            self.pairs[pairs.trailing_zeros() as usize] += 1;
        }
    }

    /// Counts the runs of `other` too.
    pub fn merge(&mut self, other: &Self) {
        let ours = self.rules.iter_mut().chain(&mut self.pairs);
        ours.zip(other.rules.iter().chain(&other.pairs))
            .for_each(|(ours, theirs)| *ours += theirs);
    }

    /// Each rule that `contract` promises, with the number of runs that exercised it.
    pub fn rules(&self, contract: &Contract) -> impl Iterator<Item = (Rule, u64)> {
        contract
            .promises
            .iter()
            .map(|rule| (rule, self.rules[rule as usize]))
    }

    /// Each pair that `contract` has, with the number of runs that exercised it.
    pub fn pairs(&self, contract: &Contract) -> impl Iterator<Item = (Pair, u64)> {
        let has_host_tasks = contract.has(Feature::HostTasks);
        let shapes =
            move || Shape::iter().filter(move |shape| has_host_tasks || *shape != Shape::HostTask);
        let pairs = shapes().flat_map(move |earlier| {
            shapes().flat_map(move |later| {
                Link::iter().map(move |link| Pair {
                    earlier,
                    later,
                    link,
                })
            })
        });
        pairs.map(|pair| (pair, self.pairs[pair.index()]))
    }
}
