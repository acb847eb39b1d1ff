//! Mends a scenario that has lost steps, and takes out what is no longer used.

use crate::names;
use inflight_model::{BufferId, CommandId, GateId, GraphId, Hold, QueueId, Span, Target, ThreadId};
use inflight_scenario::{
    Action, BufferDecl, Command, GraphDecl, Op, QueueDecl, Scenario, Step, Then,
};

/// New numbers for the entries of a table, in the order of their first use.
#[derive(Default)]
struct Numbering(Vec<usize>);

impl Numbering {
    fn get(&self, old: usize) -> Option<usize> {
        self.0.iter().position(|&used| used == old)
    }

    fn keep(&mut self, old: usize) -> usize {
        self.get(old).unwrap_or_else(|| {
            self.0.push(old);
            self.0.len() - 1
        })
    }
}

/// Calls `visit` on each range of an operation.
pub(super) fn spans(op: &mut Op, visit: impl FnMut(&mut Span)) {
    let spans = match op {
        Op::Kernel { input, output, .. } | Op::HostTask { input, output, .. } => {
            [input.as_mut(), output.as_mut()]
        }
        Op::Copy { from, to } => [Some(from), Some(to)],
        Op::Fill { to, .. } | Op::Map(to) => [Some(to), None],
        Op::Marker | Op::Barrier | Op::Blank | Op::Unmap(_) | Op::Prefetch | Op::Replay(_) => {
            [None, None]
        }
    };
    spans.into_iter().flatten().for_each(visit);
}

/// Calls `visit` on each buffer that an operation names.
pub(super) fn buffers_of(op: &mut Op, mut visit: impl FnMut(&mut BufferId)) {
    match op {
        Op::Unmap(buffer) => visit(buffer),
        _ => spans(op, |span| visit(&mut span.buffer)),
    }
}

/// The queue that an action other than a submission names.
pub(super) fn queue(action: &mut Action) -> Option<&mut QueueId> {
    match action {
        Action::Flush(queue)
        | Action::Empty(queue, _)
        | Action::Errors(queue)
        | Action::Wait(Target::Queue(queue))
        | Action::Poll(Target::Queue(queue))
        | Action::Drop(Target::Queue(queue)) => Some(queue),
        _ => None,
    }
}

/// The command that an action submits, or whose event it names.
pub(super) fn command(action: &mut Action) -> Option<&mut CommandId> {
    match action {
        Action::Submit(id)
        | Action::Status(id, _)
        | Action::Stamps(id)
        | Action::Callback(id, _)
        | Action::Receive(id)
        | Action::Wait(Target::Event(id))
        | Action::Poll(Target::Event(id))
        | Action::Drop(Target::Event(id)) => Some(id),
        _ => None,
    }
}

/// The buffer that an action other than a submission names.
pub(super) fn buffer(action: &mut Action) -> Option<&mut BufferId> {
    match action {
        Action::Read(Span { buffer, .. })
        | Action::Write(Span { buffer, .. }, _)
        | Action::Free(buffer) => Some(buffer),
        _ => None,
    }
}

/// The gate that an action names.
pub(super) fn gate(action: &mut Action) -> Option<&mut GateId> {
    match action {
        Action::Open(gate)
        | Action::OpenAfter(gate, _)
        | Action::Fail(gate)
        | Action::GateCallback(gate, _)
        | Action::Callback(_, Then::Open(gate)) => Some(gate),
        _ => None,
    }
}

/// The gate that holds a command.
pub(super) fn holder(command: &mut Command) -> Option<&mut GateId> {
    let (Hold::Before(gate) | Hold::During(gate)) = command.hold.as_mut()?;
    Some(gate)
}

/// `scenario` without the commands that no step submits and all that refers to them, with its
/// queues, buffers, gates, graphs and threads numbered and named afresh.
pub(super) fn tidy(scenario: &Scenario) -> Scenario {
    let [
        mut commands,
        mut queues,
        mut buffers,
        mut gates,
        mut graphs,
        mut threads,
    ] = std::array::from_fn(|_| Numbering::default());
    threads.keep(ThreadId::MAIN.index());
    let mut tidy = Scenario::default();
    for step in &scenario.steps {
        if let Action::GateCallback(gate, _) = step.action {
            gates.keep(gate.index());
        }
        let Action::Submit(id) = step.action else {
            continue;
        };
        let mut command = scenario.command(id).clone();
        let renumber = |id: CommandId| commands.get(id.index()).map(CommandId::at);
        command.after = command.after.into_iter().filter_map(renumber).collect();
        command.reuses = command.reuses.and_then(renumber);
        let at = commands.keep(id.index());
        command.event = command.event.map(|_| names::event(at));
        command.queue = QueueId::at(queues.keep(command.queue.index()));
        let mut keep = |buffer: &mut BufferId| *buffer = BufferId::at(buffers.keep(buffer.index()));
        buffers_of(&mut command.op, &mut keep);
        if let Op::Replay(graph) = &mut command.op {
            let mut ops = scenario.graphs[graph.index()].ops.clone();
            ops.iter_mut().for_each(|op| buffers_of(op, &mut keep));
            *graph = GraphId::at(graphs.keep(graph.index()));
            if graph.index() == tidy.graphs.len() {
                let (name, queue) = (names::graph(graph.index()), command.queue);
                tidy.graphs.push(GraphDecl { name, queue, ops });
            }
        }
        if let Some(gate) = holder(&mut command) {
            *gate = GateId::at(gates.keep(gate.index()));
        }
        tidy.commands.push(command);
    }

    let renumber = |step: &Step| {
        let mut action = step.action;
        if let Some(id) = command(&mut action) {
            *id = CommandId::at(commands.get(id.index())?);
        }
        if let Some(queue) = queue(&mut action) {
            *queue = QueueId::at(queues.keep(queue.index()));
        }
        if let Some(gate) = gate(&mut action) {
            *gate = GateId::at(gates.get(gate.index())?);
        }
        if let Some(buffer) = buffer(&mut action) {
            *buffer = BufferId::at(buffers.keep(buffer.index()));
        }
        let thread = ThreadId::at(threads.keep(step.thread.index()));
        Some(Step {
            thread,
            action,
            ..*step
        })
    };
    tidy.steps = scenario.steps.iter().filter_map(renumber).collect();

    let queue = |(at, &old): (usize, &usize)| QueueDecl {
        name: names::queue(at),
        ..scenario.queues[old]
    };
    let buffer = |(at, &old): (usize, &usize)| BufferDecl {
        name: names::buffer(at),
        ..scenario.buffers[old]
    };
    tidy.queues = queues.0.iter().enumerate().map(queue).collect();
    tidy.buffers = buffers.0.iter().enumerate().map(buffer).collect();
    tidy.gates = (0..gates.0.len()).map(names::gate).collect();
    tidy.number_lines();
    tidy
}
