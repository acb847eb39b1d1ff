//! When commands ran.
//!
//! Asking the driver can cost as much as a launch, so it is put off until stamps are wanted. They
//! are then worked out in the order in which the commands finished, dependencies first.

use super::{
    clock::{Reading, Window},
    core::Core,
    graph::Graph,
    node::{Nodes, Shared},
};
use inflight_model::{Backend, Nanos, Rule, Stamps};
use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

/// Past this many undated commands the sweeper dates the oldest, so that memory stays flat.
pub const MOST_UNDATED: usize = 4_096;

/// What is known about when one command ran.
pub struct Timing {
    pub submit: Nanos,
    /// The answer, which never changes once it is given.
    pub stamps: OnceLock<Stamps>,
    is_wanted: AtomicBool,
    /// The latest end among it and all that it depends on. The graph's lock orders its uses.
    reached: AtomicU64,
}

/// A command that the driver has finished.
pub struct Undated<B: Backend> {
    pub node: Shared<B>,
    pub after: Nodes<B>,
    pub window: Window,
}

impl Timing {
    #[inline]
    pub fn new(submit: Nanos) -> Self {
        Self {
            submit,
            stamps: OnceLock::new(),
            is_wanted: AtomicBool::new(true),
            reached: AtomicU64::new(0),
        }
    }

    /// Whether the stamps have yet to be worked out, and anyone could ask for them.
    #[inline]
    pub fn is_owed(&self) -> bool {
        self.is_wanted.load(Relaxed) && self.stamps.get().is_none()
    }

    /// The command's event has been dropped.
    #[inline]
    pub fn abandon(&self) {
        self.is_wanted.store(false, Relaxed);
    }

    /// Fixes the stamps of a command that the host timed itself.
    pub fn ran(&self, start: Nanos, end: Nanos) {
        self.stamps.get_or_init(|| Stamps {
            submit: Some(self.submit),
            start,
            end,
            error: Nanos(0),
        });
    }
}

impl<B: Backend> Graph<B> {
    /// Passes over the oldest undated commands for as long as nobody could ask about them.
    pub fn skip_unwanted(&mut self) -> Option<&Shared<B>> {
        while !self.undated.front()?.node.owes_stamps() {
            self.date_oldest(None);
        }
        self.undated.front().map(|oldest| &oldest.node)
    }

    fn date_oldest(&mut self, native: Option<&Stamps>) {
        let Some(mut oldest) = self.undated.pop_front() else {
            return;
        };
        let mut reached = Nanos(0);
        while let Some(dependency) = oldest.after.pop() {
            if let Some(timing) = &dependency.timing {
                reached = reached.max(Nanos(timing.reached.load(Relaxed)));
            }
            self.release(dependency);
        }
        if let Some(timing) = &oldest.node.timing {
            if oldest.node.owes_stamps() {
                let (submit, window) = (timing.submit, &oldest.window);
                let stamps = self.clock.place(submit, window, reached, native);
                reached = timing.stamps.get_or_init(|| stamps).end;
            }
            timing.reached.store(reached.0, Relaxed);
        }
        self.release(oldest.node);
    }
}

impl<B: Backend> Core<B> {
    /// Dates the oldest command whose stamps are wanted, and says whether there was one.
    pub fn date_next(self: &Arc<Self>) -> bool {
        let Some(node) = self.update(|graph| graph.skip_unwanted().cloned()) else {
            return false;
        };
        let mut native = node.native().and_then(|e| self.driver.stamps(e).ok());
        if !self.contract.promises(Rule::SubmitInCall) {
            // Without that promise, a submit stamp is no reading of the device's clock.
            native = native.map(|native| Stamps {
                submit: None,
                ..native
            });
        }
        self.update(|graph| {
            // Another thread may have been quicker.
            let oldest = graph.undated.front();
            if oldest.is_some_and(|oldest| Shared::ptr_eq(&oldest.node, &node)) {
                graph.date_oldest(native.as_ref());
            }
        });
        true
    }

    /// Reads the device's clock, unless each command's own submit stamp does that.
    pub fn read_clock(&self) {
        if self.contract.promises(Rule::SubmitInCall) {
            return;
        }
        let before = self.clock.now();
        if let Ok(Some(device)) = self.driver.device_time() {
            let after = self.clock.now();
            self.graph.lock().clock.reading = Some(Reading {
                device,
                before,
                after,
            });
        }
    }
}
