//! A scenario's threads. Each is started once, and takes its part of every block.

use inflight_model::{ThreadId, backend::Error};
use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Range,
    sync::{
        Arc, Barrier,
        mpsc::{self, Sender},
    },
    thread::Scope,
};

/// Steps that several threads take at once.
struct Block {
    steps: Range<usize>,
    start: Barrier,
    /// Goes when the last thread has let go of the block, and is used only by a thread that panics.
    panicked: Sender<()>,
}

/// One thread's hold on a block.
struct Part(Arc<Block>);

impl Drop for Part {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = self.0.panicked.send(());
        }
    }
}

/// A host that has no more threads cannot run the scenario, which is no fault of the device.
pub(super) fn spawn<'s>(
    scope: &'s Scope<'s, '_>,
    job: impl FnOnce() + Send + 's,
) -> Result<(), Error> {
    let spawned = std::thread::Builder::new().spawn_scoped(scope, job);
    spawned
        .map(drop)
        .map_err(|error| Error::Unsupported(format!("another host thread: {error}")))
}

/// The threads end when this is dropped.
#[derive(Default)]
pub(super) struct Crew(BTreeMap<ThreadId, Sender<Part>>);

impl Crew {
    /// Has `threads` start together and each `take` its part of `steps`, and says whether one
    /// panicked. Every call must pass the same `take`.
    pub fn take_together<'s>(
        &mut self,
        threads: BTreeSet<ThreadId>,
        steps: Range<usize>,
        scope: &'s Scope<'s, '_>,
        take: impl Fn(ThreadId, Range<usize>) + Copy + Send + 's,
    ) -> Result<bool, Error> {
        for &thread in &threads {
            if let Entry::Vacant(place) = self.0.entry(thread) {
                let (sender, parts) = mpsc::channel::<Part>();
                spawn(scope, move || {
                    for part in parts {
                        part.0.start.wait();
                        take(thread, part.0.steps.clone());
                    }
                })?;
                place.insert(sender);
            }
        }
        let ((panicked, panics), start) = (mpsc::channel(), Barrier::new(threads.len()));
        let block = Arc::new(Block {
            steps,
            start,
            panicked,
        });
        for thread in threads {
            // A thread ends early only by a panic, after which no block is begun.
            _ = self.0[&thread].send(Part(block.clone()));
        }
        drop(block);
        Ok(panics.iter().count() > 0)
    }
}
