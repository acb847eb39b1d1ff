//! The words for a race, and for a use after free.

use super::{Draft, verb};
use crate::{
    log::{Act, Row},
    memory::Party,
    run::Run,
    threads::MAIN,
};
use inflight_model::{CommandId, Rule, Span, ThreadId};

impl Run {
    /// The command that did what `row` records, unless a thread of the program did.
    fn command_behind(&self, row: Row) -> Option<CommandId> {
        match self.log[self.issued(row)].act {
            Act::Submit(command) => Some(command),
            _ => None,
        }
    }

    fn actor(&self, row: Row) -> String {
        match (self.log[row].act, self.command_behind(row)) {
            (Act::Submit(command), _) => self.name(command),
            (_, Some(task)) => format!("{} (at {})", self.name(task), self.site(row)),
            (_, None) => format!("the host at {}", self.site(row)),
        }
    }

    fn bytes(&self, Span { buffer, start, end }: Span) -> String {
        let site = self.buffers[buffer.index()].site;
        format!("bytes {start}..{end} of the buffer from {site}")
    }

    fn mark_of(&self, party: Party, span: Span) -> (Row, String) {
        match self.log[party.row].act {
            Act::Submit(_) => (
                party.row,
                format!(" {} {}", verb(party.access), span.buffer),
            ),
            _ => (party.row, String::new()),
        }
    }

    pub(super) fn explain_race(
        &self,
        mut parties: [Party; 2],
        span: Span,
        knower: Option<ThreadId>,
    ) -> Draft {
        parties.sort_by_key(|party| self.issued(party.row));
        let [first, second] = parties;
        let between = self.issued(first.row)..self.issued(second.row);
        let mut releases = self.buffers[span.buffer.index()].releases.iter();
        let freed = releases.rfind(|(block, row)| block.overlaps(&span) && between.contains(row));
        let reuse =
            freed.map(|(_, row)| format!("; their pool took them back at {}", self.site(*row)));
        let advice = match [first, second].map(|party| self.command_behind(party.row)) {
            // In a loop, one line makes both.
            [Some(earlier), Some(later)] if self.name(earlier) == self.name(later) => format!(
                "submit {later}, {}, with `.after([&event])`, where `event` comes from {earlier}, which the same line submitted before",
                self.name(later)
            ),
            [Some(earlier), Some(later)] => format!(
                "submit {} with `.after([&event])`, where `event` comes from {}",
                self.name(later),
                self.name(earlier)
            ),
            [Some(earlier), None] => format!(
                "call `event.wait()` before {}, where `event` comes from {}",
                self.site(second.row),
                self.name(earlier)
            ),
            [None, _] => format!(
                "order {} before {} with a join, a lock or a channel of `explore`",
                self.site(first.row),
                self.site(between.end)
            ),
        };
        let note = knower.map(|thread| {
            let knower = match self.threads.task(thread) {
                Some(_) => "a host task".into(),
                None if thread == MAIN => "the main thread".into(),
                None => format!("thread {thread}"),
            };
            format!(
                "note: {knower} knew that one of the two was over. If `std::sync` passes that on, as to the last owner of an `Arc`, this is no race: import that type from `explore::sync`"
            )
        });
        Draft {
            rule: freed.map_or(Rule::Race, |_| Rule::UseAfterFree),
            summary: format!(
                "{} {} {}, and {} {} them, with nothing {}to order the two{}",
                self.actor(first.row),
                verb(first.access),
                self.bytes(span),
                self.actor(second.row),
                verb(second.access),
                knower.map_or("", |_| "that `explore` can see "),
                reuse.unwrap_or_default()
            ),
            marks: parties.map(|party| self.mark_of(party, span)).into(),
            advice: [format!("missing wait: {advice}")]
                .into_iter()
                .chain(note)
                .collect(),
        }
    }

    pub(super) fn explain_use_after_free(&self, user: Party, freed: Row, span: Span) -> Draft {
        Draft {
            rule: Rule::UseAfterFree,
            summary: format!(
                "{} {} {}, which went back to their pool at {}",
                self.actor(user.row),
                verb(user.access),
                self.bytes(span),
                self.site(freed)
            ),
            marks: vec![(freed, String::new()), self.mark_of(user, span)],
            advice: vec!["fix: keep the block until its last use has been submitted".into()],
        }
    }
}
