//! What one host thread knows. The threads of a block do not know each other's submissions.

use super::Node;
use inflight_model::{CommandId, Kind, Order, QueueId, machine::QueueTail};
use inflight_races::VectorClock;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What one thread knows of a queue.
pub(super) struct QueueView {
    /// In a block, this holds only what the thread has added.
    pub tail: QueueTail<Node>,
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
        self.tail.push(id.index(), kind, has_wait_list);
        if kind != Kind::Blank {
            self.last = Some(id);
        }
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
    pub moment: VectorClock,
    pub queues: Queues<'a>,
}

pub(super) enum Queues<'a> {
    Main(Vec<QueueView>),
    InBlock {
        main: &'a View<'a>,
        own: FxHashMap<QueueId, QueueView>,
    },
}

impl<'a> View<'a> {
    pub fn main(moment: VectorClock, queues: Vec<QueueView>) -> Self {
        Self {
            moment,
            queues: Queues::Main(queues),
        }
    }

    pub fn in_block(moment: VectorClock, main: &'a Self) -> Self {
        Self {
            moment,
            queues: Queues::InBlock {
                main,
                own: FxHashMap::default(),
            },
        }
    }

    /// The thread's moment, and the queues that it has changed in its block.
    pub fn into_changes(self) -> (VectorClock, FxHashMap<QueueId, QueueView>) {
        match self.queues {
            Queues::Main(_) => (self.moment, FxHashMap::default()),
            Queues::InBlock { own, .. } => (self.moment, own),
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
    fn tail_before(&self, id: QueueId) -> Option<&QueueTail<Node>> {
        match &self.queues {
            Queues::InBlock { main, own } if own.contains_key(&id) => Some(&main.queue(id).tail),
            _ => None,
        }
    }

    /// Nodes that, with their dependencies, include all of a queue's work that is not yet seen.
    pub fn all_work(&self, id: QueueId) -> SmallVec<[Node; 4]> {
        let queue = self.queue(id);
        let before = self.tail_before(id).filter(|_| queue.inherits);
        let mut nodes = SmallVec::from_slice(before.map_or(&[], QueueTail::all_work));
        nodes.extend_from_slice(queue.tail.all_work());
        nodes
    }

    /// What a queue makes this thread's next command depend on, besides its wait list.
    pub fn implied(&self, id: QueueId, kind: Kind, has_wait_list: bool) -> SmallVec<[Node; 4]> {
        let tail = &self.queue(id).tail;
        if kind.covers_earlier(tail.order(), has_wait_list) {
            return self.all_work(id);
        }
        match (tail.implied(kind, has_wait_list), self.tail_before(id)) {
            ([], Some(before)) => before.implied(kind, has_wait_list).into(),
            (fence, _) => fence.into(),
        }
    }
}
