//! What a reproducer expects of profiling stamps.

use super::{Checks, answer, expect};
use inflight_model::{CommandId, Rule};
use inflight_scenario::Action;

impl Checks<'_> {
    pub(super) fn stamps(&self, step: usize, id: CommandId) -> Vec<String> {
        let (of, command) = (answer(step), self.scenario.command(id));
        let is_given = format!("{of}.answer == GIVEN");
        if !self.scenario.queues[command.queue.index()]
            .options
            .profiling
        {
            let line = expect(
                None,
                &format!("!({is_given})"),
                "there are stamps, although the queue does not profile",
            );
            return Vec::from_iter(self.contract.promises(Rule::ProfilingOptIn).then_some(line));
        }
        let mut lines = Vec::from_iter(if self.contract.stamps_block {
            Some(expect(None, &is_given, "there are no stamps"))
        } else {
            self.if_finished(step, id, &is_given, "a complete command has no stamps")
        });
        let one_clock = Rule::StampsOrdered | Rule::SubmitInCall | Rule::OneTimebase;
        let earlier = || {
            self.outline
                .before(step)
                .rev()
                .filter_map(|(at, action)| match action {
                    Action::Stamps(other) => Some((answer(at), other)),
                    _ => None,
                })
        };
        if !self.contract.promises.is_disjoint(one_clock) {
            lines.push(format!("expect_ordered({of});"));
        }
        if self.contract.promises(Rule::SubmitInCall) {
            let submission = |id| self.outline.submission(id);
            let previous = earlier()
                .find(|(_, other)| self.outline.precedes(submission(*other), submission(id)));
            lines.extend(
                previous.map(|(previous, _)| format!("expect_submitted_after({of}, {previous});")),
            );
        }
        if self.contract.promises(Rule::StampsFollowDeps) && !command.op.is_zero_bytes() {
            let dependencies = earlier().filter(|(_, other)| self.outline.past(id).contains(other));
            lines.extend(
                dependencies.map(|(other, _)| format!("expect_started_after({of}, {other});")),
            );
        }
        lines
    }
}
