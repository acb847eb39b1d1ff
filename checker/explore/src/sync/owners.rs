//! The order that comes from the reference count of an [`Arc`](super::Arc).

use super::object::Object;
use crate::{
    run::{self, Run},
    search::Resource,
    threads::Stage,
    turns,
};
use inflight_model::Access;
use inflight_races::{Actor, VectorClock};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, rc::Rc};

/// For each value by its address, what its former owners released, and their clocks then. A host
/// task has none, since a new clock would change which tasks share a thread.
type Former = FxHashMap<usize, (Object, Vec<Option<VectorClock>>)>;

/// Acts on the run, if it has several threads that still go on.
fn among_threads<T>(act: impl FnOnce(&mut Run) -> T) -> Option<T> {
    run::try_with(|run| (run.threads.stage() == Stage::Shared).then(|| act(run))).flatten()
}

fn former() -> Option<Rc<RefCell<Former>>> {
    static OWNERS: Object = Object::new();
    among_threads(|_| ()).and_then(|()| OWNERS.state())
}

/// A count is about to change.
pub(super) fn change() {
    if among_threads(|run| run.settings.branching.owner_turns) == Some(true) {
        turns::pause();
        run::with(|run| {
            run.count_step();
            run.search.touch(Resource::Owners, Access::Write);
        });
    }
}

/// A count is about to be read.
pub(super) fn observe() {
    among_threads(|run| run.seen.owners = true);
    change();
}

/// The current thread lets go of a value that has other owners.
pub(super) fn leave(address: usize) {
    let Some(former) = former() else { return };
    let mut former = former.borrow_mut();
    let (object, clocks) = former.entry(address).or_default();
    clocks.push(run::with(|run| match run.threads.actor() {
        by @ Actor::Thread(_) => run.memory.tick(by).cloned(),
        Actor::Command(_) => None,
    }));
    object.release();
}

/// The current thread is a value's last owner, and goes on to `destroy` it.
pub(super) fn inherit(address: usize, destroy: impl FnOnce()) {
    let Some((object, clocks)) = former().and_then(|it| it.borrow_mut().remove(&address)) else {
        return destroy();
    };
    let is_settled = run::with(|run| {
        let now = run.memory.detector().clock(run.threads.actor());
        let is_before = |then: &Option<VectorClock>| {
            then.as_ref().zip(now).is_some_and(|it| it.0.precedes(it.1))
        };
        run.settings.branching.owner_turns || clocks.iter().all(is_before)
    });
    if is_settled {
        object.acquire();
        return destroy();
    }
    // Another thread could have been last, which shows only if the destructor does something. It
    // may end the run, so the order counts as shown until it has returned.
    let (progress, showed) = run::with(|run| {
        (
            run.progress(),
            std::mem::replace(&mut run.seen.owners, true),
        )
    });
    destroy();
    run::with(|run| run.seen.owners = showed || run.progress() != progress);
}
