//! The order in which steps reach each queue, and the dependencies that follow from it.

use super::program::Program;
use inflight_model::{
    CommandId, QueueId, Rule, Target, ThreadId,
    machine::{Graph, Node, QueueTail},
};
use inflight_scenario::Action;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    sync::Arc,
};

/// A state's order, if it is not that of the file.
pub(super) type SharedOrder = Option<Arc<Order>>;

#[derive(Debug, Default)]
pub(super) struct Order {
    /// For each queue, the steps that have reached it and then the others as the file has them.
    /// The other fields follow from this one.
    turns: Vec<Vec<u32>>,
    pub graph: Graph,
    /// The commands of each queue in turn.
    commands: Vec<CommandId>,
    views: Vec<View>,
}

/// What a step finds at its queue. The bounds are positions in `commands`.
#[derive(Clone, Copy, Debug, Default)]
struct View {
    turn: u32,
    known: Known,
    submitted: u32,
}

/// How much of a queue a thread has flushed, and how much it has seen finished.
#[derive(Clone, Copy, Debug, Default)]
struct Known {
    flushed: u32,
    seen: u32,
}

/// How far one queue is known to have finished. See [`Order::pass_finished`].
#[derive(Clone, Copy, Default)]
pub(super) struct Scanned(u32);

impl Order {
    pub fn of_file(program: &Program) -> Self {
        let mut turns = vec![Vec::new(); program.scenario.queues.len()];
        for (step, at) in program.scenario.steps.iter().zip(0..) {
            if let Some(queue) = program.queue_of(step.action) {
                turns[queue.index()].push(at);
            }
        }
        Self::new(program, turns)
    }

    fn new(program: &Program, turns: Vec<Vec<u32>>) -> Self {
        let scenario = &program.scenario;
        let nodes = scenario.commands.iter().map(|command| Node {
            queue: command.queue,
            kind: command.op.kind(),
            hold: command.hold,
            dependencies: SmallVec::new(),
        });
        let mut nodes: Vec<Node> = nodes.collect();
        let mut views = vec![View::default(); scenario.steps.len()];
        let mut commands = Vec::with_capacity(nodes.len());
        let keeps_order = !program.may_be_lost();
        let mut threads = FxHashMap::<ThreadId, Known>::default();
        for (queue, steps) in scenario.queues.iter().zip(&turns) {
            let mut tail = QueueTail::new(queue.options.order);
            let first = commands.len() as u32;
            let mut main = Known {
                flushed: first,
                seen: first,
            };
            for (&step, turn) in steps.iter().zip(0..) {
                let (step, submitted) = (step as usize, commands.len() as u32);
                let action = program.action(step);
                views[step].turn = turn;
                if let Action::Submit(id) = action {
                    let (node, after) = (&mut nodes[id.index()], &scenario.command(id).after);
                    node.dependencies = tail.implied(node.kind, !after.is_empty()).into();
                    node.dependencies.extend_from_slice(after);
                    node.dependencies.extend(program.implied.all(id));
                    tail.push(id, node.kind, !after.is_empty());
                    // A command that follows all before it stands for them.
                    if keeps_order && tail.all_work() == [id] {
                        main.seen = submitted;
                    }
                    commands.push(id);
                    continue;
                }
                let inherited = main;
                let own = match program.thread(step) {
                    ThreadId::MAIN => &mut main,
                    thread => threads.entry(thread).or_default(),
                };
                let known = Known {
                    flushed: own.flushed.max(inherited.flushed),
                    seen: own.seen.max(inherited.seen),
                };
                views[step] = View {
                    turn,
                    known,
                    submitted,
                };
                if program.flushes(action).is_some() {
                    own.flushed = submitted;
                }
                let publishes = program.contract.promises(Rule::EmptyPublishes);
                match action {
                    Action::Wait(Target::Queue(_)) => own.seen = submitted,
                    Action::Poll(Target::Queue(_)) if publishes => own.seen = submitted,
                    _ => {}
                }
            }
        }
        Self {
            turns,
            graph: nodes.into_iter().collect(),
            commands,
            views,
        }
    }

    /// The steps that reach `queue` before `step` does.
    pub fn before(&self, queue: QueueId, step: usize) -> &[u32] {
        &self.turns[queue.index()][..self.views[step].turn as usize]
    }

    /// The order in which `step` goes ahead of the `count` steps before it at `queue`.
    pub fn overtake(&self, program: &Program, queue: QueueId, step: usize, count: usize) -> Self {
        let (mut turns, turn) = (self.turns.clone(), self.views[step].turn as usize);
        turns[queue.index()][turn - count..=turn].rotate_right(1);
        Self::new(program, turns)
    }

    /// What `step` must flush.
    pub fn unflushed(&self, step: usize) -> &[CommandId] {
        let view = self.views[step];
        &self.commands[view.known.flushed as usize..view.submitted as usize]
    }

    /// The commands that `target` stands for at `step`, less those that its thread has waited for
    /// or that a later one covers. The latest comes first, as it is the likeliest to be unfinished.
    pub fn work(&self, step: usize, target: Target) -> impl Iterator<Item = CommandId> + Clone {
        let view = self.views[step];
        let (event, queue) = match target {
            Target::Event(id) => (Some(id), 0..0),
            Target::Queue(_) => (None, view.known.seen as usize..view.submitted as usize),
        };
        self.commands[queue].iter().rev().copied().chain(event)
    }

    /// Moves `scanned` over the finished commands at the front of the queue that `step` asks about.
    /// Returns those, and whether they are all. So a queue is scanned once in all.
    pub fn pass_finished(
        &self,
        step: usize,
        scanned: &mut Scanned,
        mut is_finished: impl FnMut(CommandId) -> bool,
    ) -> (&[CommandId], bool) {
        let view = self.views[step];
        let first = scanned.0.clamp(view.known.seen, view.submitted);
        let work = &self.commands[first as usize..view.submitted as usize];
        let count = work.iter().take_while(|&&id| is_finished(id)).count();
        scanned.0 = first + count as u32;
        (&work[..count], count == work.len())
    }

    /// Every command that `queue` ever gets.
    pub fn all_work(&self, program: &Program, queue: QueueId) -> impl Iterator<Item = CommandId> {
        let steps = self.turns[queue.index()].iter();
        steps.filter_map(move |&step| match program.action(step as usize) {
            Action::Submit(id) => Some(id),
            _ => None,
        })
    }
}

impl Hash for Order {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.turns.hash(hasher);
    }
}

impl Ord for Order {
    fn cmp(&self, other: &Self) -> Ordering {
        self.turns.cmp(&other.turns)
    }
}

impl PartialOrd for Order {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Order {
    fn eq(&self, other: &Self) -> bool {
        self.turns == other.turns
    }
}

impl Eq for Order {}
