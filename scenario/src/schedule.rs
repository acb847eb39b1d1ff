//! Refuses scenarios that can block behind a shut gate, and puts the others in an order that one
//! thread can follow.

use super::{Action, Scenario, Step, Unfit, blocks, lowered_steps};
use inflight_model::{Contract, GateId, Rule, ThreadId};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The gates that hold a command and that nobody has opened or set a timer for.
#[derive(Clone)]
struct Gates {
    settled: Vec<bool>,
    holding: BTreeSet<GateId>,
}

impl Gates {
    fn held_by(&self, scenario: &Scenario, action: Action) -> Option<GateId> {
        let Action::Submit(id) = action else {
            return None;
        };
        scenario
            .command(id)
            .hold
            .map(|hold| hold.gate())
            .filter(|gate| !self.settled[gate.index()])
    }

    fn take(&mut self, scenario: &Scenario, action: Action) {
        self.holding.extend(self.held_by(scenario, action));
        if let Some(gate) = action.settles() {
            self.settled[gate.index()] = true;
            self.holding.remove(&gate);
        }
    }
}

/// The steps, with each block's threads interleaved so that none waits for a later step.
pub(super) fn schedule(scenario: &Scenario, contract: &Contract) -> Result<Vec<Step>, Unfit> {
    let blocking = |step: &Step| scenario.may_block(contract, step.action);
    let stuck = |step: &Step, gate: GateId| {
        let (action, gate) = (
            scenario.action_text(step.action),
            &scenario.gates[gate.index()],
        );
        Unfit::fault(
            Rule::Deadlock,
            step.at,
            format!(
                "`{action}` may block while gate `{gate}` holds a command, and nothing is sure to open it; \
             a device may stall all work behind one held command, so put `open {gate}` or `open {gate} after 20ms` first"
            ),
        )
    };
    let mut gates = Gates {
        settled: vec![false; scenario.gates.len()],
        holding: BTreeSet::new(),
    };
    let mut order = Vec::with_capacity(
        scenario.steps.len() + 2 * (scenario.commands.len() + scenario.queues.len()),
    );
    for block in blocks(&lowered_steps(scenario)) {
        if block[0].thread == ThreadId::MAIN {
            for step in block {
                if let Some(&gate) = gates.holding.first().filter(|_| blocking(step)) {
                    return Err(stuck(step, gate));
                }
                gates.take(scenario, step.action);
            }
            order.extend_from_slice(block);
            continue;
        }
        let mut threads = BTreeMap::<ThreadId, VecDeque<&Step>>::new();
        block
            .iter()
            .for_each(|step| threads.entry(step.thread).or_default().push_back(step));
        if let Some((step, gate)) = exposed(scenario, &gates, &threads, blocking) {
            return Err(stuck(step, gate));
        }
        while let Some(steps) = threads
            .values_mut()
            .filter(|steps| {
                steps
                    .front()
                    .is_some_and(|step| gates.holding.is_empty() || !blocking(step))
            })
            .min_by_key(|steps| steps.front().map(|&step| std::ptr::from_ref(step)))
        {
            if let Some(step) = steps.pop_front() {
                gates.take(scenario, step.action);
                order.push(*step);
            }
        }
    }
    Ok(order)
}

/// A step of a block that may block, under some interleaving, on a gate that stays shut.
///
/// A gate is harmless if its opener cannot block between the gate's first hold and its opening.
fn exposed<'a>(
    scenario: &Scenario,
    before: &Gates,
    threads: &BTreeMap<ThreadId, VecDeque<&'a Step>>,
    blocking: impl Fn(&Step) -> bool,
) -> Option<(&'a Step, GateId)> {
    let all = || threads.values().flatten();
    let opened: BTreeMap<GateId, ThreadId> = all()
        .filter_map(|step| Some((step.action.settles()?, step.thread)))
        .collect();
    threads.iter().find_map(|(&thread, steps)| {
        let mut gates = before.clone();
        let others = all().filter(|step| step.thread != thread);
        gates
            .holding
            .extend(others.filter_map(|step| before.held_by(scenario, step.action)));
        steps.iter().find_map(|&step| {
            let is_ours = |gate: &&GateId| opened.get(gate).is_none_or(|opener| *opener == thread);
            let gate = blocking(step)
                .then(|| gates.holding.iter().find(is_ours).copied())
                .flatten();
            gates.take(scenario, step.action);
            Some((step, gate?))
        })
    })
}
