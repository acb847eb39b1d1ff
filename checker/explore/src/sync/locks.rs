//! Shuttle's mutex, with no turn for other threads before an unlock.
//!
//! An unlock commutes with everything but a `try_lock`, and leaving its turn out makes searches
//! smaller by orders of magnitude. A program that calls `try_lock` is searched again with it in.

use crate::run;
use shuttle_std::sync as shuttle;
use std::{
    ops::{Deref, DerefMut},
    sync::{LockResult, PoisonError, TryLockError, TryLockResult},
};

/// Stands in for [`std::sync::Mutex`].
#[derive(Debug, Default)]
pub struct Mutex<T: ?Sized>(shuttle::Mutex<T>);

/// Stands in for [`std::sync::MutexGuard`].
#[derive(Debug)]
pub struct MutexGuard<'a, T: ?Sized> {
    /// Dropped first, so that it speaks for the unlock.
    unlock: Unlock,
    guard: shuttle::MutexGuard<'a, T>,
}

/// Stands in for [`std::sync::Condvar`], without the waits that time out.
#[derive(Debug, Default)]
pub struct Condvar(shuttle::Condvar);

#[derive(Debug)]
struct Unlock;

impl Drop for Unlock {
    fn drop(&mut self) {
        run::try_with(run::Run::skip_turn_of_unlock);
    }
}

fn guard<T: ?Sized>(guard: shuttle::MutexGuard<'_, T>) -> MutexGuard<'_, T> {
    MutexGuard {
        unlock: Unlock,
        guard,
    }
}

fn locked<T: ?Sized>(
    result: LockResult<shuttle::MutexGuard<'_, T>>,
) -> LockResult<MutexGuard<'_, T>> {
    result
        .map(guard)
        .map_err(|poison| PoisonError::new(guard(poison.into_inner())))
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(shuttle::Mutex::new(value))
    }

    /// The value inside.
    pub fn into_inner(self) -> LockResult<T> {
        self.0.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Blocks until it has the lock.
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        locked(self.0.lock())
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        run::try_with(|run| run.unlocks_show = true);
        match self.0.try_lock() {
            Ok(taken) => Ok(guard(taken)),
            Err(TryLockError::Poisoned(poison)) => Ok(locked(Err(poison))?),
            Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
        }
    }

    /// The value inside, with no locking.
    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.0.get_mut()
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

impl Condvar {
    /// A condition variable on which nobody waits.
    pub const fn new() -> Self {
        Self(shuttle::Condvar::new())
    }

    /// Unlocks, blocks until it is notified, and locks again.
    pub fn wait<'a, T>(&self, held: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let MutexGuard { unlock, guard } = held;
        std::mem::forget(unlock);
        locked(self.0.wait(guard))
    }

    /// Waits for as long as `condition` holds.
    pub fn wait_while<'a, T>(
        &self,
        mut held: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut held) {
            held = self.wait(held)?;
        }
        Ok(held)
    }

    /// Wakes one waiting thread.
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiting thread.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
