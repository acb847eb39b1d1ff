//! The names of things in a report, and its timeline.

use crate::{
    findings::Panic,
    log::{Call, Row},
    run::Run,
    threads::MAIN,
};
use inflight_model::{Access, CommandId, Kind, machine::GateState};
use inflight_races::{Actor, Operation};
use inflight_report::{Step, Timeline};
use std::collections::BTreeSet;

/// A timeline keeps this many rows on each side of a marked one.
const CONTEXT: u32 = 500;

fn noun(kind: Kind) -> String {
    kind.to_string().replace('-', " ")
}

pub(super) fn verb(access: Access) -> &'static str {
    Operation::Access(access.into()).verb()
}

pub(super) fn site(run: &Run, row: Row) -> String {
    run.log[row]
        .site
        .map(ToString::to_string)
        .unwrap_or_default()
}

pub(super) fn row_of(run: &Run, command: CommandId) -> Row {
    run.device.command(command).label.row
}

/// Such as "the copy at src/main.rs:7:5".
pub(crate) fn name(run: &Run, command: CommandId) -> String {
    let kind = run.device.node(command).kind;
    format!("the {} at {}", noun(kind), site(run, row_of(run, command)))
}

/// The rows around `marks`, each of which has any words to add to its row.
pub(super) fn timeline(run: &Run, marks: &[(Row, String)], panic: Option<&Panic>) -> Timeline {
    let end = panic.and_then(|it| it.before).unwrap_or(run.log.next_row());
    let centres = (marks.iter().map(|mark| mark.0)).chain(marks.is_empty().then_some(end));
    let around = |Row(centre)| centre.saturating_sub(CONTEXT)..end.0.min(centre + CONTEXT);
    let kept: BTreeSet<_> = centres.flat_map(around).map(Row).collect();
    let steps = kept.iter().map(|&row| {
        let mark = marks.iter().find(|mark| mark.0 == row);
        let mut text = text(run, row) + mark.map_or("", |mark| &mark.1);
        let next = kept.range(Row(row.0 + 1)..).next();
        if let Some(left_out @ 1..) = next.map(|next| next.0 - row.0 - 1) {
            text += &format!(" (then {left_out} steps left out)");
        }
        let step = Step {
            column: column(run, row),
            text,
            site: site(run, row),
            after: causes(run, row).iter().map(|it| row_of(run, *it)).collect(),
            marked: mark.is_some(),
        };
        (row, step)
    });
    let panic = panic.map(|panic| Step {
        column: "host".into(),
        text: "panic".into(),
        site: panic.site.clone(),
        after: Vec::new(),
        marked: true,
    });
    Timeline::of(steps.chain(panic.map(|step| (end, step))))
}

fn column(run: &Run, row: Row) -> String {
    match (run.log[row].call, run.log[row].by) {
        (Call::Submit(command), _) | (_, Actor::Command(command)) => {
            format!("queue {}", run.device.node(command).queue)
        }
        (_, Actor::Thread(MAIN)) => "host".into(),
        (_, Actor::Thread(thread)) => format!("thread {thread}"),
    }
}

fn causes(run: &Run, row: Row) -> &[CommandId] {
    match &run.log[row].call {
        Call::Submit(command) => &run.device.node(*command).dependencies,
        Call::Wait(command) => std::slice::from_ref(command),
        Call::Status(command, status) if status.is_finished() => std::slice::from_ref(command),
        _ => &[],
    }
}

fn text(run: &Run, row: Row) -> String {
    match run.log[row].call {
        Call::Submit(id) => {
            let node = run.device.node(id);
            let mut text = format!("{} {id}", noun(node.kind));
            let is_foreign = |id: &&CommandId| run.device.node(**id).queue != node.queue;
            for dependency in node.dependencies.iter().filter(is_foreign).take(3) {
                text += &format!(" after {dependency}");
            }
            if let Some(hold) = node.hold {
                text += &format!(" held by {}", hold.gate());
            }
            if run.errors.is_injected(id) {
                text += " (injected fault)";
            }
            text
        }
        Call::Access(buffer, access) => format!("{} {buffer}", verb(access)),
        Call::Wait(command) => format!("waits for {command}"),
        Call::Await(command) => format!("awaits {command}"),
        Call::Finish(queue) => format!("waits for {queue}"),
        Call::Status(command, status) => format!("sees {command} {status}"),
        Call::IsEmpty(queue, true) => format!("sees {queue} empty"),
        Call::IsEmpty(queue, false) => format!("sees {queue} not empty"),
        Call::NoErrors(queue) => format!("sees no errors of {queue}"),
        Call::Settle(gate, GateState::Failed) => format!("fails {gate}"),
        Call::Settle(gate, _) if run.log[row].site.is_none() => format!("drops {gate}"),
        Call::Settle(gate, _) => format!("opens {gate}"),
        Call::Free(buffer) => format!("frees part of {buffer}"),
        Call::Starve => "waits in vain, and gives up".into(),
        Call::RefusedSubmission => "submission refused (injected fault)".into(),
        Call::RefusedAllocation => "allocation refused (injected fault)".into(),
        Call::Loss => "the device is lost (injected fault)".into(),
        Call::RefusedAsLost => "call refused".into(),
    }
}
