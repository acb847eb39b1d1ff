//! Checks every schedule of a scenario, on stateright.
//!
//! A state of the search is the model's state, how far each host thread has come, and the order in
//! which threads reached the queues that they share. The full search visits every state. The
//! reduced one moves the device only as far as the host's waits force it, and branches only where
//! the order of threads can matter.

mod demand;
mod explain;
mod fault;
mod full;
mod gates;
mod host;
mod order;
mod program;
mod races;
mod reduced;
mod replay;
mod search;
mod timeline;

pub use fault::{Answer, Fault};

use inflight_model::{Api, Rule, Verdict};
use inflight_report::Report;
use inflight_scenario::{Scenario, Unfit, lowered_steps};
use std::{borrow::Cow, collections::BTreeMap, num::NonZeroUsize};

/// How to check a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The API whose contract the device keeps.
    pub contract: Api,
    /// Whether to visit every state, however many differ in nothing that the host can see.
    pub full: bool,
    /// The threads that search.
    pub threads: NonZeroUsize,
    /// The states after which to give up. By default a larger scenario gets fewer, as each costs more.
    pub budget: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            contract: Api::Full,
            full: false,
            threads: NonZeroUsize::MIN,
            budget: None,
        }
    }
}

/// What a search found. With no findings it is a pass only if it [`is_exhaustive`](Self::is_exhaustive).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The distinct states visited.
    pub states: u64,
    /// Whether every schedule was covered. Otherwise the search ran out of budget.
    pub is_exhaustive: bool,
    /// Every fault, in order.
    pub faults: Vec<Fault>,
    /// One finding for each rule and verdict among the faults.
    pub findings: Vec<Finding>,
}

/// The first fault of its sort, explained.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What happened, and a schedule that leads there.
    pub report: Report,
    /// How many faults have this rule and verdict.
    pub count: usize,
}

/// Checks every schedule of `scenario`, or says why the contract cannot run it.
pub fn check(scenario: &Scenario, options: &Options) -> Result<Outcome, Unfit> {
    let contract = options.contract.contract();
    scenario.validate()?;
    if let Some(feature) = (scenario.features() - contract.features).iter().next() {
        return Err(Unfit::Lacks(feature));
    }
    let mut lowered = scenario.clone();
    if let Cow::Owned(steps) = lowered_steps(scenario) {
        lowered.steps = steps;
    }
    let program = std::sync::Arc::new(program::Program::new(lowered, contract));
    // A lost device takes independent work with it, so the order of its steps matters.
    let searched = if options.full || program.may_be_lost() {
        search::run::<full::Full>(&program, options)
    } else {
        search::run::<reduced::Reduced>(&program, options)
    };
    let mut findings = BTreeMap::<(Verdict, Rule), Finding>::new();
    for (fault, witness) in &searched.faults {
        let finding = findings
            .entry((fault.verdict(), fault.rule()))
            .or_insert_with(|| Finding {
                report: explain::report(&program, *fault, witness),
                count: 0,
            });
        finding.count += 1;
    }
    Ok(Outcome {
        states: searched.states,
        is_exhaustive: searched.is_exhaustive,
        faults: searched.faults.into_keys().collect(),
        findings: findings.into_values().collect(),
    })
}
