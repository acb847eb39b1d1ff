//! Whose turn it is. Threads are shuttle's coroutines, and the search is its scheduler.

use crate::{
    limits::{self, Limit},
    log::Site,
    run::{self, Run},
    search::Resource,
    threads::{Blocker, SUPERVISOR, Stage, Switch},
};
use inflight_model::{Access, ThreadId};
use shuttle_engine::runtime::{execution::ExecutionState, thread};
use std::{sync::atomic::Ordering::Relaxed, time::Duration};

/// While something is held, spinning threads get this many turns each before it is let go.
const SPINS_WHILE_HELD: usize = 4;

fn switch(why: Switch) {
    let is_halted = run::with(|run| {
        run.threads.set_switch(why);
        run.threads.is_halted()
    });
    // What a halted run leaves behind may be dropped after shuttle has ended.
    if !is_halted || shuttle_engine::current::try_get_current_task().is_some() {
        thread::switch();
    }
}

/// Lets another thread have a turn, at a call of the device.
pub(crate) fn pause() {
    switch(Switch::Pause);
}

/// Lets another thread have a turn, before the current one synchronises.
pub(crate) fn offer() {
    run::with(|run| {
        run.seen.synchronises = true;
        run.search.locate(run.threads.count_call());
    });
    switch(Switch::Synchronise);
}

/// Gives up the turn until `blocker` is out of the way, or the run is halted.
pub(crate) fn block(blocker: Blocker) {
    let why = match blocker {
        Blocker::Until(..) => Switch::Synchronise,
        _ => Switch::Pause,
    };
    run::with(|run| run.threads.block(Some(blocker)));
    switch(why);
    run::with(|run| run.threads.block(None));
}

/// How long a wait may take, and where the program waits.
pub(crate) type Timeout = Option<(Duration, Site)>;

/// Gives up the turn until `is_ready`, and tells whether that came before the time-out.
///
/// A wait times out when no thread can go on. It may also do so at once, as a starved poll.
pub(crate) fn block_until(is_ready: impl Fn() -> bool + Clone + 'static, timeout: Timeout) -> bool {
    if let Some((_, site)) = timeout.filter(|_| !is_ready()) {
        let starves = |run: &mut Run| {
            let count = run.threads.count_yield();
            run.threads.has_several() && run.starves(site, count)
        };
        if run::with(starves) {
            return false;
        }
    }
    let deadline = timeout.map(|it| run::with(|run| run.threads.deadline(it.0)));
    block(Blocker::Until(Box::new(is_ready.clone()), deadline));
    // Only a destructor of a halted run can get here. Shuttle ends it.
    while deadline.is_none() && !is_ready() {
        ExecutionState::with(|state| state.current_mut().block(false));
        thread::switch();
    }
    is_ready()
}

/// The current thread yields at `site`. One that does so again and again lets all others go first.
pub(crate) fn yield_now(site: Site) {
    run::with(|run| {
        let count = run.threads.count_yield();
        if count > run.settings.branching.polls {
            run.seen.long_poll = true;
            if !(run.threads.has_several() && run.starves(site, count)) {
                run.threads.defer(run.counts.steps + 1);
            }
        }
    });
    offer();
}

/// Ends the current thread's step, and chooses which of `runnable` takes the next.
pub(crate) fn next_thread(run: &mut Run, runnable: &[ThreadId]) -> ThreadId {
    let (current, why) = (
        run.threads.current(),
        run.threads.set_switch(Switch::default()),
    );
    run.id.shared().is_alive.store(true, Relaxed);
    (run.id.shared().has_company).store(runnable.len() > 2, Relaxed);
    // The supervisor and the main thread are not counted.
    if run.threads.count() > limits::THREADS + 2 {
        run.exceed(Limit::Threads);
    }
    let next = match (run.threads.stage(), why) {
        (_, Switch::Keep) => current,
        (Stage::Retiring, _) => {
            let mut spares = run.threads.spares().map(|spare| spare.0);
            spares
                .find(|it| runnable.contains(it))
                .unwrap_or(SUPERVISOR)
        }
        (Stage::Halted | Stage::Abandoned, _) => SUPERVISOR,
        (Stage::Alone | Stage::Shared, _) => {
            if why == Switch::Synchronise && current != SUPERVISOR {
                run.threads.reach(Stage::Shared);
                run.count_step();
            }
            choose(run, runnable)
        }
    };
    run.threads.switch_to(next);
    next
}

fn choose(run: &mut Run, runnable: &[ThreadId]) -> ThreadId {
    let Run {
        threads,
        device,
        holding,
        ..
    } = run;
    let held = holding.held();
    let is_blocked = |blocker: &Blocker| match blocker {
        Blocker::Device(wait) => {
            !device.is_free(wait.command)
                || wait.is_stalled && device.staller(wait.command).is_some()
        }
        Blocker::Until(is_ready, _) => !is_ready(),
        Blocker::Held(identity) => held == Some(*identity),
        Blocker::Spare => true,
    };
    let (current, mut ready) = (threads.current(), threads.ready(runnable, is_blocked));
    let keeps_turn = threads.is_starved() || threads.is_in_kernel() || std::thread::panicking();
    if threads.is_halted() {
        return SUPERVISOR;
    } else if keeps_turn && ready.first() == Some(&current) {
        return current;
    } else if ready.is_empty() {
        let spinner = threads.spinner(runnable, is_blocked);
        ready.push(last_resort(run, spinner).unwrap_or(SUPERVISOR));
    }
    if run.settings.branching.faults > 0 {
        run.search.touch(Resource::Device, Access::Read);
    }
    // What a host task shares with the program's own lines cannot be seen.
    let is_opaque = |id| run.settings.task_orders && run.threads.task(id).is_some();
    let next = (run.search).choose_thread(&ready, is_opaque, |id| run.threads.position(id));
    if is_opaque(next) {
        run.search.touch(Resource::Undeclared, Access::Write);
    }
    next
}

/// Who goes when every thread is blocked or spinning.
fn last_resort(run: &mut Run, spinner: Option<ThreadId>) -> Option<ThreadId> {
    if run.holding.held().is_some() {
        return spinner
            .filter(|_| run.holding.count_spin() <= SPINS_WHILE_HELD * run.threads.count());
    }
    let (row, spins) = (run.log.next_row().0, &mut run.counts.spins);
    *spins = (row, if spins.0 == row { spins.1 + 1 } else { 1 });
    if spinner.is_some() && spins.1 < run.settings.endless_after / 2 {
        return spinner;
    }
    spins.1 = 0;
    run.threads.time_out().or(spinner)
}
