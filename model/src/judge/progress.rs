//! The rules on calls that were refused, blocked, hung or crashed.

use super::{
    bounds::Bounds,
    failures::killer,
    finding::Findings,
    index::{Command, Index},
};
use crate::{
    Flushing, Kind, QueueId, Rule, Target,
    history::{Call, Stalled, Trouble},
};
use rustc_hash::FxHashSet;

pub(super) fn check(index: &Index, bounds: &Bounds, findings: &mut Findings) {
    for (record, call) in index.calls() {
        let Call::Trouble { trouble, .. } = call else {
            continue;
        };
        let healthy = index.is_healthy(record);
        let mut add = |rule| findings.add(rule, &[record], "{0}");
        match trouble {
            Trouble::Refused(_) if healthy => add(Rule::ValidCallSucceeds),
            Trouble::RefusedZeroBytes(_) if healthy => add(Rule::ZeroBytesAccepted),
            // Allowed, but the run ends there, so it must not read as a clean one.
            Trouble::Refused(_) | Trouble::RefusedZeroBytes(_) => {
                findings.add_excused(Rule::ValidCallSucceeds, &[record], "after a failure, {0}");
            }
            Trouble::Failed(_) | Trouble::Hung(Stalled::Callback(_)) => {}
            Trouble::Blocked(Stalled::Submit) => add(Rule::SubmitReturns),
            Trouble::Blocked(_) => findings.add_excused(Rule::ValidCallSucceeds, &[record], "{0}"),
            &Trouble::Hung(Stalled::Wait(Target::Event(id)))
                if let Some(failing) = killer(index, id) =>
            {
                // OpenCL terminates the commands that are enqueued when a user event fails. Of a
                // later one it says only that it must not run.
                let was_waiting = index.precedes(index.command(id).record, failing);
                if was_waiting || index.contract.survives_failure {
                    add(Rule::FailedGateKills);
                } else {
                    findings.add_excused(
                        Rule::FailedGateKills,
                        &[failing, record],
                        "after {0}, {1}",
                    );
                }
            }
            Trouble::Hung(_) | Trouble::Crashed(_)
                if !healthy && !index.contract.survives_failure =>
            {
                findings.add_excused(Rule::ValidCallSucceeds, &[record], "after a failure, {0}");
            }
            Trouble::Crashed(_) => add(Rule::ValidCallSucceeds),
            Trouble::Hung(stalled) => check_hang(index, bounds, record, *stalled, findings),
        }
    }
}

fn check_hang(
    index: &Index,
    bounds: &Bounds,
    record: usize,
    stalled: Stalled,
    findings: &mut Findings,
) {
    let contract = index.contract;
    let earlier = || {
        index
            .commands
            .iter()
            .filter(|command| index.begin(command.record) < index.end(record))
    };
    let mut excuse = |rule, other: &Command, template| {
        findings.add_excused(rule, &[record, other.record], template)
    };
    let is_shut = |command: &&Command| {
        command.submit.hold.is_some_and(|hold| {
            index
                .settlements
                .get(&hold.gate())
                .is_none_or(|&opening| index.begin(opening) > index.end(record))
        })
    };
    if let Some(held) = earlier().find(is_shut) {
        return excuse(Rule::Deadlock, held, "{0}, but a shut gate still held {1}");
    }
    let (Stalled::Wait(target) | Stalled::Poll(target)) = stalled else {
        let rule = if stalled == Stalled::Submit && contract.promises(Rule::SubmitReturns) {
            Rule::SubmitReturns
        } else {
            Rule::ValidCallSucceeds
        };
        return findings.add(rule, &[record], "{0}");
    };

    let queue = queue_of(index, target);
    let flushes = last_flushes(index, record);
    let unflushed = |command: &&Command| {
        let flush = flushes[index.queue(command.submit.queue)];
        contract.flushing != Flushing::AtSubmit
            && command.submit.kind != Kind::Blank
            && flush.is_none_or(|flush| !index.precedes(command.record, flush))
    };
    let linked = linked_dependencies(index, queue, record);
    let is_wait = matches!(stalled, Stalled::Wait(_));
    if let Some(other) = linked
        .iter()
        .copied()
        .filter(|other| other.submit.queue != queue || !is_wait)
        .find(unflushed)
        .filter(|_| contract.flushing == Flushing::OwnQueue)
    {
        return excuse(Rule::Deadlock, other, "{0}, but nothing had flushed {1}");
    }
    let polled = |command: &&Command| match target {
        Target::Event(id) => command.submit.id == id,
        Target::Queue(id) => command.submit.queue == id,
    };
    if let Some(other) = earlier()
        .filter(polled)
        .find(unflushed)
        .filter(|_| !is_wait)
    {
        return excuse(Rule::EndlessPoll, other, "{0}, but nothing had flushed {1}");
    }

    let thrower = earlier()
        .find(|command| command.submit.kind == Kind::HostTask && command.submit.fails)
        .map(|command| command.record);
    let (rule, other) = match (thrower, early_drop(index, bounds, record)) {
        (Some(thrower), _) if contract.promises(Rule::ThrowCompletes) => {
            (Rule::ThrowCompletes, Some(thrower))
        }
        (_, Some(dropped)) => (Rule::DropKeepsWork, Some(dropped)),
        _ if !linked.is_empty()
            && contract.flushing == Flushing::OwnQueue
            && contract.promises(Rule::LinkedQueuesProgress) =>
        {
            (Rule::LinkedQueuesProgress, None)
        }
        _ if is_wait => (Rule::WaitDrives, None),
        _ if contract.flushing == Flushing::AtSubmit => (Rule::PollDrives, None),
        _ => (Rule::FlushDrives, None),
    };
    let links = || {
        earlier()
            .filter(polled)
            .map(|command| command.record)
            .collect()
    };
    match other {
        Some(other) => findings.add_linked(rule, &[other, record], "after {0}, {1}", links),
        None => findings.add_linked(rule, &[record], "{0}", links),
    }
}

fn queue_of(index: &Index, target: Target) -> QueueId {
    match target {
        Target::Queue(queue) => queue,
        Target::Event(id) => index.command(id).submit.queue,
    }
}

/// For each queue, the last call to flush it before `record` was given up.
fn last_flushes(index: &Index, record: usize) -> Vec<Option<usize>> {
    let mut flushes = vec![None; index.queues.len()];
    for at in index
        .points
        .iter()
        .filter(|point| !point.is_end())
        .map(|point| point.record())
        .filter(|&at| index.end(at) < index.end(record))
    {
        let queue = match *index.call(at) {
            Call::Flush(queue) => queue,
            Call::Wait { on, .. } => queue_of(index, on),
            Call::Drop(Target::Queue(queue)) if index.contract.release_flushes() => queue,
            _ => continue,
        };
        flushes[index.queue(queue)] = Some(at);
    }
    flushes
}

/// The commands that `queue`, or a queue that it waits for, waits for across queues.
fn linked_dependencies<'a>(
    index: &'a Index,
    queue: QueueId,
    record: usize,
) -> Vec<&'a Command<'a>> {
    let mut queues = FxHashSet::from_iter([queue]);
    let mut linked = Vec::new();
    for point in index
        .points
        .iter()
        .rev()
        .filter(|point| !point.is_end() && index.begin(point.record()) < index.end(record))
    {
        if let Call::Submit(submit) = index.call(point.record())
            && queues.contains(&submit.queue)
        {
            for dependency in submit
                .after
                .iter()
                .map(|&id| index.command(id))
                .filter(|other| other.submit.queue != submit.queue)
            {
                queues.insert(dependency.submit.queue);
                linked.push(dependency);
            }
        }
    }
    linked
}

/// A release, before `record`, of an event or a queue whose work was not known to have finished.
fn early_drop(index: &Index, bounds: &Bounds, record: usize) -> Option<usize> {
    let drops = index.calls().filter(|(at, _)| {
        index.contract.promises(Rule::DropKeepsWork) && index.precedes(*at, record)
    });
    drops
        .filter_map(|(at, call)| {
            if let Call::Drop(target) = call {
                Some((at, *target))
            } else {
                None
            }
        })
        .find_map(|(at, target)| {
            let unfinished = |slot: usize| bounds.finished[slot].by > index.begin(at);
            match target {
                Target::Event(id) => unfinished(index.slot(id)),
                Target::Queue(queue) => (0..index.commands.len())
                    .any(|slot| index.commands[slot].submit.queue == queue && unfinished(slot)),
            }
            .then_some(at)
        })
}
