//! The end of a runtime's life.

use super::{Runtime, core::Core, node::Nodes};
use inflight_model::Backend;
use std::sync::Arc;

/// Its drop waits for all that has been submitted, or the process might end with work that only
/// the runtime's threads know of, and with those threads inside the driver.
struct Drain<B: Backend>(Arc<Core<B>>);

impl<B: Backend> Runtime<B> {
    /// Something to drop once no handle is left that can submit, and no gate is shut.
    pub(crate) fn drain_on_drop(&self) -> Box<dyn Send + Sync> {
        Box::new(Drain(self.core.clone()))
    }
}

impl<B: Backend> Drop for Drain<B> {
    fn drop(&mut self) {
        // A host task would wait for itself, and a panic may have left one blocked for good.
        if self.0.pool.has_this_thread() || std::thread::panicking() {
            return;
        }
        let graph = self.0.graph.lock();
        let ends = graph.queues.iter().flat_map(|(_, q)| q.tail.all_work());
        let ends: Nodes<B> = ends.cloned().collect();
        drop(graph);
        self.0.wait_all(&ends);
    }
}

impl<B: Backend> Drop for Runtime<B> {
    /// An idle runtime leaves no thread in the driver, which may be unloaded next.
    fn drop(&mut self) {
        self.core.poll_all();
        let is_idle = self.core.graph.lock().unfinished == 0;
        self.core.closing.notify_all();
        self.core.pool.close();
        if is_idle {
            self.core.pool.join();
        }
    }
}
