//! Commands and the dependencies that queues put between them.

use super::cells::BLOCK;
use crate::{CommandId, Hold, Kind, Order, QueueId};
use smallvec::SmallVec;

/// The end of a queue: what its next command may have to follow.
///
/// `T` names a command. This is the one place that turns queue order into dependencies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueueTail<T> {
    order: Order,
    /// The last command that holds back all later ones.
    fence: Option<T>,
    /// The commands that nothing later in this queue is known to cover.
    uncovered: SmallVec<[T; 1]>,
}

impl<T: Clone> QueueTail<T> {
    /// The tail of a new queue.
    pub fn new(order: Order) -> Self {
        Self {
            order,
            fence: None,
            uncovered: SmallVec::new(),
        }
    }

    /// The queue's order.
    pub fn order(&self) -> Order {
        self.order
    }

    /// Commands that, with their dependencies, include everything submitted so far.
    pub fn all_work(&self) -> &[T] {
        &self.uncovered
    }

    /// What the queue makes its next command depend on, besides that command's wait list.
    #[inline]
    pub fn implied(&self, kind: Kind, has_wait_list: bool) -> &[T] {
        match kind {
            Kind::Blank => &[],
            _ if kind.covers_earlier(self.order, has_wait_list) => &self.uncovered,
            _ => self.fence.as_slice(),
        }
    }

    /// Gives away what is [`implied`](Self::implied), just before that command is pushed.
    #[inline]
    pub fn take_implied(&mut self, kind: Kind, has_wait_list: bool, mut take: impl FnMut(T)) {
        if kind != Kind::Blank && kind.covers_earlier(self.order, has_wait_list) {
            while let Some(covered) = self.uncovered.pop() {
                take(covered);
            }
        } else if let [fence] = self.implied(kind, has_wait_list) {
            take(fence.clone());
        }
    }

    /// Appends a command.
    #[inline]
    pub fn push(&mut self, command: T, kind: Kind, has_wait_list: bool) {
        if kind == Kind::Blank {
            return;
        }
        if kind.covers_earlier(self.order, has_wait_list) {
            self.uncovered.clear();
        }
        if self.order == Order::OutOfOrder && kind.fences_later(self.order) {
            self.fence = Some(command.clone());
        }
        self.uncovered.push(command);
    }

    /// Adds a command that is in no known order with the others.
    pub fn include(&mut self, command: T) {
        self.uncovered.push(command);
    }

    /// Keeps only the commands that still matter, such as the unfinished ones.
    pub fn retain(&mut self, mut matters: impl FnMut(&T) -> bool) {
        self.uncovered.retain(|command| matters(command));
    }
}

/// One command of a [`Graph`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// Its queue.
    pub queue: QueueId,
    /// Its kind.
    pub kind: Kind,
    /// The gate that holds it.
    pub hold: Option<Hold>,
    /// Its direct dependencies: those that its queue implies, then its wait list.
    pub dependencies: SmallVec<[CommandId; 4]>,
}

/// Queues and commands in submission order. Ids count from 0, and an id that this graph did not
/// give out is a caller's bug that panics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Graph {
    queues: Vec<QueueTail<CommandId>>,
    forgotten: usize,
    nodes: Vec<Node>,
    /// For each node, a bit for each dependency in the same block of commands.
    near: Vec<u64>,
}

impl Graph {
    /// Adds a queue.
    pub fn add_queue(&mut self, order: Order) -> QueueId {
        self.queues.push(QueueTail::new(order));
        QueueId::at(self.queues.len() - 1)
    }

    /// Adds a command at the end of `queue`.
    #[inline]
    pub fn add(
        &mut self,
        queue: QueueId,
        kind: Kind,
        after: &[CommandId],
        hold: Option<Hold>,
    ) -> CommandId {
        let command = self.next_command();
        let tail = &mut self.queues[queue.index()];
        let mut dependencies = SmallVec::from_slice(tail.implied(kind, !after.is_empty()));
        dependencies.extend_from_slice(after);
        tail.push(command, kind, !after.is_empty());
        self.push(Node {
            queue,
            kind,
            hold,
            dependencies,
        });
        command
    }

    #[inline]
    fn push(&mut self, node: Node) {
        let block = self.next_command().index() / BLOCK;
        let near = node.dependencies.iter().map(|command| command.index());
        self.near.push(
            near.filter(|at| at / BLOCK == block)
                .fold(0, |bits, at| bits | 1 << (at % BLOCK)),
        );
        self.nodes.push(node);
    }

    /// Of the `pending` commands of a block, those that depend on none of the others.
    #[inline]
    pub(super) fn foremost(&self, block: usize, pending: u64) -> u64 {
        let (mut left, mut found) = (pending, 0);
        while left != 0 {
            let bit = left.trailing_zeros();
            let near = self.near[block * BLOCK + bit as usize - self.forgotten];
            found |= u64::from(near & pending == 0) << bit;
            left &= left - 1;
        }
        found
    }

    /// The id that the next command will get.
    #[inline]
    pub fn next_command(&self) -> CommandId {
        CommandId::at(self.forgotten + self.nodes.len())
    }

    /// Every command that is not forgotten, in submission order.
    #[inline]
    pub fn commands(&self) -> impl DoubleEndedIterator<Item = CommandId> + use<> {
        (self.forgotten..self.next_command().index()).map(CommandId::at)
    }

    /// A command that is not forgotten.
    #[inline]
    pub fn node(&self, command: CommandId) -> &Node {
        &self.nodes[command.index() - self.forgotten]
    }

    /// The end of a queue.
    #[inline]
    pub fn tail(&self, queue: QueueId) -> &QueueTail<CommandId> {
        &self.queues[queue.index()]
    }

    /// Frees the commands before `first`, which must be complete, so that a long run stays small.
    pub fn forget_before(&mut self, first: CommandId) {
        self.nodes.drain(..first.index() - self.forgotten);
        self.near.drain(..first.index() - self.forgotten);
        self.forgotten = first.index();
        for tail in &mut self.queues {
            tail.retain(|command| *command >= first);
        }
    }
}

/// A whole graph whose ids need not follow the order of submission. It has no tails, so no command
/// can be added to it.
impl FromIterator<Node> for Graph {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        let mut graph = Self::default();
        nodes.into_iter().for_each(|node| graph.push(node));
        graph
    }
}
