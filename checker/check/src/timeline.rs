//! The steps of a replay that matter to a fault, with a column for each queue and thread.

use super::{
    program::Program,
    replay::{Event, Replay},
};
use inflight_model::{CommandId, Target, ThreadId};
use inflight_report::{Step, Timeline};
use inflight_scenario::Action;
use smallvec::SmallVec;

/// Up to this many steps are all shown. Beyond it, only commands that the parties depend on.
const SHORT: usize = 16;

/// The host's steps in the order of `replay`, up to the last of `parties`.
pub(super) fn timeline(program: &Program, replay: &Replay, parties: &[usize]) -> Timeline {
    let begun = replay.events.iter().filter_map(|event| match event {
        Event::Host(cursor) if !cursor.is_waiting() => Some(cursor.step()),
        _ => None,
    });
    let mut steps: Vec<usize> = begun.collect();
    steps.extend((parties.iter()).filter(|&&step| !program.has_begun(&replay.point.host, step)));
    let last = steps.iter().rposition(|step| parties.contains(step));
    steps.truncate(last.map_or(0, |last| last + 1));

    let mut matters = vec![steps.len() <= SHORT; program.places.len()];
    parties.iter().for_each(|&step| matters[step] = true);
    for &step in steps.iter().rev() {
        if matters[step] {
            (sources(program, replay, step).iter()).for_each(|&source| matters[source] = true);
        }
    }
    steps.retain(|&step| matters[step] || !matches!(program.action(step), Action::Submit(_)));

    let scenario = &program.scenario;
    Timeline::of(steps.into_iter().map(|step| {
        let (action, thread) = (program.action(step), program.thread(step));
        let mut text = scenario.action_text(action).to_string();
        let column = match (action, thread) {
            (Action::Submit(id), _) => {
                if thread != ThreadId::MAIN {
                    text = format!("{thread}: {text}");
                }
                let queue = Target::Queue(scenario.command(id).queue);
                format!("queue {}", scenario.name(queue))
            }
            (_, ThreadId::MAIN) => "host".to_owned(),
            _ => format!("thread {thread}"),
        };
        let row = Step {
            column,
            text,
            site: format!("line {}", scenario.steps[step].at.line),
            after: sources(program, replay, step).into_vec(),
            marked: parties.contains(&step),
        };
        (step, row)
    }))
}

/// The steps that `step` directly depends on, waits for or asks about. Of a queue, the latest.
fn sources(program: &Program, replay: &Replay, step: usize) -> SmallVec<[usize; 4]> {
    let (order, action) = (program.order(&replay.point.order), program.action(step));
    let submission = |id: CommandId| program.submissions[id.index()];
    if let Action::Submit(id) = action {
        let node = order.graph.node(id);
        let gate = node.hold.map(|hold| hold.gate().index());
        let dependencies = node.dependencies.iter().copied().map(submission);
        return dependencies
            .chain(gate.and_then(|gate| program.gates.settled_by[gate]))
            .collect();
    }
    let Some(target) = program.awaits(action).or(program.probes(action)) else {
        return SmallVec::new();
    };
    let is_chain = matches!(target, Target::Queue(queue)
        if program.scenario.queues[queue.index()].options.order == inflight_model::Order::InOrder);
    let work = order
        .work(step, target)
        .take(if is_chain { 1 } else { SHORT });
    work.map(submission).collect()
}
