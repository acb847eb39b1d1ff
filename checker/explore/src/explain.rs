//! Turns a finding into words: both parties, where each came from, and what to do.

mod memory;

use super::{
    faults::LOST,
    log::Row,
    run::{Finding, Run},
    threads::Wait,
};
use inflight_model::{Access, CommandId, Kind, Rule, Verdict};
use inflight_report::Report;

const END_THE_LOOP: &str =
    "fix: end the loop on this answer, or raise `endless_after` if it does give up";

/// A report before it has its timeline.
struct Draft {
    rule: Rule,
    summary: String,
    /// The rows to mark, each with any words to add to it.
    marks: Vec<(Row, String)>,
    advice: Vec<String>,
}

pub(super) fn noun(kind: Kind) -> String {
    kind.to_string().replace('-', " ")
}

pub(super) fn verb(access: Access) -> &'static str {
    match access {
        Access::Read => "reads",
        Access::Write => "writes",
        Access::Atomic => "atomically updates",
    }
}

impl Run {
    pub fn report(&self, finding: &Finding) -> Report {
        let expectation = |summary| Draft {
            rule: Rule::Expectation,
            summary,
            marks: Vec::new(),
            advice: Vec::new(),
        };
        let mut verdict = Verdict::Violation;
        let draft = match finding {
            Finding::Race { parties, span, knower } => self.explain_race(*parties, *span, *knower),
            Finding::UseAfterFree { user, freed, span } => self.explain_use_after_free(*user, *freed, *span),
            Finding::Deadlock { waits, others } => {
                if waits.iter().any(|wait| wait.is_stalled) {
                    verdict = Verdict::NonPortable;
                }
                self.explain_deadlock(waits, *others)
            }
            Finding::EndlessPoll(row, target) => self.explain_poll(*row, *target),
            Finding::EndlessRetry(row) => Draft {
                rule: Rule::EndlessPoll,
                summary: format!(
                    "the call at {} goes on after {} refusals that cannot change: {LOST}",
                    self.site(*row),
                    self.faults.retries
                ),
                marks: vec![(*row, String::new())],
                advice: vec![END_THE_LOOP.into()],
            },
            Finding::Panic(panic) if panic.message.starts_with("deadlock!") => Draft {
                rule: Rule::Deadlock,
                ..expectation(panic.message.clone())
            },
            Finding::Panic(panic) if panic.site.is_empty() => {
                expectation(format!("the program panicked: {}", panic.message))
            }
            Finding::Panic(panic) => expectation(format!(
                "the program panicked at {}: {}",
                panic.site, panic.message
            )),
            Finding::Faulted(fault) => expectation(fault.clone()),
            Finding::Unheard(task, error) => Draft {
                marks: vec![(self.commands[task.index()].row, String::new())],
                advice: vec![
                    "fix: wait on the task's queue or call its `take_errors`, or handle the error in the task".into(),
                ],
                ..expectation(format!(
                    "{} returned an error that the program never heard of: {error}",
                    self.name(*task)
                ))
            },
            Finding::Returned(error) => {
                expectation(format!("the program returned an error: {error}"))
            }
        };
        let panic = match finding {
            Finding::Panic(panic) => Some(panic),
            _ => None,
        };
        Report {
            rule: draft.rule,
            verdict,
            summary: draft.summary,
            timeline: self.timeline(&draft.marks, panic),
            next: draft.advice,
        }
    }

    pub fn site(&self, row: Row) -> String {
        self.log[row]
            .site
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    /// Such as "the copy at src/main.rs:7:5".
    pub fn name(&self, command: CommandId) -> String {
        let command = &self.commands[command.index()];
        format!("the {} at {}", noun(command.kind), self.site(command.row))
    }

    /// The command at the root of what holds `command`, and why that one cannot finish.
    fn obstacle(&self, mut command: CommandId) -> (Row, String) {
        loop {
            let held = &self.commands[command.index()];
            if let Some(gate) = held.gate.filter(|gate| self.is_shut(*gate)) {
                let (name, site) = (self.name(command), self.gates[gate.index()].site);
                return (
                    held.row,
                    format!("{name}, which is behind the shut gate from {site}"),
                );
            }
            match self
                .dependencies(command)
                .iter()
                .find(|id| !self.holds.is_free(**id))
            {
                Some(dependency) => command = *dependency,
                None => {
                    return (
                        held.row,
                        format!("{}, which cannot return", self.name(command)),
                    );
                }
            }
        }
    }

    fn explain_deadlock(&self, waits: &[Wait], others: usize) -> Draft {
        let (mut clauses, mut marks) = (Vec::new(), Vec::new());
        for wait in waits {
            let staller = self.staller(wait.command).filter(|_| wait.is_stalled);
            let (row, obstacle) = self.obstacle(staller.unwrap_or(wait.command));
            let link = staller.map_or(
                "needs",
                |_| "does not depend on, but a device may stall it on,",
            );
            clauses.push(format!(
                "the wait at {} {link} {obstacle}",
                self.site(wait.row)
            ));
            marks.extend([(row, String::new()), (wait.row, String::new())]);
        }
        if others > 0 {
            let threads = if others == 1 {
                "thread is"
            } else {
                "threads are"
            };
            clauses.push(format!(
                "{others} {threads} stuck on a lock, a channel, a join or a poll"
            ));
        }
        let advice = if waits.iter().any(|wait| wait.is_stalled) {
            "fix: open the gate before waiting, or search with `assume_independent_progress()`"
        } else {
            "fix: open the gate, or release what the blocked thread or task needs, before blocking"
        };
        Draft {
            rule: Rule::Deadlock,
            summary: clauses.join("; "),
            marks,
            advice: vec![advice.into()],
        }
    }

    fn explain_poll(&self, row: Row, target: Option<CommandId>) -> Draft {
        let mut marks = vec![(row, String::new())];
        let why = match target {
            Some(held) if !self.holds.is_free(held) => {
                let (row, obstacle) = self.obstacle(held);
                marks.push((row, String::new()));
                format!("it needs {obstacle}")
            }
            Some(failed) if self.commands[failed.index()].cause.is_some() => {
                marks.push((self.commands[failed.index()].row, String::new()));
                format!("{} has failed, which is final", self.name(failed))
            }
            _ => "no work is left that could change it".into(),
        };
        let (site, count) = (self.site(row), self.futile_polls);
        Draft {
            rule: Rule::EndlessPoll,
            summary: format!(
                "the poll at {site} goes on after {count} answers that cannot change: {why}"
            ),
            marks,
            advice: vec![END_THE_LOOP.into()],
        }
    }
}
