//! Changes after which a fault that showed only by luck may show every time.

use super::tidy::tidy;
use inflight_model::{Contract, GateId, Hold, Nanos};
use inflight_scenario::{Action, Plan, Scenario, Step};

/// The scenario with no delay below `least`.
pub(crate) fn stretched(scenario: &Scenario, least: Nanos) -> Scenario {
    let mut stretched = scenario.clone();
    for step in &mut stretched.steps {
        if let Action::OpenAfter(_, delay) | Action::Sleep(delay) = &mut step.action {
            *delay = least.max(*delay);
        }
    }
    stretched
}

/// The scenario with a pause before each run of queries, in which a device can get ahead.
pub(crate) fn paused(scenario: &Scenario, pause: Nanos) -> Scenario {
    let is_query = |step: &Step| matches!(step.action, Action::Status(..) | Action::Empty(..));
    let mut steps: Vec<Step> = Vec::new();
    for step in &scenario.steps {
        let has_time = steps
            .last()
            .is_none_or(|last| is_query(last) || matches!(last.action, Action::Sleep(_)));
        steps.extend((is_query(step) && !has_time).then_some(Step {
            action: Action::Sleep(pause),
            ..*step
        }));
        steps.push(*step);
    }
    tidy(&Scenario {
        steps,
        ..scenario.clone()
    })
}

/// The fit scenarios that have one more command held, until `delay` after its submission.
pub(crate) fn gated(scenario: &Scenario, contract: &Contract, delay: Nanos) -> Vec<Scenario> {
    let gate = GateId::at(scenario.gates.len());
    let held = |(at, hold): (usize, Hold)| {
        let step = scenario.steps[at];
        let Action::Submit(id) = step.action else {
            return None;
        };
        let mut held = scenario.clone();
        if held.commands[id.index()].hold.replace(hold).is_some() {
            return None;
        }
        held.steps.insert(
            at + 1,
            Step {
                action: Action::OpenAfter(gate, delay),
                ..step
            },
        );
        Some(tidy(&held)).filter(|held| Plan::new(held, contract).is_ok())
    };
    let holds = |at| [(at, Hold::Before(gate)), (at, Hold::During(gate))];
    (0..scenario.steps.len())
        .flat_map(holds)
        .filter_map(held)
        .collect()
}
