//! Which gates hold a command at each position of the host.

use super::{host::Host, program::Program};
use inflight_model::{GateId, ThreadId};
use inflight_scenario::{Action, Scenario, Then, blocks};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};

/// Gates, each with a step that submits a command behind it.
type Holds = SmallVec<[(GateId, usize); 1]>;

#[derive(Default)]
pub(super) struct Gates {
    /// For each gate, the step that opens or fails it, or sets its timer.
    pub settled_by: Vec<Option<usize>>,
    /// The gates that open by themselves.
    pub timers: Vec<GateId>,
    /// The steps that may have submitted a command behind a gate that is not released, by the
    /// first position of the main thread from which that is so.
    holds: BTreeMap<usize, Holds>,
}

impl Gates {
    pub fn of(scenario: &Scenario) -> Self {
        let mut this = Self {
            settled_by: vec![None; scenario.gates.len()],
            ..Self::default()
        };
        if scenario.gates.is_empty() {
            return this;
        }
        let (mut holding, mut start) = (BTreeMap::new(), 0);
        let stretches = blocks(&scenario.steps).flat_map(|block| {
            let is_main = block[0].thread == ThreadId::MAIN;
            block.chunks(if is_main { 1 } else { block.len() })
        });
        // A stretch is one step of the main thread, or a whole block.
        for stretch in stretches {
            let mut holds = Holds::new();
            let mut holders = BTreeSet::new();
            for (at, step) in (start..).zip(stretch) {
                if let Some(gate) = step.action.settles() {
                    this.settled_by[gate.index()] = Some(at);
                    holds.extend(holding.remove(&gate).map(|held| (gate, held)));
                }
                match step.action {
                    // The commands behind a callback's gate also depend on its event.
                    Action::OpenAfter(gate, _) | Action::Callback(_, Then::Open(gate)) => {
                        this.timers.push(gate)
                    }
                    Action::Submit(id) => {
                        let gate = scenario.command(id).hold.map(|hold| hold.gate());
                        let first = gate.filter(|&gate| holders.insert((gate, step.thread)));
                        holds.extend(first.map(|gate| (gate, at)));
                    }
                    _ => {}
                }
            }
            // One gate that holds throughout the stretch stands for all such.
            let lasting = holding.first_key_value().map(|(&gate, &held)| (gate, held));
            holds.insert_many(0, lasting);
            for &(gate, held) in &holds {
                if this.settled_by[gate.index()].is_none() {
                    holding.entry(gate).or_insert(held);
                }
            }
            if this.holds.last_key_value().map(|(_, last)| last) != Some(&holds) {
                this.holds.insert(start, holds);
            }
            start += stretch.len();
        }
        this
    }
}

impl Program {
    /// Whether the host has opened or failed `gate`, or set its timer.
    pub fn is_released(&self, host: &Host, gate: GateId) -> bool {
        let step = self.gates.settled_by[gate.index()];
        step.is_some_and(|step| self.has_begun(host, step))
    }

    /// A step that has submitted a command behind a gate that is not released.
    pub fn held(&self, host: &Host) -> Option<usize> {
        let (_, holds) = self.gates.holds.range(..=host.main_step()).next_back()?;
        let is_held =
            |&&(gate, step): &&_| self.has_begun(host, step) && !self.is_released(host, gate);
        holds.iter().find(is_held).map(|&(_, step)| step)
    }
}
