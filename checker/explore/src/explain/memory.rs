//! The words for a race, and for a use after free.

use super::words::{name, site, timeline, verb};
use crate::{
    log::{Call, Label, Row},
    run::Run,
};
use inflight_model::{Access, CommandId, Rule, Span, Verdict};
use inflight_races::{Accessor, Conflict, Names};
use inflight_report::{Report, Timeline};

pub(super) struct Words<'a>(pub &'a Run);

impl Words<'_> {
    /// The command that did what `row` records, unless a thread of the program did.
    fn command_behind(&self, row: Row) -> Option<CommandId> {
        match self.0.log[self.0.log[row].issued].call {
            Call::Submit(command) => Some(command),
            _ => None,
        }
    }

    fn actor(&self, row: Row) -> String {
        match (self.0.log[row].call, self.command_behind(row)) {
            (Call::Submit(command), _) => name(self.0, command),
            (_, Some(task)) => format!("{} (at {})", name(self.0, task), site(self.0, row)),
            (_, None) => format!("the host at {}", site(self.0, row)),
        }
    }

    /// The row of a command does not say what it accesses.
    fn mark(&self, row: Row, verb: &str, bytes: Span) -> (Row, String) {
        match self.0.log[row].call {
            Call::Submit(_) => (row, format!(" {verb} {}", bytes.buffer)),
            _ => (row, String::new()),
        }
    }

    /// A race between the old and the new owner of a pool's block is a use after free.
    pub fn race(&self, race: &Conflict<Label>) -> Report {
        let mut report = race.report(self);
        let [first, second] = race
            .in_order(self)
            .map(|it| self.0.log[it.label.row].issued);
        if let Some(freed) = self.0.memory.release(race.bytes, first..second) {
            report.rule = Rule::UseAfterFree;
            report.summary += &format!(" Their pool took them back at {}.", site(self.0, freed));
        }
        report
    }

    pub fn use_in_pool(&self, used: Row, access: Access, freed: Row, bytes: Span) -> Report {
        let marks = [(freed, String::new()), self.mark(used, verb(access), bytes)];
        Report {
            rule: Rule::UseAfterFree,
            verdict: Verdict::Violation,
            summary: format!(
                "{} {} {}, which went back to their pool at {}",
                self.actor(used),
                verb(access),
                self.bytes(bytes),
                site(self.0, freed)
            ),
            timeline: timeline(self.0, &marks, None),
            next: vec!["fix: keep the block until its last use has been submitted".into()],
        }
    }
}

impl Names<Label> for Words<'_> {
    fn position(&self, accessor: &Accessor<Label>) -> impl Ord {
        self.0.log[accessor.label.row].issued
    }

    fn accessor(&self, accessor: &Accessor<Label>) -> String {
        self.actor(accessor.label.row)
    }

    fn bytes(&self, Span { buffer, start, end }: Span) -> String {
        let site = self.0.memory.site(buffer);
        format!("bytes {start}..{end} of the buffer from {site}")
    }

    fn timeline(
        &self,
        race: &Conflict<Label>,
        first: &Accessor<Label>,
        second: &Accessor<Label>,
    ) -> Timeline {
        let marks =
            [first, second].map(|it| self.mark(it.label.row, it.operation.verb(), race.bytes));
        timeline(self.0, &marks, None)
    }

    fn advice(
        &self,
        _: &Conflict<Label>,
        first: &Accessor<Label>,
        second: &Accessor<Label>,
    ) -> Vec<String> {
        let (run, [first, second]) = (self.0, [first, second].map(|it| it.label.row));
        let advice = match [first, second].map(|row| self.command_behind(row)) {
            // In a loop, one line makes both.
            [Some(earlier), Some(later)] if name(run, earlier) == name(run, later) => format!(
                "submit {later}, {}, with `.after([&event])`, where `event` comes from {earlier}, which the same line submitted before",
                name(run, later)
            ),
            [Some(earlier), Some(later)] => format!(
                "submit {} with `.after([&event])`, where `event` comes from {}",
                name(run, later),
                name(run, earlier)
            ),
            [Some(earlier), None] => format!(
                "call `event.wait()` before {}, where `event` comes from {}",
                site(run, second),
                name(run, earlier)
            ),
            [None, _] => format!(
                "order {} before {} with a join, a lock or a channel",
                site(run, first),
                site(run, run.log[second].issued)
            ),
        };
        vec![format!("missing wait: {advice}")]
    }
}
