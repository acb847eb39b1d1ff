//! The layer's only source of locks, atomics and threads. The proofs swap in loom's.

#[cfg(inflight_loom)]
use loom as base;
#[cfg(not(inflight_loom))]
use std as base;

pub use base::{
    sync::{
        MutexGuard,
        atomic::{AtomicBool, AtomicU8},
    },
    thread,
};
use std::{sync::PoisonError, time::Duration};

/// A mutex that ignores poisoning: no user's code runs under the layer's locks.
#[derive(Default)]
pub struct Mutex<T>(base::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(base::sync::Mutex::new(value))
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The condition variable of a [`Mutex`].
#[derive(Default)]
pub struct Condvar(base::sync::Condvar);

impl Condvar {
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    /// Also tells whether the time ran out, which under loom it never does.
    pub fn wait_at_most<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Duration,
    ) -> (MutexGuard<'a, T>, bool) {
        let woken = self.0.wait_timeout(guard, limit);
        let (guard, result) = woken.unwrap_or_else(PoisonError::into_inner);
        (guard, result.timed_out())
    }

    /// Releases the lock for about `pause`, or until notified. Loom has no clock, so it yields.
    pub fn doze<T>(&self, guard: MutexGuard<'_, T>, pause: Duration) {
        if cfg!(inflight_loom) {
            drop(guard);
            thread::yield_now();
        } else {
            drop(self.wait_at_most(guard, pause));
        }
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
