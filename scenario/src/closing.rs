//! The steps that end every scenario.

use crate::syntax::{Action, Op, Scenario, Then};
use inflight_model::{
    BufferId, CommandId, Contract, Feature, GateId, QueueId, Span, Target, Watched,
};

/// Opens each shut gate, waits for each queue, and looks at all that is left.
pub fn closing_checks(scenario: &Scenario, contract: &Contract) -> Vec<Action> {
    let mut gates = vec![true; scenario.gates.len()];
    let mut queues = vec![true; scenario.queues.len()];
    let mut buffers = vec![!scenario.breaks_device(); scenario.buffers.len()];
    let mut events: Vec<bool> = scenario
        .commands
        .iter()
        .map(|command| command.event.is_some())
        .collect();
    scenario
        .commands
        .iter()
        .filter_map(|command| command.reuses)
        .for_each(|old| events[old.index()] = false);
    for step in &scenario.steps {
        match step.action {
            Action::Drop(Target::Queue(queue)) => queues[queue.index()] = false,
            Action::Drop(Target::Event(event)) | Action::Callback(event, Then::Drop) => {
                events[event.index()] = false
            }
            Action::Free(buffer) => buffers[buffer.index()] = false,
            action => {
                if let Some(gate) = action.settles() {
                    gates[gate.index()] = false;
                }
            }
        }
    }
    fn left<T>(flags: &[bool], id: fn(usize) -> T) -> impl Iterator<Item = T> {
        (0..flags.len()).filter(|&at| flags[at]).map(id)
    }
    let (live_queues, live_events) = (
        || left(&queues, QueueId::at),
        || left(&events, CommandId::at),
    );
    let queue_of = |id| scenario.command(id).queue.index();
    let has_stamps = |&id: &CommandId| {
        scenario.queues[queue_of(id)].options.profiling && scenario.command(id).op != Op::Blank
    };
    let throws = scenario
        .commands
        .iter()
        .any(|command| matches!(command.op, Op::HostTask { throws: true, .. }));

    let mut checks: Vec<Action> = left(&gates, GateId::at).map(Action::Open).collect();
    checks.extend(live_queues().map(Target::Queue).map(Action::Wait));
    checks.extend(
        live_events()
            .filter(|&id| !queues[queue_of(id)])
            .map(Target::Event)
            .map(Action::Wait),
    );
    checks.extend(live_events().map(|id| Action::Status(id, None)));
    checks.extend(scenario.steps.iter().filter_map(|step| match step.action {
        Action::Callback(id, _) => Some(Action::AwaitCallback(Watched::Event(id))),
        Action::GateCallback(gate, _) => Some(Action::AwaitCallback(Watched::Gate(gate))),
        _ => None,
    }));
    checks.extend(
        live_queues()
            .filter(|_| contract.has(Feature::Emptiness))
            .map(|id| Action::Empty(id, None)),
    );
    checks.extend(live_events().filter(has_stamps).map(Action::Stamps));
    checks.extend(live_queues().filter(|_| throws).map(Action::Errors));
    checks.extend(
        left(&buffers, BufferId::at)
            .map(|id| Action::Read(Span::new(id, 0..scenario.buffers[id.index()].bytes))),
    );
    checks
}
