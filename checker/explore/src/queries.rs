//! What waits and queries tell the program.

use crate::{
    commands,
    device::Aim,
    errors::LOST,
    explain,
    findings::Finding,
    log::{Call, Row, Site, Wait},
    polls::Query,
    run::{self, Run},
    search::Resource,
    tasks,
    threads::{Blocker, Stage},
    turns,
};
use inflight_model::{
    Access, CommandId, Kind, QueueId, Status,
    backend::{AsyncError, Error, Result},
};
use inflight_races::{Event, Via};
use smallvec::{SmallVec, smallvec};

/// Asking again after a final result is common, so only this many repeats count as spinning.
const REPEATS_OF_FINAL: u32 = 1_000;

/// Blocks until `command` has finished, for the call at `row`.
pub(crate) fn wait(command: CommandId, row: Row) -> Result<()> {
    let (site, is_free) = run::with(|run| (run.log[row].site, run.device.is_free(command)));
    if !is_free {
        tasks::may_lose_extended(site);
    }
    for is_stalled in [false, true] {
        let blocks = |run: &mut Run| match is_stalled {
            false => !run.device.is_free(command),
            true => choose_stall(run, command),
        };
        if run::with(blocks) {
            turns::block(Blocker::Device(Wait {
                row,
                command,
                is_stalled,
            }));
            // A thread that was unwinding when the run was halted is resumed to finish that.
            if run::with(|run| run.threads.is_halted()) {
                return Err(Error::WouldHang);
            }
        }
    }
    may_lose_work(command, site);
    commands::drive(command, Aim::Finished);
    run::with(|run| {
        run.search.touch(Resource::Errors, Access::Read);
        synchronise(run, command, Via::Wait)
    })
}

fn may_lose_work(command: CommandId, site: Option<Site>) {
    if run::with(|run| run.device.unfinished_part(command).is_some()) {
        tasks::may_lose(site);
    }
}

/// Whether the device stalls a free command that the current thread waits for.
fn choose_stall(run: &mut Run, command: CommandId) -> bool {
    run.settings.branching.stalls && run.device.staller(command).is_some() && {
        observe(run, command);
        run.search.choose(2) == 1
    }
}

/// The step in progress depends on whether `target` has finished, or could have.
fn observe(run: &mut Run, target: CommandId) {
    let queue = run.device.node(target).queue;
    run.search.touch(Resource::Progress(queue), Access::Write);
    run.search.touch(Resource::Holds, Access::Read);
}

/// Orders the current thread after a command that has finished, and tells it of any failure.
fn synchronise(run: &mut Run, command: CommandId, via: Via) -> Result<()> {
    let (by, commands, device) = (run.threads.actor(), smallvec![command], &run.device);
    run.memory.apply(Event::Synchronise { by, commands, via });
    run.polls.reset(Query::Errors(device.node(command).queue));
    // An empty queue says nothing of how its work ended.
    let Some(cause) = device.command(command).cause.filter(|_| via != Via::Empty) else {
        return Ok(());
    };
    (run.errors).observe(device.next_command(), |it| {
        device.node(it).kind == Kind::Kernel
    });
    let reason = match run.errors.reason(cause) {
        Some(reason) => reason,
        None if device.has_failed_gate(cause) => "its gate was failed",
        None => LOST,
    };
    Err(Error::Failed(format!(
        "{}: {reason}",
        explain::name(run, cause)
    )))
}

/// How far `target` has come, as the search chooses.
pub(crate) fn query(query: Query, target: CommandId, site: Site) -> Status {
    may_lose_work(target, Some(site));
    let (chosen, is_starved) = run::with(|run| choose_result(run, query, target, site));
    match chosen {
        Status::Submitted => {}
        Status::Running => commands::drive(target, Aim::Running),
        Status::Complete | Status::Failed => commands::drive(target, Aim::Finished),
    }
    run::with(|run| {
        let status = match chosen {
            Status::Submitted => chosen,
            _ => run.device.status(target),
        };
        run.polls.of(query).has_shown_running |= status == Status::Running;
        let (call, via) = match query {
            Query::IsEmpty(queue) => (Call::IsEmpty(queue, status.is_finished()), Via::Empty),
            _ => (Call::Status(target, status), Via::Status),
        };
        if status.is_finished() {
            _ = synchronise(run, target, via);
            repeat(run, query, REPEATS_OF_FINAL, call, Some(target), site);
        } else if !run.device.is_free(target) {
            repeat(run, query, 0, call, Some(target), site);
        } else if !is_starved {
            run.record(Some(site), call);
        }
        status
    })
}

/// Complete stands for finished either way. Also tells whether the query is starved.
fn choose_result(run: &mut Run, query: Query, target: CommandId, site: Site) -> (Status, bool) {
    run.count_step();
    let awaiting = run.threads.awaiting();
    (awaiting.chose_running, awaiting.branch) = (false, None);
    if run.device.unfinished_part(target).is_none() {
        let queue = run.device.node(target).queue;
        run.search.touch(Resource::Progress(queue), Access::Read);
        return (Status::Complete, false);
    }
    observe(run, target);
    let (counts, is_free) = (*run.polls.of(query), run.device.is_free(target));
    let shows_running = matches!(query, Query::Status(_)) && run.device.can_start(target);
    let possible = [
        (Status::Submitted, !counts.has_shown_running),
        (Status::Running, shows_running),
        (Status::Complete, is_free),
    ];
    let possible: SmallVec<[_; 3]> = possible.into_iter().filter(|it| it.1).collect();
    let asked = if is_free {
        counts.delays
    } else {
        counts.repeats
    };
    let is_open = asked < run.settings.branching.polls;
    let is_starved = !is_open && is_free && run.starves(site, asked);
    let mut at = if is_starved { 0 } else { possible.len() - 1 };
    if is_open {
        let depth = run.search.depth();
        at = run.search.choose_result(possible.len() as u32) as usize;
        let awaiting = run.threads.awaiting();
        awaiting.branch = (at == 0 && run.search.depth() > depth).then_some(depth);
        awaiting.chose_running = at > 0 && possible[at].0 == Status::Running;
    }
    run.seen.long_poll |= !is_open && possible.len() > 1;
    run.polls.of(query).delays += u32::from(is_free && possible[at].0 != Status::Complete);
    (possible[at].0, is_starved)
}

/// Notes a result that only another thread could have changed. So many are `allowed`.
fn repeat(
    run: &mut Run,
    query: Query,
    allowed: u32,
    call: Call,
    target: Option<CommandId>,
    site: Site,
) {
    let (accesses, counts) = (*run.threads.accesses(), run.polls.of(query));
    let has_worked = std::mem::replace(&mut counts.accesses, accesses) != accesses;
    counts.repeats += 1;
    let repeats = counts.repeats;
    if repeats <= allowed.max(run.settings.branching.polls) {
        run.record(Some(site), call);
        return;
    }
    run.seen.long_poll = true;
    let can_change = allowed == 0 && (run.threads.has_several() || run.holding.held().is_some());
    if can_change && run.starves(site, repeats) {
        return;
    }
    run.threads.defer(run.counts.steps);
    // A long loop of host work may ask about finished work in passing.
    let is_in_passing = has_worked && target.is_none_or(|target| run.device.is_free(target));
    if !is_in_passing && run.polls.count_futile() >= run.settings.endless_after {
        let (row, waits) = (run.record(Some(site), call), run.waits());
        run.find(match waits.iter().any(|wait| wait.is_stalled) {
            true => Finding::Deadlock { waits, others: 1 },
            false => Finding::EndlessPoll(row, target),
        });
        run.threads.reach(Stage::Halted);
    }
}

/// A queue with no work at all is empty.
pub(crate) fn query_unused(run: &mut Run, queue: QueueId, site: Site) {
    run.count_step();
    let call = Call::IsEmpty(queue, true);
    repeat(
        run,
        Query::IsEmpty(queue),
        REPEATS_OF_FINAL,
        call,
        None,
        site,
    );
}

pub(crate) fn take_errors(run: &mut Run, queue: QueueId, site: Site) -> Vec<AsyncError> {
    run.count_step();
    run.search.touch(Resource::Errors, Access::Write);
    let errors = run.errors.take(queue, run.device.next_command());
    if errors.is_empty() {
        repeat(
            run,
            Query::Errors(queue),
            0,
            Call::NoErrors(queue),
            None,
            site,
        );
    }
    errors
}
