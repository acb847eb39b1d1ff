//! Releases the driver's buffers, kernels and gates on a thread of the pool, because a release may
//! block until the device is idle.

use super::{pool::Pool, sync::Mutex};
use std::sync::{Arc, Weak};

/// The driver's handles that nothing uses.
pub struct Garbage {
    state: Mutex<State>,
    /// Held during a release, so that a thread which needs the memory can wait for it.
    releasing: Mutex<()>,
    pool: Arc<Pool>,
}

#[derive(Default)]
struct State {
    handles: Vec<Box<dyn Send>>,
    has_collector: bool,
    /// Closed gates that may be inside kernels. A release that blocks on one could keep the thread
    /// that would open it out of the driver.
    closed_gates: usize,
}

impl State {
    fn is_due(&self) -> bool {
        !self.handles.is_empty() && self.closed_gates == 0
    }
}

impl Garbage {
    pub fn new(pool: Arc<Pool>) -> Arc<Self> {
        let (state, releasing) = Default::default();
        Arc::new(Self {
            state,
            releasing,
            pool,
        })
    }

    /// Makes `handle` shareable. It becomes garbage after its last user.
    pub fn manage<T: Send>(self: &Arc<Self>, handle: T) -> Arc<Resource<T>> {
        let (handle, garbage) = (Some(handle), Arc::downgrade(self));
        Arc::new(Resource { handle, garbage })
    }

    /// Stops releases until a matching [`resume`](Self::resume).
    pub fn pause(&self) {
        self.state.lock().closed_gates += 1;
    }

    pub fn resume(self: &Arc<Self>) {
        self.update(|state| state.closed_gates -= 1);
    }

    /// Releases the garbage on this thread.
    pub fn collect(&self) {
        self.release_or(|_| ());
    }

    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.is_due() && !std::mem::replace(&mut state.has_collector, true) {
            drop(state);
            let garbage = self.clone();
            let collect = move || while garbage.release_or(|state| state.has_collector = false) {};
            self.pool.run(collect);
        }
    }

    /// Releases the garbage and returns true, or else calls `if_none` under the lock.
    fn release_or(&self, if_none: impl FnOnce(&mut State)) -> bool {
        let _one_at_a_time = self.releasing.lock();
        let mut state = self.state.lock();
        if !state.is_due() {
            if_none(&mut state);
            return false;
        }
        let handles = std::mem::take(&mut state.handles);
        drop(state);
        drop(handles);
        true
    }
}

/// A driver's handle that commands share.
pub struct Resource<T: Send + 'static> {
    /// Present until the drop.
    handle: Option<T>,
    garbage: Weak<Garbage>,
}

impl<T: Send> Resource<T> {
    #[inline]
    pub fn get(&self) -> &T {
        self.handle.as_ref().expect("only the drop takes it")
    }
}

impl<T: Send> Drop for Resource<T> {
    fn drop(&mut self) {
        if let (Some(handle), Some(garbage)) = (self.handle.take(), self.garbage.upgrade()) {
            garbage.update(|state| state.handles.push(Box::new(handle)));
        }
    }
}
