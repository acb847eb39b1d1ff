//! Follows a block of threads, and joins them.

use super::{Node, Ordering, View, Waiting};
use crate::{Action, Step, Unfit};
use inflight_model::{CommandId, Flushing, Kind, Order, QueueId, Rule, Target, ThreadId};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};

impl Ordering<'_> {
    /// Follows the block that starts at the step `first`, and makes `main` know all that it did.
    pub(super) fn block(
        &mut self,
        main: &mut View,
        block: &[Step],
        first: usize,
    ) -> Result<(), Unfit> {
        self.require_polls_unshared(block, first)?;
        let mut threads = BTreeMap::new();
        for (at, step) in (first..).zip(block) {
            let start = || View::in_block(self.allocator.next(None, [&main.moment]), main);
            let view = threads.entry(step.thread).or_insert_with(start);
            self.step(view, at)?;
        }
        let threads = threads.into_iter();
        let threads: BTreeMap<_, _> = threads
            .map(|(thread, view)| (thread, view.into_changes()))
            .collect();

        let moments = threads.values().map(|(moment, _)| moment);
        main.moment = self.allocator.next(Some(&main.moment), moments);
        for (&id, own) in threads.values().flat_map(|(_, queues)| queues) {
            let queue = main.queue_mut(id);
            queue.last = queue.last.max(own.last);
            queue.flushed_through = queue.flushed_through.max(own.flushed_through);
            if !own.inherits && queue.tail.order() == Order::OutOfOrder {
                // The thread has seen the earlier work, or covered it by a command added below.
                queue.tail.retain(|_| false);
            }
        }
        let mut fences = BTreeMap::<QueueId, SmallVec<[Node; 4]>>::new();
        for step in block {
            let Action::Submit(id) = step.action else {
                continue;
            };
            let command = self.scenario.command(id);
            let (kind, queue) = (command.op.kind(), main.queue_mut(command.queue));
            let (_, own) = &threads[&step.thread];
            if kind != Kind::Blank && own[&command.queue].flushed_through < Some(id) {
                queue.flushed_through = queue
                    .flushed_through
                    .min(id.0.checked_sub(1).map(CommandId));
            }
            if kind.fences_later(queue.tail.order()) {
                fences.entry(command.queue).or_default().push(id.index());
            } else {
                queue.tail.push(id.index(), kind, true);
            }
        }
        // The threads' fences are in no known order, so one barrier after them all stands for them.
        for (queue, dependencies) in fences {
            let node = self.moments.len();
            self.moments.push(None);
            self.joined.push(dependencies.clone());
            main.queue_mut(queue).tail.push(node, Kind::Barrier, true);
            self.release(Waiting::new(node, first, &main.moment, dependencies, false))?;
        }
        Ok(())
    }

    /// A thread that polls a queue cannot flush what another thread may be adding to it.
    fn require_polls_unshared(&self, block: &[Step], first: usize) -> Result<(), Unfit> {
        if self.contract.flushing == Flushing::AtSubmit {
            return Ok(());
        }
        let submitter = |step: &Step| match step.action {
            Action::Submit(id) => Some((self.scenario.command(id).queue, step.thread)),
            _ => None,
        };
        let submitters: BTreeSet<_> = block.iter().filter_map(submitter).collect();
        let is_shared = |step: &Step| match step.action {
            Action::Poll(Target::Queue(queue)) => submitters
                .range((queue, ThreadId::MAIN)..=(queue, ThreadId(u32::MAX)))
                .any(|(_, thread)| *thread != step.thread),
            _ => false,
        };
        block.iter().position(is_shared).map_or(Ok(()), |at| {
            let what = "need not end: another thread may add work that nothing has flushed";
            Err(self.fault(Rule::EndlessPoll, first + at, what))
        })
    }
}
