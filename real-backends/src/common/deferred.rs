//! The one way in which a backend releases an object later than its handle's drop.
//!
//! An object waits for three things. Its commands must have finished, where the API counts no
//! references. The releasing thread must not be in a host task, which may not call the driver. And
//! no closed gate may hold a command, where a release would block on that (CUDA) or is undefined
//! (OpenCL).

use super::in_host_task;
use parking_lot::Mutex;
use std::{collections::VecDeque, sync::Arc};

/// Work of the device that an object must outlive.
pub(crate) trait Pending {
    /// Whether the work is known to have ended. It does not block.
    fn is_finished(&mut self) -> bool;
}

impl Pending for () {
    fn is_finished(&mut self) -> bool {
        true
    }
}

impl<P: Pending> Pending for Vec<P> {
    fn is_finished(&mut self) -> bool {
        while self.pop_if(P::is_finished).is_some() {}
        self.is_empty()
    }
}

/// Adds a command to those that use some memory. Finished ones are forgotten at a constant cost for
/// each. Below 64 none is queried, so a short program's driver sees no query that it did not make.
pub(crate) fn add_use<P: Pending>(uses: &Mutex<Vec<P>>, command: P) {
    let uses = &mut *uses.lock();
    if uses.len() >= 64 && uses.len() == uses.capacity() {
        uses.retain_mut(|command| !command.is_finished());
        uses.reserve(uses.len());
    }
    uses.push(command);
}

/// The objects that wait to be released, each with its pending work.
pub(crate) struct Deferred<T, P = ()> {
    waiting: Mutex<VecDeque<(T, P)>>,
    /// Locked during a release, so that no guard is made in the middle of one.
    guards: Mutex<Arc<()>>,
}

/// Nothing is released while one of these exists.
pub(crate) struct FreeGuard(#[expect(dead_code, reason = "only counted")] Arc<()>);

impl<T, P> Default for Deferred<T, P> {
    fn default() -> Self {
        let (waiting, guards) = Default::default();
        Self { waiting, guards }
    }
}

impl<T, P: Pending> Deferred<T, P> {
    /// Keeps `object` for a [`sweep`](Self::sweep) after `work` has finished.
    pub(crate) fn push(&self, object: T, work: P) {
        self.waiting.lock().push_back((object, work));
    }

    /// Stops releases until the result is dropped.
    pub(crate) fn guard(&self) -> FreeGuard {
        FreeGuard(self.guards.lock().clone())
    }

    /// Whether a release may have to wait now.
    pub(crate) fn is_guarded(&self) -> bool {
        self.guards
            .try_lock()
            .is_none_or(|guards| Arc::strong_count(&guards) > 1)
    }

    /// Releases what can be released, oldest first, and gives up after two objects that are in use.
    pub(crate) fn sweep(&self, release: impl FnMut(T, P)) {
        self.sweep_past(2, release);
    }

    /// As [`sweep`](Self::sweep), giving up after `most_busy` objects.
    pub(crate) fn sweep_past(&self, most_busy: usize, mut release: impl FnMut(T, P)) {
        let Some(_alone) = self
            .guards
            .try_lock()
            .filter(|guards| Arc::strong_count(guards) == 1 && !in_host_task())
        else {
            return;
        };
        let mut busy = Vec::new();
        while busy.len() < most_busy {
            let Some((object, mut work)) = self.waiting.lock().pop_front() else {
                break;
            };
            if work.is_finished() {
                release(object, work);
            } else {
                busy.push((object, work));
            }
        }
        self.waiting.lock().extend(busy);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.lock().is_empty()
    }

    /// Takes all that is waiting, for a device that is closing.
    pub(crate) fn take(&mut self) -> Vec<(T, P)> {
        self.waiting.get_mut().drain(..).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    impl Pending for &Cell<bool> {
        fn is_finished(&mut self) -> bool {
            self.get()
        }
    }

    #[test]
    fn nothing_is_released_until_the_last_guard_is_dropped() {
        let (deferred, mut released) = (Deferred::default(), Vec::new());
        let guards = [deferred.guard(), deferred.guard()];
        deferred.push(7, ());
        for guard in guards {
            deferred.sweep(|object, ()| released.push(object));
            assert!(released.is_empty());
            drop(guard);
        }
        deferred.sweep(|object, ()| released.push(object));
        assert_eq!(released, [7]);
    }

    #[test]
    fn memory_outlives_its_oldest_command_and_ended_ones_are_forgotten() {
        let (slow, quick) = (Cell::new(false), Cell::new(true));
        let (uses, deferred, mut freed) = (Mutex::default(), Deferred::default(), Vec::new());
        add_use(&uses, &slow);
        (0..10_000).for_each(|_| add_use(&uses, &quick));
        assert!(uses.lock().len() <= 128);
        deferred.push('m', uses.into_inner());
        deferred.sweep(|memory, _| freed.push(memory));
        assert_eq!(freed, []);
        slow.set(true);
        deferred.sweep(|memory, _| freed.push(memory));
        assert_eq!(freed, ['m']);
    }
}
