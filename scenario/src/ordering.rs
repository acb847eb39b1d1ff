//! Follows the order that a scenario asks for: refuses races and missing flushes, and works out
//! what each read sees.

mod memory;
mod release;
mod threads;
mod view;

use super::{Action, Op, Scenario, Step, Unfit, blocks, contents::Contents};
use inflight_model::{
    Access, CommandId, Contract, Flushing, Kind, Order, Place, QueueId, Rule, Span, Target,
    ThreadId, history::Digest,
};
use inflight_races::{ClockAllocator, Shadow, VectorClock};
use release::{Blocker, Waiting};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use view::{QueueView, View};

/// A command's index, or a later one for the point at which a block's threads were joined.
type Node = usize;

pub(super) struct Ordering<'a> {
    scenario: &'a Scenario,
    contract: &'a Contract,
    steps: &'a [Step],
    allocator: ClockAllocator,
    moments: Vec<Option<VectorClock>>,
    /// For each node after the commands, those that it joins.
    joined: Vec<SmallVec<[Node; 4]>>,
    gates: Vec<Option<VectorClock>>,
    waiting: FxHashMap<Blocker, Vec<Waiting>>,
    shadows: Vec<Shadow<usize>>,
    /// Each device buffer as a whole, where queues may not share one.
    objects: Vec<Shadow<usize>>,
    /// For each buffer, the commands that write it and are still among `waiting`.
    held_writers: Vec<u32>,
    freed: Vec<Option<usize>>,
    contents: Option<Contents>,
    digest: fn(&[u8]) -> Digest,
    reads: Vec<(usize, Digest)>,
}

impl<'a> Ordering<'a> {
    /// The position and result of each read. `steps` block only while no gate holds a command.
    pub fn follow(
        scenario: &'a Scenario,
        contract: &'a Contract,
        steps: &'a [Step],
        digest: fn(&[u8]) -> Digest,
    ) -> Result<Vec<(usize, Digest)>, Unfit> {
        let mut this = Self {
            scenario,
            contract,
            steps,
            allocator: ClockAllocator::default(),
            moments: vec![None; scenario.commands.len()],
            joined: Vec::new(),
            gates: vec![None; scenario.gates.len()],
            waiting: FxHashMap::default(),
            shadows: vec![Shadow::default(); scenario.buffers.len()],
            objects: match contract.shares_buffers {
                true => Vec::new(),
                false => vec![Shadow::default(); scenario.buffers.len()],
            },
            held_writers: vec![0; scenario.buffers.len()],
            freed: vec![None; scenario.buffers.len()],
            contents: (!scenario.breaks_device()).then(|| Contents::new(scenario)),
            digest,
            reads: Vec::new(),
        };
        let queues = scenario.queues.iter();
        let queues = queues.map(|queue| QueueView::new(queue.options.order));
        let mut main = View::main(this.allocator.next(None, []), queues.collect());
        let mut first = 0;
        for block in blocks(steps) {
            if block[0].thread == ThreadId::MAIN {
                (first..first + block.len()).try_for_each(|at| this.step(&mut main, at))?;
            } else {
                this.block(&mut main, block, first)?;
            }
            first += block.len();
        }
        this.require_all_waited(&main)?;
        Ok(this.reads)
    }

    fn step(&mut self, view: &mut View, at: usize) -> Result<(), Unfit> {
        match self.steps[at].action {
            Action::Submit(id) => self.submit(view, id, at)?,
            Action::Flush(queue) => self.flush(view, Target::Queue(queue)),
            Action::Open(gate) | Action::OpenAfter(gate, _) | Action::Fail(gate) => {
                self.gates[gate.index()] = Some(view.moment.clone());
                self.release_behind(Blocker::Gate(gate))?;
            }
            Action::Wait(target) => {
                self.flush(view, target);
                self.observe(view, target);
            }
            Action::Poll(target) => {
                let (queue, last) = self.reach(view, target);
                if !self.contract.polls_end() || !self.is_flushed(view, queue, last) {
                    return Err(self.fault(
                        Rule::EndlessPoll,
                        at,
                        "need not end: nothing has flushed that work",
                    ));
                }
                let publishes = match target {
                    Target::Event(_) => self.contract.status_publishes,
                    Target::Queue(_) => self.contract.promises(Rule::EmptyPublishes),
                };
                if publishes {
                    self.observe(view, target);
                }
            }
            Action::Read(span) => {
                self.host_access(view, span, Access::Read, at)?;
                self.reads.extend(
                    self.contents
                        .as_mut()
                        .map(|contents| (at, (self.digest)(contents.bytes(span)))),
                );
            }
            Action::Write(span, value) => {
                self.host_access(view, span, Access::Write, at)?;
                self.contents
                    .iter_mut()
                    .for_each(|contents| contents.bytes(span).fill(value));
            }
            Action::Free(buffer) => {
                self.host_access(
                    view,
                    Span::new(buffer, 0..self.scenario.buffers[buffer.index()].bytes),
                    Access::Write,
                    at,
                )?;
                self.freed[buffer.index()] = Some(at);
            }
            Action::Drop(target) if !self.contract.promises(Rule::DropKeepsWork) => {
                if self
                    .nodes(view, target)
                    .iter()
                    .any(|&node| !self.is_seen(view, node))
                {
                    return Err(self.fault(
                        Rule::DropKeepsWork,
                        at,
                        "comes before a wait, and this API does not promise that the work goes on",
                    ));
                }
            }
            Action::Drop(Target::Queue(queue)) if self.contract.release_flushes() => {
                self.flush(view, Target::Queue(queue))
            }
            Action::Drop(_)
            | Action::Status(..)
            | Action::Empty(..)
            | Action::Stamps(_)
            | Action::Errors(_)
            | Action::Sleep(_) => {}
        }
        Ok(())
    }

    fn submit(&mut self, view: &mut View, id: CommandId, at: usize) -> Result<(), Unfit> {
        let command = self.scenario.command(id);
        let unflushed = |&dependency: &CommandId| {
            let (queue, last) = self.reach(view, Target::Event(dependency));
            queue != command.queue && !self.is_flushed(view, queue, last)
        };
        if self.contract.flushing == Flushing::OwnQueue && command.after.iter().any(unflushed) {
            return Err(self.fault(
                Rule::LinkedQueuesProgress,
                at,
                "waits for another queue's work that nothing has flushed",
            ));
        }
        if let Op::Copy { from, .. } = command.op
            && !self.contract.uploads_in_order
            && self.scenario.buffers[from.buffer.index()].place == Place::Host
        {
            let is_held_up = self.held_writers[from.buffer.index()] > 0;
            if is_held_up || self.host_access(view, from, Access::Read, at).is_err() {
                let what = "may read its host buffer at once under this API, so the host must wait for its writers first";
                return Err(self.fault(Rule::Race, at, what));
            }
        }
        if let (_, Some(output)) = command.op.operands() {
            self.held_writers[output.buffer.index()] += 1;
        }
        let (kind, has_wait_list) = (command.op.kind(), !command.after.is_empty());
        let mut dependencies = view.implied(command.queue, kind, has_wait_list);
        let order = self.scenario.queues[command.queue.index()].options.order;
        let chained = order == Order::InOrder && !dependencies.is_empty();
        dependencies.extend(command.after.iter().map(|dependency| dependency.index()));
        view.queue_mut(command.queue).push(id, kind, has_wait_list);
        self.release(Waiting::new(
            id.index(),
            at,
            &view.moment,
            dependencies,
            chained,
        ))
    }

    /// The target's queue, and the last command there that it needs flushed.
    fn reach(&self, view: &View, target: Target) -> (QueueId, Option<CommandId>) {
        match target {
            Target::Queue(queue) => (queue, view.queue(queue).last),
            Target::Event(id) => (
                self.scenario.command(id).queue,
                Some(id).filter(|_| self.scenario.command(id).op.kind() != Kind::Blank),
            ),
        }
    }

    fn flush(&self, view: &mut View, target: Target) {
        let (queue, last) = self.reach(view, target);
        let queue = view.queue_mut(queue);
        queue.flushed_through = queue.flushed_through.max(last);
    }

    fn is_flushed(&self, view: &View, queue: QueueId, last: Option<CommandId>) -> bool {
        self.contract.flushing == Flushing::AtSubmit || last <= view.queue(queue).flushed_through
    }

    fn nodes(&self, view: &View, target: Target) -> SmallVec<[Node; 4]> {
        match target {
            Target::Event(id) => SmallVec::from_elem(id.index(), 1),
            Target::Queue(queue) => view.all_work(queue),
        }
    }

    fn is_seen(&self, view: &View, node: Node) -> bool {
        if let Some(join) = node.checked_sub(self.scenario.commands.len()) {
            return self.joined[join]
                .iter()
                .all(|&node| self.is_seen(view, node));
        }
        self.moments[node]
            .as_ref()
            .is_some_and(|moment| moment.precedes(&view.moment))
    }

    fn observe(&mut self, view: &mut View, target: Target) {
        let seen = self
            .nodes(view, target)
            .into_iter()
            .rev()
            .filter_map(|node| self.moments[node].as_ref());
        view.moment = self.allocator.next(Some(&view.moment), seen);
        if let Target::Queue(queue) = target {
            view.queue_mut(queue).forget_seen();
        }
    }

    fn quote(&self, step: usize) -> String {
        let Step { action, at, .. } = self.steps[step];
        format!(
            "`{}` on line {}",
            self.scenario.action_text(action),
            at.line
        )
    }

    /// Buffers are released at the end, so nothing may still be running on a dropped queue.
    fn require_all_waited(&self, main: &View) -> Result<(), Unfit> {
        let unseen = |step: &Step| matches!(step.action, Action::Submit(id) if self.scenario.command(id).op.kind() != Kind::Blank && !self.is_seen(main, id.index()));
        self.steps
            .iter()
            .position(unseen)
            .map_or(Ok(()), |at| Err(self.unwaited(at)))
    }

    fn unwaited(&self, at: usize) -> Unfit {
        self.fault(
            Rule::UseAfterFree,
            at,
            "is on a dropped queue and nothing waits for it, so it may outlive the scenario",
        )
    }

    fn fault(&self, rule: Rule, at: usize, what: &str) -> Unfit {
        let step = &self.steps[at];
        Unfit::fault(
            rule,
            step.at,
            format!("`{}` {what}", self.scenario.action_text(step.action)),
        )
    }
}
