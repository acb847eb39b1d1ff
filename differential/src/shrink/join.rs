//! One scenario after another, as a single scenario.

use super::tidy::{self, tidy};
use inflight_model::{BufferId, CommandId, GateId, Position, QueueId, Target, ThreadId};
use inflight_scenario::{Action, Plan, Scenario, Step};

/// Runs `plan` to its end, releases its events, queues and buffers, and then runs `later`.
pub(crate) fn join(plan: &Plan, later: &Scenario) -> Scenario {
    let earlier = plan.scenario();
    // The closing checks name all that is still there.
    let checks = plan.steps()[earlier.steps.len()..].iter();
    let mut releases = Vec::from_iter(checks.filter_map(|check| match check.action {
        Action::Status(id, _) => Some(Action::Drop(Target::Event(id))),
        Action::Wait(queue @ Target::Queue(_)) => Some(Action::Drop(queue)),
        Action::Read(span) => Some(Action::Free(span.buffer)),
        _ => None,
    }));
    releases.sort_by_key(|release| !matches!(release, Action::Drop(Target::Event(_))));
    let releases = releases.into_iter().map(|action| Step {
        thread: ThreadId::MAIN,
        action,
        at: Position::default(),
    });
    let mut joined = earlier.clone();
    joined.steps = plan.steps().iter().copied().chain(releases).collect();

    let command = |id: &mut CommandId| *id = CommandId::at(id.index() + earlier.commands.len());
    let queue = |id: &mut QueueId| *id = QueueId::at(id.index() + earlier.queues.len());
    let buffer = |id: &mut BufferId| *id = BufferId::at(id.index() + earlier.buffers.len());
    let gate = |id: &mut GateId| *id = GateId::at(id.index() + earlier.gates.len());
    for mut shifted in later.commands.iter().cloned() {
        queue(&mut shifted.queue);
        (shifted.after.iter_mut().chain(&mut shifted.reuses)).for_each(command);
        tidy::spans(&mut shifted.op, |span| buffer(&mut span.buffer));
        if let Some(id) = tidy::holder(&mut shifted) {
            gate(id);
        }
        joined.commands.push(shifted);
    }
    for mut step in later.steps.iter().copied() {
        if let Some(id) = tidy::command(&mut step.action) {
            command(id);
        }
        if let Some(id) = tidy::queue(&mut step.action) {
            queue(id);
        }
        if let Some(id) = tidy::buffer(&mut step.action) {
            buffer(id);
        }
        if let Some(id) = tidy::gate(&mut step.action) {
            gate(id);
        }
        joined.steps.push(step);
    }
    joined.queues.extend_from_slice(&later.queues);
    joined.buffers.extend_from_slice(&later.buffers);
    joined.gates.extend_from_slice(&later.gates);
    tidy(&joined)
}
