//! What one host thread knows. The threads of a block do not know each other's submissions.

use crate::{Action, Scenario, Step};
use inflight_model::{CommandId, Kind, Order, QueueId, ThreadId, machine::QueueTail};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// What one thread knows of a queue.
pub(super) struct QueueView {
    /// In a block, this holds only what the thread has added.
    pub tail: QueueTail<CommandId>,
    /// Whether work from before the block may be neither covered nor seen by this thread.
    pub inherits: bool,
    pub last: Option<CommandId>,
    pub flushed_through: Option<CommandId>,
}

impl QueueView {
    pub fn new(order: Order) -> Self {
        Self {
            tail: QueueTail::new(order),
            inherits: true,
            last: None,
            flushed_through: None,
        }
    }

    pub fn push(&mut self, id: CommandId, kind: Kind, has_wait_list: bool) {
        self.inherits &= !kind.covers_earlier(self.tail.order(), has_wait_list);
        self.tail.push(id, kind, has_wait_list);
        if kind != Kind::Blank {
            self.last = Some(id);
        }
    }

    /// Learns of a command that another thread has submitted, and perhaps not flushed.
    pub fn include(&mut self, id: CommandId) {
        self.tail.include(id);
        self.last = self.last.max(Some(id));
        self.unflush(id);
    }

    fn unflush(&mut self, id: CommandId) {
        self.flushed_through = self.flushed_through.min(id.0.checked_sub(1).map(CommandId));
    }

    /// Forgets work that the thread has seen, since its later commands follow it anyway.
    pub fn forget_seen(&mut self) {
        if self.tail.order() == Order::OutOfOrder {
            self.tail.retain(|_| false);
            self.inherits = false;
        }
    }
}

/// A thread in a block copies nothing of the main thread's queues, so a block costs only its steps.
pub(super) struct View<'a> {
    pub thread: ThreadId,
    queues: Queues<'a>,
}

enum Queues<'a> {
    Main(Vec<QueueView>),
    InBlock {
        main: &'a View<'a>,
        own: FxHashMap<QueueId, QueueView>,
    },
}

impl<'a> View<'a> {
    pub fn main(queues: Vec<QueueView>) -> Self {
        Self {
            thread: ThreadId::MAIN,
            queues: Queues::Main(queues),
        }
    }

    pub fn in_block(thread: ThreadId, main: &'a Self) -> Self {
        Self {
            thread,
            queues: Queues::InBlock {
                main,
                own: FxHashMap::default(),
            },
        }
    }

    /// The queues that the thread has changed in its block.
    pub fn into_changes(self) -> FxHashMap<QueueId, QueueView> {
        match self.queues {
            Queues::Main(_) => FxHashMap::default(),
            Queues::InBlock { own, .. } => own,
        }
    }

    pub fn queue(&self, id: QueueId) -> &QueueView {
        match &self.queues {
            Queues::Main(queues) => &queues[id.index()],
            Queues::InBlock { main, own } => own.get(&id).unwrap_or_else(|| main.queue(id)),
        }
    }

    pub fn queue_mut(&mut self, id: QueueId) -> &mut QueueView {
        match &mut self.queues {
            Queues::Main(queues) => &mut queues[id.index()],
            Queues::InBlock { main, own } => own.entry(id).or_insert_with(|| {
                let before = main.queue(id);
                QueueView {
                    last: before.last,
                    flushed_through: before.flushed_through,
                    ..QueueView::new(before.tail.order())
                }
            }),
        }
    }

    /// The main thread's tail, if this thread has one of its own on top of that.
    fn tail_before(&self, id: QueueId) -> Option<&QueueTail<CommandId>> {
        match &self.queues {
            Queues::InBlock { main, own } if own.contains_key(&id) => Some(&main.queue(id).tail),
            _ => None,
        }
    }

    /// CommandIds that, with their dependencies, include all of a queue's work that is not yet seen.
    pub fn all_work(&self, id: QueueId) -> SmallVec<[CommandId; 4]> {
        let queue = self.queue(id);
        let before = self.tail_before(id).filter(|_| queue.inherits);
        let mut nodes = SmallVec::from_slice(before.map_or(&[], QueueTail::all_work));
        nodes.extend_from_slice(queue.tail.all_work());
        nodes
    }

    /// What a queue makes this thread's next command depend on, besides its wait list.
    pub fn implied(
        &self,
        id: QueueId,
        kind: Kind,
        has_wait_list: bool,
    ) -> SmallVec<[CommandId; 4]> {
        let tail = &self.queue(id).tail;
        if kind.covers_earlier(tail.order(), has_wait_list) {
            return self.all_work(id);
        }
        match (tail.implied(kind, has_wait_list), self.tail_before(id)) {
            ([], Some(before)) => before.implied(kind, has_wait_list).into(),
            (fence, _) => fence.into(),
        }
    }

    /// Takes in what the threads of `block` did to the queues. Returns each queue's commands that
    /// hold back later ones, which are in no known order, so one barrier must follow them all.
    pub fn join(
        &mut self,
        scenario: &Scenario,
        block: &[Step],
        changes: &BTreeMap<ThreadId, FxHashMap<QueueId, QueueView>>,
    ) -> BTreeMap<QueueId, SmallVec<[CommandId; 4]>> {
        for (&id, own) in changes.values().flatten() {
            let queue = self.queue_mut(id);
            queue.last = queue.last.max(own.last);
            queue.flushed_through = queue.flushed_through.max(own.flushed_through);
            if !own.inherits && queue.tail.order() == Order::OutOfOrder {
                // The thread has seen the earlier work, or covered it by a command added below.
                queue.tail.retain(|_| false);
            }
        }
        let mut fences = BTreeMap::<_, SmallVec<_>>::new();
        for step in block {
            let Action::Submit(id) = step.action else {
                continue;
            };
            let command = scenario.command(id);
            let (kind, queue) = (command.op.kind(), self.queue_mut(command.queue));
            if kind != Kind::Blank
                && changes[&step.thread][&command.queue].flushed_through < Some(id)
            {
                queue.unflush(id);
            }
            if kind.fences_later(queue.tail.order()) {
                fences.entry(command.queue).or_default().push(id);
            } else {
                queue.tail.push(id, kind, true);
            }
        }
        fences
    }
}
