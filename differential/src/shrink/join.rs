//! One scenario after another, as a single scenario.

use super::tidy::{self, tidy};
use inflight_model::{
    BufferId, CommandId, Contract, GateId, GraphId, Position, QueueId, Target, ThreadId,
};
use inflight_scenario::{Action, Op, Scenario, Step};

/// Runs `earlier` to its end, releases its events, queues and buffers, and then runs `later`.
pub(crate) fn join(earlier: &Scenario, later: &Scenario, contract: &Contract) -> Scenario {
    let mut checks = earlier.closing_checks(contract);
    checks.retain(|check| !matches!(check, Action::AwaitCallback(_)));
    // The closing checks name all that is still there.
    let mut releases = Vec::from_iter(checks.iter().filter_map(|check| match *check {
        Action::Status(id, _) => Some(Action::Drop(Target::Event(id))),
        Action::Wait(queue @ Target::Queue(_)) => Some(Action::Drop(queue)),
        Action::Read(span) => Some(Action::Free(span.buffer)),
        _ => None,
    }));
    releases.sort_by_key(|release| !matches!(release, Action::Drop(Target::Event(_))));
    let mut joined = earlier.clone();
    joined
        .steps
        .extend(checks.into_iter().chain(releases).map(|action| Step {
            thread: ThreadId::MAIN,
            action,
            at: Position::default(),
        }));

    let command = |id: &mut CommandId| *id = CommandId::at(id.index() + earlier.commands.len());
    let queue = |id: &mut QueueId| *id = QueueId::at(id.index() + earlier.queues.len());
    let buffer = |id: &mut BufferId| *id = BufferId::at(id.index() + earlier.buffers.len());
    let gate = |id: &mut GateId| *id = GateId::at(id.index() + earlier.gates.len());
    let mut later = later.clone();
    for shifted in &mut later.commands {
        queue(&mut shifted.queue);
        (shifted.after.iter_mut().chain(&mut shifted.reuses)).for_each(command);
        tidy::buffers_of(&mut shifted.op, buffer);
        if let Op::Replay(id) = &mut shifted.op {
            *id = GraphId::at(id.index() + earlier.graphs.len());
        }
    }
    let recorded = later.graphs.iter_mut().flat_map(|graph| &mut graph.ops);
    recorded.for_each(|op| tidy::buffers_of(op, buffer));
    later
        .commands
        .iter_mut()
        .filter_map(tidy::holder)
        .for_each(gate);
    let steps = &mut later.steps;
    (steps
        .iter_mut()
        .filter_map(|it| tidy::command(&mut it.action)))
    .for_each(command);
    (steps
        .iter_mut()
        .filter_map(|it| tidy::queue(&mut it.action)))
    .for_each(queue);
    (steps
        .iter_mut()
        .filter_map(|it| tidy::buffer(&mut it.action)))
    .for_each(buffer);
    (steps.iter_mut().filter_map(|it| tidy::gate(&mut it.action))).for_each(gate);
    joined.queues.extend(later.queues);
    joined.buffers.extend(later.buffers);
    joined.gates.extend(later.gates);
    joined.graphs.extend(later.graphs);
    joined.commands.extend(later.commands);
    joined.steps.extend(later.steps);
    tidy(&joined)
}
