//! The host's side of a gate, the same under every API.

use super::deferred::FreeGuard;
use super::{Deferred, Flag, FlagPool};
use inflight_model::backend::{HostFn, Result};
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;

/// Opens once, and then lets through the host tasks and the device work that watch it.
#[derive(Default)]
pub(crate) struct Latch {
    state: Mutex<State>,
    opened: Condvar,
}

#[derive(Default)]
struct State {
    is_open: bool,
    flag: Option<Flag>,
    guard: Option<FreeGuard>,
}

impl Latch {
    /// The flag that this latch raises, taken from `pool` on first use.
    pub(crate) fn flag(&self, pool: &FlagPool) -> Result<Flag> {
        if let Some(flag) = self.state.lock().flag {
            return Ok(flag);
        }
        // Growing the pool calls the driver, which may block, and opening must not wait for that.
        let fresh = pool.take()?;
        let mut state = self.state.lock();
        if let Some(flag) = state.flag {
            pool.give_back(fresh);
            return Ok(flag);
        }
        if state.is_open {
            fresh.raise();
        }
        Ok(*state.flag.insert(fresh))
    }

    /// Holds back the releases of `deferred` until the latch opens.
    pub(crate) fn guard<T>(&self, deferred: &Deferred<T>) {
        let guard = deferred.guard();
        let mut state = self.state.lock();
        if !state.is_open {
            state.guard = Some(guard);
        }
    }

    /// Opens the latch. Only the first opening runs `tell_driver`.
    pub(crate) fn open(&self, tell_driver: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_open, true) {
            return Ok(());
        }
        if let Some(flag) = state.flag {
            flag.raise();
        }
        self.opened.notify_all();
        let answer = tell_driver();
        state.guard = None;
        answer
    }

    /// Gives the flag back, as the gate is dropped.
    pub(crate) fn retire(&self, pool: &FlagPool) {
        if let Some(flag) = self.state.lock().flag.take() {
            pool.give_back(flag);
        }
    }

    /// A host task that waits for the latch to open, and then runs `body`.
    pub(crate) fn before(self: &Arc<Self>, body: HostFn) -> HostFn {
        let latch = self.clone();
        Box::new(move || {
            latch
                .opened
                .wait_while(&mut latch.state.lock(), |state| !state.is_open);
            body()
        })
    }
}
