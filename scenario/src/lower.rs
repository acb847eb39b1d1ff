//! What the calls of particular APIs mean in ordinary steps and dependencies.

use crate::syntax::{Action, Form, Scenario, Step, Then};
use inflight_model::{CommandId, Hold, Target, machine::LegacyOrder};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::borrow::Cow;

/// The scenario's steps, with a wait after each blocking command. That wait is no call of its own.
pub fn lowered_steps(scenario: &Scenario) -> Cow<'_, [Step]> {
    if scenario
        .commands
        .iter()
        .all(|command| command.form != Form::Blocking)
    {
        return Cow::Borrowed(&scenario.steps);
    }
    let wait = |step: &Step| match step.action {
        Action::Submit(id) if scenario.command(id).form == Form::Blocking => Some(Step {
            action: Action::Wait(Target::Event(id)),
            ..*step
        }),
        _ => None,
    };
    scenario
        .steps
        .iter()
        .flat_map(|step| [Some(*step), wait(step)])
        .flatten()
        .collect()
}

/// The dependencies that neither a command's wait list nor its own queue shows.
#[derive(Clone, Debug, Default)]
pub struct Implied {
    by_streams: FxHashMap<CommandId, SmallVec<[CommandId; 4]>>,
    by_callback: FxHashMap<CommandId, CommandId>,
}

impl Implied {
    /// Those of a valid scenario.
    pub fn of(scenario: &Scenario) -> Self {
        let (mut this, mut legacy) = (Self::default(), LegacyOrder::default());
        let mut openers = FxHashMap::default();
        for step in &scenario.steps {
            match step.action {
                Action::Callback(id, Then::Open(gate)) => _ = openers.insert(gate, id),
                Action::Submit(id) => {
                    let command = scenario.command(id);
                    let earlier = legacy.push(
                        id,
                        command.queue,
                        scenario.queues[command.queue.index()].kind,
                    );
                    this.by_streams
                        .extend((!earlier.is_empty()).then_some((id, earlier)));
                    if let Some(Hold::Before(gate)) = command.hold {
                        this.by_callback
                            .extend(openers.get(&gate).map(|&opener| (id, opener)));
                    }
                }
                _ => {}
            }
        }
        this
    }

    /// What CUDA's legacy stream makes a command wait for.
    pub fn by_streams(&self, id: CommandId) -> &[CommandId] {
        self.by_streams.get(&id).map_or(&[], |earlier| earlier)
    }

    /// Those, and the command whose callback opens this one's gate.
    pub fn all(&self, id: CommandId) -> impl Iterator<Item = CommandId> {
        self.by_streams(id)
            .iter()
            .chain(self.by_callback.get(&id))
            .copied()
    }
}
