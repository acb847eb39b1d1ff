//! What a lock, a channel or an atomic is to the search and to the race detector.

use crate::run;
use inflight_model::Access;
use inflight_races::SignalId;
use std::{
    cell::RefCell,
    rc::Rc,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// An identity, which it gets at its first use in a search. Outside one, its methods do nothing.
#[derive(Debug, Default)]
pub(crate) struct Object(AtomicU64);

impl Object {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    fn id(&self) -> SignalId {
        // The lower numbers are those of gates.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 40);
        if self.0.load(Relaxed) == 0 {
            _ = (self.0).compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        SignalId(self.0.load(Relaxed))
    }

    /// The step in progress depends on it.
    pub fn touch(&self, access: Access) {
        run::try_with(|run| run.search.touch_object(self.id(), access));
    }

    /// Passes on what the current thread is ordered after.
    pub fn release(&self) {
        run::try_with(|run| run.signal(self.id()));
    }

    /// Orders the current thread after every release so far.
    pub fn acquire(&self) {
        run::try_with(|run| run.await_signal(self.id()));
    }

    /// Its state in this run, if there is one. Each run starts afresh, even for a static.
    pub fn state<S: Default + 'static>(&self) -> Option<Rc<RefCell<S>>> {
        let state = run::try_with(|run| {
            let state = run.objects.entry(self.id());
            state
                .or_insert_with(|| Rc::new(RefCell::new(S::default())))
                .clone()
        });
        state?.downcast().ok()
    }
}
