//! The runtime's handles. Dropping one never blocks, cancels nothing and frees nothing in use.

use super::{
    core::Core,
    garbage::Resource,
    graph::Action,
    node::{Nodes, Outcome, Phase, QueueKey, Shared},
    sync::Mutex,
    work::NativeGate,
};
use inflight_model::{
    Backend, Place,
    backend::{Error, Result},
};
use std::sync::{Arc, Weak};

/// A queue of a [`Runtime`](super::Runtime).
pub struct Queue<B: Backend> {
    pub(super) core: Arc<Core<B>>,
    pub(super) key: QueueKey,
    pub(super) profiling: bool,
}

impl<B: Backend> Drop for Queue<B> {
    fn drop(&mut self) {
        self.core
            .update(|graph, queues| queues.close(graph, self.key));
    }
}

/// An event of a [`Runtime`](super::Runtime).
pub struct Event<B: Backend> {
    pub(super) node: Shared<B>,
    /// Tells its runtime from any other.
    pub(super) owner: u64,
}

impl<B: Backend> Drop for Event<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(timing) = &self.node.timing {
            timing.abandon();
        }
    }
}

/// A buffer of a [`Runtime`](super::Runtime).
pub struct Buffer<B: Backend> {
    pub(super) native: Arc<Resource<B::Buffer>>,
    pub(super) place: Place,
    pub(super) bytes: usize,
    pub(super) core: Weak<Core<B>>,
}

impl<B: Backend> AsRef<Arc<Resource<B::Buffer>>> for Buffer<B> {
    fn as_ref(&self) -> &Arc<Resource<B::Buffer>> {
        &self.native
    }
}

impl<B: Backend> Drop for Buffer<B> {
    fn drop(&mut self) {
        if Arc::strong_count(&self.native) > 1
            && let Some(core) = self.core.upgrade()
        {
            core.update(|graph, queues| queues.start_polling(graph));
        }
    }
}

/// A gate of a [`Runtime`](super::Runtime). The driver gets one only if it is put in a kernel.
pub struct Gate<B: Backend> {
    pub(super) node: Shared<B>,
    native: Mutex<Option<NativeGate<B>>>,
    pub(super) core: Arc<Core<B>>,
}

impl<B: Backend> Gate<B> {
    pub(super) fn new(core: Arc<Core<B>>) -> Self {
        let node = core.update(|graph, _| graph.add(None, None, Action::Nothing, Nodes::new()));
        Self {
            node,
            native: Mutex::new(None),
            core,
        }
    }

    /// The driver's gate to put inside a kernel, unless this one is no longer closed.
    pub(super) fn for_kernel(&self) -> Result<Option<NativeGate<B>>> {
        let mut native = self.native.lock();
        if native.is_none() && self.node.phase() == Phase::Deferred {
            *native = Some(
                self.core
                    .garbage()
                    .manage(self.core.driver().create_gate()?),
            );
            self.core.garbage().pause();
        }
        Ok(native.clone())
    }

    /// Opens or fails the gate, if it is closed.
    pub(super) fn finish(&self, outcome: Outcome) -> Result<()> {
        let mut native = self.native.lock();
        if native.is_some() && outcome.is_err() {
            return Err(Error::Unsupported("failing a gate inside a kernel".into()));
        }
        let opened = native.take().map_or(Ok(()), |gate| {
            let opened = self.core.driver().open_gate(gate.get());
            self.core.garbage().resume();
            opened
        });
        self.core.update(|graph, queues| {
            if !self.node.is_finished() {
                if let Err(why) = outcome {
                    self.node.set_error(why);
                }
                queues.finish(graph, self.node.slot);
            }
            // Unlocked here, so that no user's destructor or waker runs under it.
            drop(native);
        });
        opened
    }
}

impl<B: Backend> Drop for Gate<B> {
    fn drop(&mut self) {
        if !self.node.is_finished() {
            drop(self.finish(Ok(())));
        }
    }
}

/// Its drop waits for all that has been submitted, or the process might end with work that only
/// the runtime's threads know of, and with those threads inside the driver.
pub(super) struct Drain<B: Backend>(pub Arc<Core<B>>);

impl<B: Backend> Drop for Drain<B> {
    fn drop(&mut self) {
        self.0.drain();
    }
}
