//! Changes after which a fault that showed only by luck may show every time.

use super::tidy::tidy;
use inflight_model::Nanos;
use inflight_scenario::{Action, Scenario, Step};

/// The scenario with no delay below `least`.
pub(crate) fn with_longer_delays(scenario: &Scenario, least: Nanos) -> Scenario {
    let mut longer = scenario.clone();
    for step in &mut longer.steps {
        if let Action::OpenAfter(_, delay) | Action::Sleep(delay) = &mut step.action {
            *delay = least.max(*delay);
        }
    }
    longer
}

/// The same, and with a pause before each run of queries, in which a device can get ahead.
pub(crate) fn with_pauses(scenario: &Scenario, pause: Nanos) -> Scenario {
    let is_query = |step: &Step| matches!(step.action, Action::Status(..) | Action::Empty(..));
    let is_pause = |step: &Step| is_query(step) || matches!(step.action, Action::Sleep(_));
    let mut paused = with_longer_delays(scenario, pause);
    for step in std::mem::take(&mut paused.steps) {
        if is_query(&step) && !paused.steps.last().is_none_or(is_pause) {
            let action = Action::Sleep(pause);
            paused.steps.push(Step { action, ..step });
        }
        paused.steps.push(step);
    }
    tidy(&paused)
}
