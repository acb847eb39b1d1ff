//! What a plan orders before what, whatever the schedule.

use inflight_model::{CommandId, Kind, Target};
use inflight_scenario::{Action, Op, Plan, Step, blocks};
use std::collections::BTreeSet;

pub(super) type Commands = BTreeSet<CommandId>;

pub(super) struct Outline<'a> {
    pub plan: &'a Plan<'a>,
    /// For each step, the number of its block.
    blocks: Vec<usize>,
    /// For each command, the step that submits it, and all that finishes before it starts.
    submissions: Vec<usize>,
    pasts: Vec<Commands>,
}

impl<'a> Outline<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let (scenario, steps) = (plan.scenario(), plan.steps());
        let mut outline = Self {
            plan,
            blocks: blocks(steps)
                .enumerate()
                .flat_map(|(at, block)| vec![at; block.len()])
                .collect(),
            submissions: vec![0; scenario.commands.len()],
            pasts: vec![Commands::new(); scenario.commands.len()],
        };
        for (at, step) in steps.iter().enumerate() {
            let Action::Submit(id) = step.action else {
                continue;
            };
            outline.submissions[id.index()] = at;
            let command = scenario.command(id);
            let (kind, order) = (
                command.op.kind(),
                scenario.queues[command.queue.index()].options.order,
            );
            let is_implied = |&earlier: &CommandId| {
                kind.covers_earlier(order, !command.after.is_empty())
                    || (kind != Kind::Blank
                        && scenario.command(earlier).op.kind().fences_later(order))
            };
            let implied = outline
                .work(at, Target::Queue(command.queue))
                .into_iter()
                .filter(is_implied);
            outline.pasts[id.index()] =
                outline.closure(implied.chain(command.after.iter().copied()));
        }
        outline
    }

    /// Whether one step is sure to have ended before another begins.
    pub fn precedes(&self, earlier: usize, later: usize) -> bool {
        let thread = |at: usize| self.plan.steps()[at].thread;
        earlier < later
            && (self.blocks[earlier] != self.blocks[later] || thread(earlier) == thread(later))
    }

    /// The steps that precede a step.
    pub fn before(&self, later: usize) -> impl DoubleEndedIterator<Item = (usize, Action)> {
        let steps = self.plan.steps().iter().enumerate();
        steps
            .filter(move |(at, _)| self.precedes(*at, later))
            .map(|(at, step)| (at, step.action))
    }

    /// The steps that may have begun before a step ends.
    pub fn not_after(&self, step: usize) -> impl Iterator<Item = &Step> {
        let steps = self.plan.steps().iter().enumerate();
        steps
            .filter(move |(at, _)| !self.precedes(step, *at))
            .map(|(_, step)| step)
    }

    pub fn submission(&self, id: CommandId) -> usize {
        self.submissions[id.index()]
    }

    pub fn past(&self, id: CommandId) -> &Commands {
        &self.pasts[id.index()]
    }

    /// The commands that a target is sure to stand for at a step.
    pub fn work(&self, step: usize, target: Target) -> Commands {
        match target {
            Target::Event(id) => [id].into(),
            Target::Queue(_) => self
                .before(step)
                .filter_map(|(_, action)| self.adds_to(action, target))
                .collect(),
        }
    }

    /// The command that an action puts in the queue `target`.
    pub fn adds_to(&self, action: Action, target: Target) -> Option<CommandId> {
        let Action::Submit(id) = action else {
            return None;
        };
        let command = self.plan.scenario().command(id);
        (Target::Queue(command.queue) == target && command.op != Op::Blank).then_some(id)
    }

    /// `commands`, and all that finishes before they start.
    pub fn closure(&self, commands: impl IntoIterator<Item = CommandId>) -> Commands {
        let mut closure = Commands::new();
        for id in commands.into_iter().collect::<Commands>().into_iter().rev() {
            if closure.insert(id) {
                closure.extend(self.past(id));
            }
        }
        closure
    }

    /// Whether a step is sure to end before the scenario makes any work fail.
    pub fn is_healthy(&self, step: usize) -> bool {
        !self
            .not_after(step)
            .any(|step| self.causes_failure(step.action))
    }

    pub fn causes_failure(&self, action: Action) -> bool {
        match action {
            Action::Submit(id) => matches!(
                self.plan.scenario().command(id).op,
                Op::Kernel { faults: true, .. }
            ),
            action => matches!(action, Action::Fail(_)),
        }
    }
}
