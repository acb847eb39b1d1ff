//! Which rules and which pairs of commands some runs have really put to the test.

mod sweep;

use crate::Run;
use inflight_model::{Contract, Feature, Kind, Rule, Rules, history::Submit};
use inflight_scenario::Plan;
use serde::{Deserialize, Serialize};
use std::fmt;
use strum::{Display, EnumCount, EnumIter, IntoEnumIterator};

/// A sort of command, as far as a driver may treat its order differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, EnumIter)]
#[strum(serialize_all = "kebab-case")]
enum Shape {
    Kernel,
    Copy,
    Fill,
    ZeroBytes,
    HostTask,
    Marker,
    Barrier,
}

impl Shape {
    fn of(submit: &Submit) -> Option<Self> {
        Some(match submit.kind {
            _ if submit.zero_bytes => Self::ZeroBytes,
            Kind::Kernel => Self::Kernel,
            Kind::Copy => Self::Copy,
            Kind::Fill => Self::Fill,
            Kind::HostTask => Self::HostTask,
            Kind::Marker => Self::Marker,
            Kind::Barrier => Self::Barrier,
            Kind::Blank => return None,
        })
    }
}

/// What makes one command depend on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, EnumIter)]
enum Link {
    #[strum(serialize = "queue order")]
    Queue,
    #[strum(serialize = "wait list")]
    WaitList,
}

/// Two sorts of command, and what orders them. Displays as `copy then marker by wait list`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    earlier: Shape,
    later: Shape,
    link: Link,
}

impl Pair {
    const COUNT: usize = Shape::COUNT * Shape::COUNT * Link::COUNT;

    fn index(self) -> usize {
        (self.earlier as usize * Shape::COUNT + self.later as usize) * Link::COUNT
            + self.link as usize
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} then {} by {}", self.earlier, self.later, self.link)
    }
}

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
