//! Host tasks, and the injected faults that can strike them or any other work.
//!
//! A task has a thread from when it could start. Each thread makes every turn longer, so one that
//! has ended its task waits for another. It takes only a task that follows its last one.

use crate::{
    commands,
    device::{Aim, Released},
    log::{Call, Identity, Site},
    run::{self, Run},
    search::Resource,
    threads::{Blocker, Stage, Switch},
    turns,
};
use inflight_model::{Access, CommandId, Kind, Order, ThreadId};
use inflight_races::{Actor, Event};
use std::{collections::VecDeque, task::Waker};

/// Starts the host tasks that can now start, and wakes the futures that can now end.
#[inline]
pub(crate) fn release(released: Released) {
    if !(released.started.is_empty() && released.wakers.is_empty()) {
        release_all(released);
    }
}

fn release_all(Released { started, wakers }: Released) {
    wakers.into_iter().for_each(Waker::wake);
    let (mut started, mut has_task) = (VecDeque::from(started), false);
    while let Some(id) = started.pop_front() {
        let (kind, label) =
            run::with(|run| (run.device.node(id).kind, run.device.command(id).label));
        if kind == Kind::HostTask {
            has_task = true;
            if !run::with(|run| run.threads.is_halted() || hand_over(run, id)) {
                let thread = spawn(move || work(id));
                run::with(|run| run.threads.assign(thread, id, label));
            }
        } else if run::with(|run| hold(run, label.identity, Some(id))) {
            commands::drive(id, Aim::Begun);
        } else {
            let released = run::with(|run| run.device.end(id));
            released.wakers.into_iter().for_each(Waker::wake);
            started.extend(released.started);
        }
    }
    // A task may overtake the program's own next lines. One that has ended has no more lines.
    if has_task && run::with(|run| run.threads.task(run.threads.current()).is_none()) {
        turns::pause();
    }
}

/// Whether to hold a command or the current thread, to settle a suspect.
pub(crate) fn hold(run: &mut Run, identity: Identity, command: Option<CommandId>) -> bool {
    let holds = run.holding.begin(identity, command);
    if holds && let Ok(mut held) = run.id.shared().held.lock() {
        *held = Some(identity);
        run.threads.reach(Stage::Shared);
    }
    holds
}

/// Starts a thread with no turn for others.
pub(crate) fn spawn(body: impl FnOnce() + Send + 'static) -> ThreadId {
    run::with(|run| run.threads.set_switch(Switch::Keep));
    ThreadId::at(shuttle_std::thread::spawn(body).thread().id().into())
}

/// Gives `task`, which the current thread has released, to a spare thread if one may take it.
fn hand_over(run: &mut Run, task: CommandId) -> bool {
    let (device, node) = (&run.device, run.device.node(task));
    let follows = |&(_, last): &(ThreadId, CommandId)| {
        let mut earlier =
            (node.dependencies.iter().map(|it| Actor::Command(*it))).chain([run.threads.actor()]);
        device.node(last).queue == node.queue && device.order(node.queue) == Order::InOrder
            || earlier.any(|it| run.memory.detector().precedes(Actor::Command(last), it))
    };
    let Some((spare, _)) = run.threads.spares().rfind(follows) else {
        return false;
    };
    run.threads.assign(spare, task, device.command(task).label);
    true
}

fn work(mut task: CommandId) {
    loop {
        let mut released = perform(task);
        // A waker is the user's code, which may need turns.
        released.wakers.drain(..).for_each(Waker::wake);
        run::with(|run| run.threads.block(Some(Blocker::Spare)));
        release(released);
        turns::pause();
        match run::with(|run| run.threads.task(run.threads.current())) {
            Some((next, _)) if next != task => task = next,
            _ => return,
        }
    }
}

/// Runs the body of a host task on the current thread.
fn perform(task: CommandId) -> Released {
    may_lose_extended(run::with(|run| {
        run.log[run.device.command(task).label.row].site
    }));
    commands::drive(task, Aim::Running);
    let (effect, runs) = run::with(|run| {
        let (effect, _) = run.device.take_deferred(task);
        let runs = commands::begin(run, task, &[]);
        run.memory.apply(Event::Unseen(Actor::Command(task)));
        (effect, runs)
    });
    let failure = (runs.then_some(effect)).and_then(|effect| commands::failure(effect.perform()));
    if failure.is_some() {
        run::with(|run| run.search.touch(Resource::Errors, Access::Write));
        turns::pause();
    }
    run::with(|run| {
        run.memory.end_task(task);
        run.search.touch(Resource::Holds, Access::Atomic);
        run.polls.note_change();
        if let Some((error, panic)) = failure {
            run.search.touch(Resource::Errors, Access::Write);
            (run.errors).task_failed(task, run.device.node(task).queue, error, panic);
        }
        run.device.end(task)
    })
}

fn can_fault(run: &Run) -> bool {
    run.errors.injected() < run.settings.branching.faults
}

/// Whether an injected fault strikes here.
#[inline]
pub(crate) fn fault_strikes(run: &mut Run) -> bool {
    let strikes = can_fault(run) && run.search.choose(2) == 1;
    note_fault(run, strikes)
}

#[inline]
fn note_fault(run: &mut Run, strikes: bool) -> bool {
    let access = if strikes { Access::Write } else { Access::Read };
    run.search.touch(Resource::Faults, access);
    if strikes {
        run.errors.count_fault();
    }
    strikes
}

#[inline]
fn can_lose(run: &Run) -> bool {
    run.settings.branching.losses && !run.device.is_lost()
}

/// Lets the device be lost just before a call.
#[inline]
pub(crate) fn may_lose(site: Option<Site>) {
    if run::with(|run| can_lose(run) && fault_strikes(run)) {
        lose(site);
    }
}

/// Whether the device can be lost at a point that the first tokens do not count.
pub(crate) fn offers_loss(run: &mut Run) -> bool {
    let is_offered = run.settings.branching.extended && can_lose(run) && can_fault(run);
    if is_offered {
        run.search.extend();
    }
    is_offered
}

/// As [`may_lose`], at such a point.
pub(crate) fn may_lose_extended(site: Option<Site>) {
    let strikes = |run: &mut Run| {
        let strikes = offers_loss(run) && run.search.choose(2) == 1;
        note_fault(run, strikes)
    };
    if run::with(strikes) {
        lose(site);
    }
}

#[cold]
fn lose(site: Option<Site>) {
    // Work may have finished unobserved. A host task that has returned has.
    for id in run::with(|run| run.device.pending()) {
        let has_finished = |run: &mut Run| {
            let is_summary = run.device.unfinished_part(id) != Some(id);
            let is_over = is_summary || run.device.node(id).kind == Kind::HostTask;
            let is_extended = run.settings.branching.extended;
            if is_extended {
                run.search.extend();
            }
            run.device.is_next(id) && (is_over || is_extended && run.search.choose(2) == 1)
        };
        if run::with(has_finished) {
            commands::drive(id, Aim::Finished);
        }
    }
    release(run::with(|run| {
        run.search.touch(Resource::Device, Access::Write);
        run.record(site, Call::Loss);
        run.device.lose()
    }));
}
