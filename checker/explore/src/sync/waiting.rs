//! `Condvar`, `Barrier` and `Once`.

use super::{
    locks::{Lock, MutexGuard, map},
    object::Object,
};
use crate::turns::{self, Timeout};
use inflight_model::Access;
use std::{
    panic::Location,
    rc::Rc,
    sync::{self as standard, LockResult},
    time::{Duration, Instant},
};

/// Stands in for [`std::sync::Condvar`]. In a search, no thread wakes without a reason.
#[derive(Debug, Default)]
pub struct Condvar {
    object: Object,
    inner: standard::Condvar,
}

/// Notifications, numbered from 1. Any thread that waited before one may take it.
#[derive(Default)]
struct Notifications {
    count: u64,
    of_one: Vec<u64>,
    last_of_all: u64,
}

/// Stands in for [`std::sync::WaitTimeoutResult`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the wait ended because its time was up.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

type Timed<'a, T> = LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;

impl Condvar {
    /// A condition variable on which nobody waits.
    pub const fn new() -> Self {
        Self {
            object: Object::new(),
            inner: standard::Condvar::new(),
        }
    }

    /// Unlocks, blocks until it is notified, and locks again.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        map(self.wait_for(guard, None), |woken| woken.0)
    }

    /// Waits for as long as `condition` holds.
    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As [`wait`](Self::wait), but it may time out.
    #[track_caller]
    pub fn wait_timeout<'a, T>(&self, guard: MutexGuard<'a, T>, timeout: Duration) -> Timed<'a, T> {
        self.wait_for(guard, Some((timeout, Location::caller())))
    }

    /// As [`wait_while`](Self::wait_while), but it may time out.
    #[track_caller]
    pub fn wait_timeout_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Timed<'a, T> {
        let (started, mut result) = (
            guard.held.is_none().then(Instant::now),
            WaitTimeoutResult(false),
        );
        while condition(&mut guard) {
            if result.timed_out() {
                return Ok((guard, result));
            }
            let left = timeout.saturating_sub(started.map_or(Duration::ZERO, |it| it.elapsed()));
            (guard, result) = self.wait_timeout(guard, left)?;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, timeout: Timeout) -> Timed<'a, T> {
        let MutexGuard { guard, held, of } = guard;
        let (Some(mut held), Some(state)) = (held, self.object.state::<Notifications>()) else {
            let woken = match timeout {
                Some((timeout, _)) => map(self.inner.wait_timeout(guard, timeout), |it| {
                    (it.0, it.1.timed_out())
                }),
                None => map(self.inner.wait(guard), |guard| (guard, false)),
            };
            let held = None;
            return map(woken, |(guard, it)| {
                (MutexGuard { guard, held, of }, WaitTimeoutResult(it))
            });
        };
        held.offers_turn = true;
        drop((guard, held));
        let (since, theirs) = (state.borrow().count, state.clone());
        let is_notified = move || {
            let state = theirs.borrow();
            state.last_of_all > since || state.of_one.last() > Some(&since)
        };
        self.object.touch(Access::Write);
        let is_notified = turns::block_until(is_notified, timeout);
        self.object.touch(Access::Write);
        if is_notified {
            self.object.acquire();
            let mut state = state.borrow_mut();
            if state.last_of_all <= since {
                let oldest = state.of_one.partition_point(|it| *it <= since);
                state.of_one.remove(oldest);
            }
        }
        map(of.lock(), |guard| (guard, WaitTimeoutResult(!is_notified)))
    }

    /// Wakes one waiting thread.
    pub fn notify_one(&self) {
        self.notify(|state| state.of_one.push(state.count));
        self.inner.notify_one();
    }

    /// Wakes every waiting thread.
    pub fn notify_all(&self) {
        self.notify(|state| state.last_of_all = state.count);
        self.inner.notify_all();
    }

    fn notify(&self, note: impl FnOnce(&mut Notifications)) {
        if let Some(state) = self.object.state::<Notifications>() {
            turns::offer();
            self.object.touch(Access::Write);
            self.object.release();
            state.borrow_mut().count += 1;
            note(&mut state.borrow_mut());
        }
    }
}

/// Stands in for [`std::sync::Barrier`].
#[derive(Debug)]
pub struct Barrier {
    object: Object,
    threads: usize,
    inner: standard::Barrier,
}

/// How many threads wait, and what they pass on to one another.
#[derive(Default)]
struct Generation(usize, Rc<Object>);

/// Stands in for [`std::sync::BarrierWaitResult`].
#[derive(Clone, Copy, Debug)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// True for one of the threads that met.
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

impl Barrier {
    /// A barrier at which so many threads meet.
    pub const fn new(threads: usize) -> Self {
        Self {
            object: Object::new(),
            threads,
            inner: standard::Barrier::new(threads),
        }
    }

    /// Blocks until all the threads have come.
    pub fn wait(&self) -> BarrierWaitResult {
        let Some(state) = self.object.state::<Generation>() else {
            return BarrierWaitResult(self.inner.wait().is_leader());
        };
        let is_last = || state.borrow().0 + 1 >= self.threads;
        if is_last() {
            turns::offer();
        }
        let (is_leader, met) = (is_last(), state.borrow().1.clone());
        self.object.touch(Access::Write);
        met.release();
        if is_leader {
            state.take();
        } else {
            state.borrow_mut().0 += 1;
            let own = met.clone();
            turns::block_until(move || !Rc::ptr_eq(&state.borrow().1, &own), None);
        }
        met.acquire();
        BarrierWaitResult(is_leader)
    }
}

/// Stands in for [`std::sync::Once`]. It is new in each run of a search, even in a static.
#[derive(Debug)]
pub struct Once {
    object: Object,
    lock: Lock,
    inner: standard::Once,
}

impl Once {
    /// One that has not been called.
    #[allow(clippy::new_without_default, reason = "as in `std`")]
    pub const fn new() -> Self {
        Self {
            object: Object::new(),
            lock: Lock::new(),
            inner: standard::Once::new(),
        }
    }

    /// Calls `body` unless some call has, and blocks while another is under way.
    pub fn call_once(&self, body: impl FnOnce()) {
        let Some(is_done) = self.object.state::<bool>() else {
            return self.inner.call_once(body);
        };
        if !self.is_completed() {
            let _held = self.lock.take(Access::Write);
            if !*is_done.borrow() {
                body();
                is_done.replace(true);
                self.object.touch(Access::Write);
                self.object.release();
            }
        }
    }

    /// Whether some call has returned.
    pub fn is_completed(&self) -> bool {
        self.object.touch(Access::Read);
        self.object.acquire();
        (self.object.state::<bool>()).map_or_else(|| self.inner.is_completed(), |it| *it.borrow())
    }
}
