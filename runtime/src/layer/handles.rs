//! The runtime's handles. Dropping one never blocks, cancels nothing and frees nothing in use.

use super::{
    core::Core,
    node::{Outcome, Phase, Shared},
    queues::QueueKey,
    sync::Mutex,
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

/// An event of a [`Runtime`](super::Runtime).
pub struct Event<B: Backend> {
    pub(super) node: Shared<B>,
    /// Tells its runtime from any other.
    pub(super) owner: u64,
}

/// A buffer of a [`Runtime`](super::Runtime).
pub struct Buffer<B: Backend> {
    pub(super) native: Arc<Resource<B, B::Buffer>>,
    pub(super) place: Place,
    pub(super) bytes: usize,
}

/// A kernel of a [`Runtime`](super::Runtime).
pub struct Kernel<B: Backend>(pub(super) Arc<Resource<B, B::Kernel>>);

/// A gate of a [`Runtime`](super::Runtime). The driver hears of it only if it is put in a kernel.
pub struct Gate<B: Backend> {
    pub(super) core: Arc<Core<B>>,
    pub(super) node: Shared<B>,
    pub(super) native: Mutex<Option<NativeGate<B>>>,
}

/// The driver's gate, which holds a kernel while it runs.
pub type NativeGate<B> = Arc<Resource<B, <B as Backend>::Gate>>;

/// A driver's handle that commands share, and that becomes garbage after the last of them.
pub struct Resource<B: Backend, T: Send + 'static> {
    /// Present until the drop.
    handle: Option<T>,
    core: Weak<Core<B>>,
}

impl<B: Backend, T: Send + 'static> Resource<B, T> {
    pub fn new(core: &Arc<Core<B>>, handle: T) -> Arc<Self> {
        Arc::new(Self {
            handle: Some(handle),
            core: Arc::downgrade(core),
        })
    }

    #[inline]
    pub fn get(&self) -> &T {
        self.handle.as_ref().expect("only the drop takes it")
    }
}

impl<B: Backend, T: Send + 'static> Drop for Resource<B, T> {
    fn drop(&mut self) {
        if let (Some(handle), Some(core)) = (self.handle.take(), self.core.upgrade()) {
            core.update_garbage(|garbage| garbage.add(handle));
        }
    }
}

impl<B: Backend> Drop for Event<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(timing) = &self.node.timing {
            timing.abandon();
        }
    }
}

impl<B: Backend> Drop for Buffer<B> {
    fn drop(&mut self) {
        if Arc::strong_count(&self.native) > 1
            && let Some(core) = self.native.core.upgrade()
        {
            core.update(|graph| graph.sweep());
        }
    }
}

impl<B: Backend> Drop for Queue<B> {
    fn drop(&mut self) {
        self.core.update(|graph| {
            let queue = &mut graph.queues[self.key.0];
            queue.dropped = true;
            if queue.unfinished > 0 {
                graph.sweep();
            }
            graph.close_if_unused(self.key);
        });
    }
}

impl<B: Backend> Gate<B> {
    /// The driver's gate to put inside a kernel, unless this one is no longer shut.
    pub(super) fn for_kernel(&self) -> Result<Option<NativeGate<B>>> {
        let mut native = self.native.lock();
        if native.is_none() && self.node.phase() == Phase::Kept {
            *native = Some(Resource::new(&self.core, self.core.driver.create_gate()?));
            self.core.update_garbage(|garbage| garbage.shut_gates += 1);
        }
        Ok(native.clone())
    }

    /// Opens or fails the gate, if it is shut.
    pub(super) fn settle(&self, outcome: Outcome) -> Result<()> {
        let mut native = self.native.lock();
        if native.is_some() && outcome.is_err() {
            return Err(Error::Unsupported("failing a gate inside a kernel".into()));
        }
        let opened = native.take().map_or(Ok(()), |gate| {
            let opened = self.core.driver.open_gate(gate.get());
            self.core.update_garbage(|garbage| garbage.shut_gates -= 1);
            opened
        });
        self.core.update(|graph| {
            if !self.node.is_finished() {
                if let Err(why) = outcome {
                    self.node.blame(why);
                }
                graph.finish(self.node.slot);
            }
            // Released here, so that no user's destructor or waker runs under it.
            drop(native);
        });
        opened
    }
}

impl<B: Backend> Drop for Gate<B> {
    fn drop(&mut self) {
        if !self.node.is_finished() {
            drop(self.settle(Ok(())));
        }
    }
}
