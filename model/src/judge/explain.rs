//! From a finding to a report.

use super::Finding;
use crate::{
    GateId, Hold, Span, Target, ThreadId, Watched,
    history::{Call, History, Record, StampsAnswer, Submit, Trouble},
};
use inflight_report::{Report, Step, Timeline};
use std::collections::BTreeSet;

/// A history this short is shown whole.
const WHOLE_HISTORY: usize = 16;

/// The names that people know a history's things by. The defaults are its numbers.
pub trait Labels {
    /// An event or a queue.
    fn target(&self, target: Target) -> String {
        match target {
            Target::Event(id) => id.to_string(),
            Target::Queue(id) => id.to_string(),
        }
    }

    /// A gate.
    fn gate(&self, gate: GateId) -> String {
        gate.to_string()
    }

    /// A range.
    fn span(&self, span: Span) -> String {
        format!("{}[{:?}]", span.buffer, span.range())
    }

    /// A submission.
    fn submit(&self, submit: &Submit) -> String {
        let after: Vec<String> = submit
            .after
            .iter()
            .map(|&id| self.target(Target::Event(id)))
            .collect();
        let after = if after.is_empty() {
            String::new()
        } else {
            format!(" after {}", after.join(", "))
        };
        let hold = match submit.hold {
            Some(Hold::Before(gate)) => format!(" held-by {}", self.gate(gate)),
            Some(Hold::During(gate)) => format!(" runs-until {}", self.gate(gate)),
            None => String::new(),
        };
        format!(
            "{} = {}.{}{after}{hold}",
            self.target(Target::Event(submit.id)),
            self.target(Target::Queue(submit.queue)),
            submit.kind
        )
    }

    /// Where the record at this position came from.
    fn site(&self, record: usize) -> String {
        format!("call {record}")
    }
}

/// Labels that are a history's own numbers.
pub struct Numbers;

impl Labels for Numbers {}

fn describe(call: &Call, labels: &dyn Labels) -> String {
    let (event, queue) = (
        |id| labels.target(Target::Event(id)),
        |id| labels.target(Target::Queue(id)),
    );
    let watched = |watched| match watched {
        Watched::Event(id) => event(id),
        Watched::Gate(gate) => labels.gate(gate),
    };
    match call {
        Call::Queue { id, order, .. } => format!("queue {} {order}", queue(*id)),
        Call::Submit(submit) => labels.submit(submit),
        Call::Flush(id) => format!("flush {}", queue(*id)),
        Call::Open(gate) => format!("open {}", labels.gate(*gate)),
        Call::Fail(gate) => format!("fail {}", labels.gate(*gate)),
        Call::Wait { on, failed } => format!(
            "wait {} {}",
            labels.target(*on),
            if *failed { "failed" } else { "returned" }
        ),
        Call::Status { of, is } => format!("status {} is {is}", event(*of)),
        Call::Empty { queue: id, is } => {
            format!("{} is {}empty", queue(*id), if *is { "" } else { "not " })
        }
        Call::Stamps { of, are } => format!(
            "stamps {}: {}",
            event(*of),
            match are {
                StampsAnswer::Given(stamps) => {
                    let submit = stamps
                        .submit
                        .map(|submit| format!("submit {}, ", submit.0))
                        .unwrap_or_default();
                    format!("{submit}start {}, end {}", stamps.start.0, stamps.end.0)
                }
                StampsAnswer::NotReady => "not ready".into(),
                StampsAnswer::ProfilingOff => "profiling is off".into(),
            }
        ),
        Call::Errors { queue: id, from } => format!(
            "errors {} gave [{}]",
            queue(*id),
            from.iter()
                .map(|&id| event(id))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        Call::SetCallback(id) => format!("callback {}", watched(*id)),
        Call::Called { of, with } => {
            format!("the callback of {} was called with {with}", watched(*of))
        }
        Call::Ran(id) => format!("the body of {} ran", event(*id)),
        Call::Read {
            span,
            seen,
            expected,
        } => format!(
            "read {} gave the {} bytes",
            labels.span(*span),
            if seen == expected { "right" } else { "wrong" }
        ),
        Call::Drop(target) => format!("drop {}", labels.target(*target)),
        Call::Trouble { what, trouble } => match trouble {
            Trouble::Refused(error) | Trouble::RefusedZeroBytes(error) => {
                format!("{what} was refused: {error}")
            }
            Trouble::Failed(error) => format!("{what} failed: {error}"),
            Trouble::Blocked(_) => format!("{what} blocked until the gates were opened"),
            Trouble::Hung(_) => format!("{what} did not end"),
            Trouble::Crashed(how) => format!("{what} crashed the process: {how}"),
        },
    }
}

impl Finding {
    /// Explains a finding of `history`. The caller adds what to do next.
    pub fn report(&self, history: &History, labels: &dyn Labels) -> Report {
        let mut summary = String::new();
        for piece in self.template.split(['{', '}']) {
            match piece
                .parse()
                .ok()
                .and_then(|party: usize| self.parties.get(party))
            {
                Some(&record) => {
                    summary += &format!(
                        "`{}` ({})",
                        describe(&history.records[record].call, labels),
                        labels.site(record)
                    )
                }
                None => summary += piece,
            }
        }
        let timeline = history.timeline(&self.parties, &self.links, labels);
        Report {
            rule: self.rule,
            verdict: self.verdict,
            summary,
            timeline,
            next: Vec::new(),
        }
    }
}

impl History {
    /// The records at the positions `marked`, with those at `also` and the others that matter.
    pub fn timeline(&self, marked: &[usize], also: &[usize], labels: &dyn Labels) -> Timeline {
        let records = &self.records;
        let mut shown: BTreeSet<usize> = marked.iter().chain(also).copied().collect();
        let named: BTreeSet<_> = shown
            .iter()
            .filter_map(|&at| match records[at].call {
                Call::Status { of: id, .. }
                | Call::Stamps { of: id, .. }
                | Call::Wait {
                    on: Target::Event(id),
                    ..
                }
                | Call::Called {
                    of: Watched::Event(id),
                    ..
                }
                | Call::SetCallback(Watched::Event(id))
                | Call::Ran(id) => Some(id),
                _ => None,
            })
            .collect();
        let last = marked
            .iter()
            .map(|&at| records[at].end)
            .max()
            .unwrap_or_default();
        let before = || {
            (0..records.len()).filter(|&at| {
                records[at].begin <= last && !matches!(records[at].call, Call::Queue { .. })
            })
        };
        let is_short = before().nth(WHOLE_HISTORY).is_none();
        shown.extend(before().filter(|&at| {
            is_short
                || matches!(&records[at].call, Call::Submit(submit) if named.contains(&submit.id))
        }));
        let mut shown: Vec<usize> = shown.into_iter().collect();
        // A wait is shown where it returns, after what let it.
        shown.sort_by_key(|&at| match records[at] {
            Record {
                call: Call::Wait { .. },
                end,
                ..
            } => end,
            Record { begin, .. } => begin,
        });

        Timeline::of(shown.into_iter().map(|at| {
            let call = &records[at].call;
            let (id, column, after) = match (call, records[at].thread) {
                (Call::Submit(submit), _) => (
                    Some(submit.id),
                    labels.target(Target::Queue(submit.queue)),
                    &submit.after[..],
                ),
                (_, Some(ThreadId::MAIN)) => (None, "host".into(), &[][..]),
                (_, Some(thread)) => (None, thread.to_string(), &[][..]),
                (Call::Trouble { .. }, None) => (None, "host".into(), &[][..]),
                (Call::Ran(_) | Call::Called { .. }, None) => {
                    (None, "driver thread".into(), &[][..])
                }
                (_, None) => (None, "timer".into(), &[][..]),
            };
            let step = Step {
                column,
                text: describe(call, labels),
                site: labels.site(at),
                after: after.iter().copied().map(Some).collect(),
                marked: marked.contains(&at),
            };
            (id, step)
        }))
    }
}
