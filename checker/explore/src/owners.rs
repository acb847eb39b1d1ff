//! The order that comes from the reference count of an [`Arc`](super::sync::Arc).

use super::{
    footprint::Resource,
    run::{self, Run},
    threads,
};
use inflight_model::{Access, ThreadId};
use inflight_races::VectorClock;
use rustc_hash::FxHashMap;
use shuttle_engine::runtime::execution::ExecutionState;

#[derive(Default)]
pub(super) struct Owners {
    /// For each value by its address, how each thread last let go of it.
    former: FxHashMap<usize, FxHashMap<ThreadId, Departure>>,
    /// Whether the program could tell in which order threads let go.
    pub order_shows: bool,
}

struct Departure {
    /// The thread's own count on shuttle's clock.
    count: u32,
    moment: Option<VectorClock>,
}

/// Acts on the run, if it has several threads that still go on.
fn among_threads<T>(act: impl FnOnce(&mut Run) -> T) -> Option<T> {
    let is_shared = |run: &Run| !run.threads.is_alone() && !run.threads.is_halted();
    run::try_with(|run| is_shared(run).then(|| act(run))).flatten()
}

/// A count is about to change.
pub(super) fn change() {
    if among_threads(|run| run.settings.branching.owner_turns) == Some(true) {
        threads::pause();
        run::with(|run| {
            run.count_step();
            run.footprint.touch(Resource::Owners, Access::Write);
        });
    }
}

/// A count is about to be read.
pub(super) fn observe() {
    among_threads(|run| run.owners.order_shows = true);
    change();
}

/// The current thread lets go of a value that has other owners.
pub(super) fn leave(address: usize) {
    let departure = |run: &mut Run| {
        run.synchronise();
        let thread = run.threads.current;
        let departure = Departure {
            count: ExecutionState::with(|state| state.increment_clock().get(thread.index())),
            moment: run.threads.moment().cloned(),
        };
        let former = run.owners.former.entry(address).or_default();
        former.insert(thread, departure);
    };
    among_threads(departure);
}

/// The current thread is a value's last owner, and goes on to `destroy` it.
pub(super) fn inherit(address: usize, destroy: impl FnOnce()) {
    let contested = among_threads(|run| {
        let former = run.owners.former.remove(&address)?;
        if run.settings.branching.owner_turns {
            let moments = former.into_values().filter_map(|owner| owner.moment);
            run.learn(&moments.collect::<Vec<_>>());
            return None;
        }
        let is_ordered = ExecutionState::with(|state| {
            let clock: &[u32] = &state.current().clock;
            let knows = |thread: &ThreadId| clock.get(thread.index()).copied().unwrap_or(0);
            (former.iter()).all(|(thread, owner)| knows(thread) >= owner.count)
        });
        (!is_ordered).then(|| run.progress())
    });
    // The destructor may end the run, so the order counts as shown until it has returned idle.
    let idle = contested.flatten().map(|progress| {
        let showed = run::with(|run| std::mem::replace(&mut run.owners.order_shows, true));
        (progress, showed)
    });
    destroy();
    if let Some((progress, showed)) = idle {
        run::with(|run| run.owners.order_shows = showed || run.progress() != progress);
    }
}
