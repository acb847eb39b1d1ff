//! A scenario's threads. Each is started once, and takes its part of every block.

use super::{MAIN, Stage, spawn};
use inflight_model::{ThreadId, backend::Error, history::Stalled};
use inflight_scenario::blocks;
use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Range,
    sync::{
        Arc, Barrier,
        atomic::Ordering,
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

type Crew = BTreeMap<ThreadId, Sender<Part>>;

impl Stage<'_> {
    pub(super) fn take_on_threads<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let (mut crew, mut first) = (Crew::new(), 0);
        for block in blocks(self.plan.steps()) {
            let steps = first..first + block.len();
            first = steps.end;
            if self.session.is_cut_short.load(Ordering::Relaxed) {
                break;
            } else if block[0].thread == ThreadId::MAIN {
                steps.for_each(|at| self.take(at, Some(scope)));
            } else if let Err(error) = self.take_together(steps, &mut crew, scope) {
                self.cut_short(MAIN, Stalled::Other, error);
            }
        }
        (self.session).begin(ThreadId::MAIN, Some((MAIN, Stalled::Other)));
    }

    fn take_together<'s>(
        &'s self,
        steps: Range<usize>,
        crew: &mut Crew,
        scope: &'s Scope<'s, '_>,
    ) -> Result<(), Error> {
        let threads = self.plan.steps()[steps.clone()].iter();
        let threads: BTreeSet<ThreadId> = threads.map(|step| step.thread).collect();
        for &thread in &threads {
            if let Entry::Vacant(place) = crew.entry(thread) {
                let (sender, parts) = mpsc::channel();
                let take = move |part| self.take_part(thread, &part, scope);
                spawn(scope, move || parts.iter().for_each(take))?;
                place.insert(sender);
            }
        }
        self.session.begin(ThreadId::MAIN, None);
        let ((panicked, panics), start) = (mpsc::channel(), Barrier::new(threads.len()));
        let block = Arc::new(Block {
            steps,
            start,
            panicked,
        });
        for thread in threads {
            // A thread ends early only by a panic, after which no block is begun.
            _ = crew[&thread].send(Part(block.clone()));
        }
        drop(block);
        // The scope passes the panic on.
        if panics.iter().count() > 0 {
            self.session.is_cut_short.store(true, Ordering::SeqCst);
        }
        Ok(())
    }

    fn take_part<'s>(&'s self, thread: ThreadId, Part(block): &Part, scope: &'s Scope<'s, '_>) {
        let is_own = |at: &usize| self.plan.steps()[*at].thread == thread;
        block.start.wait();
        for at in block.steps.clone().filter(is_own) {
            self.take(at, Some(scope));
        }
        self.session.begin(thread, None);
    }
}
