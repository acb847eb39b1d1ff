//! A scenario's words for a race or a use after free.

use crate::syntax::{Action, Scenario, Step, Then};
use inflight_model::{Span, Target, ThreadId};
use inflight_races::{Accessor, Cause, Conflict, Names, Operation};

/// Names steps by their text and their line, and says which line to change.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    scenario: &'a Scenario,
    steps: &'a [Step],
}

impl<'a> Lines<'a> {
    /// For positions in `steps`, which are the scenario's or its plan's.
    pub fn new(scenario: &'a Scenario, steps: &'a [Step]) -> Self {
        Self { scenario, steps }
    }

    /// The line of a step.
    pub fn line(&self, step: usize) -> u32 {
        self.steps[step].at.line
    }

    /// Such as "`wait q` on line 7".
    pub fn quote(&self, step: usize) -> String {
        let text = self.scenario.action_text(self.steps[step].action);
        format!("`{text}` on line {}", self.line(step))
    }

    /// The edit that has `target` finish before `step`, or before an earlier step drops it.
    pub fn wait_before(&self, target: Target, step: usize) -> String {
        let target = match target {
            Target::Event(id) if self.scenario.command(id).event.is_none() => {
                Target::Queue(self.scenario.command(id).queue)
            }
            target => target,
        };
        let line = self.line(self.end_of(target, step).unwrap_or(step));
        format!(
            "fix: put `wait {}` before line {line}",
            self.scenario.name(target)
        )
    }

    /// The step before `step` after which `target` can no longer be named.
    fn end_of(&self, target: Target, step: usize) -> Option<usize> {
        self.steps[..step]
            .iter()
            .position(|step| match step.action {
                Action::Drop(dropped) => dropped == target,
                Action::Callback(id, Then::Drop) => Target::Event(id) == target,
                Action::Submit(id) => {
                    self.scenario.command(id).reuses.map(Target::Event) == Some(target)
                }
                _ => false,
            })
    }

    /// The edit that orders two steps as the file has them.
    fn missing_order(&self, first: usize, second: usize) -> String {
        let (steps, line) = (&self.steps[first..=second], self.line(second));
        let [ours, theirs] = [first, second].map(|step| self.steps[step]);
        let are_concurrent =
            ours.thread != theirs.thread && steps.iter().all(|step| step.thread != ThreadId::MAIN);
        match (ours.action, theirs.action) {
            (Action::Submit(id), action) if !are_concurrent => {
                let (event, name) = (Target::Event(id), &self.scenario.command(id).event);
                match (name, action, self.end_of(event, second)) {
                    (Some(name), Action::Submit(_), None) => {
                        format!("fix: add `after {name}` to line {line}")
                    }
                    _ => self.wait_before(event, second),
                }
            }
            _ => format!("fix: move line {line} to the main thread, after a wait for the other"),
        }
    }
}

impl Names<usize> for Lines<'_> {
    fn position(&self, accessor: &Accessor<usize>) -> impl Ord {
        accessor.label
    }

    fn accessor(&self, accessor: &Accessor<usize>) -> String {
        self.quote(accessor.label)
    }

    fn bytes(&self, bytes: Span) -> String {
        let plural = if bytes.len() == 1 { "" } else { "s" };
        format!("the byte{plural} of `{}`", self.scenario.span_text(bytes))
    }

    fn advice(
        &self,
        conflict: &Conflict<usize>,
        first: &Accessor<usize>,
        second: &Accessor<usize>,
    ) -> Vec<String> {
        vec![match (conflict.cause, self.steps[first.label].action) {
            _ if first.operation == Operation::Free => {
                format!(
                    "fix: move line {} after the last use",
                    self.line(first.label)
                )
            }
            (Cause::EarlyUpload, Action::Submit(id)) => {
                self.wait_before(Target::Event(id), second.label)
            }
            _ => self.missing_order(first.label, second.label),
        }]
    }
}
