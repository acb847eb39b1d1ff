//! Looks for a "not yet" that the latest schedule contradicts, and for wrong data.

use super::{
    bounds::{Bound, Bounds},
    finding::Findings,
    index::{Index, Rank},
};
use crate::{
    Hold, Kind, Rule, Status, Target,
    history::{Call, StampsAnswer},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What shows that a command had not come as far as a bound says.
#[derive(Clone, Copy)]
enum NotYet {
    Gate(Option<usize>),
    Body(usize),
    Status(usize),
    Stamps(usize),
}

struct Contradictions<'a, 'b> {
    index: &'a Index<'a>,
    bounds: &'a Bounds,
    findings: &'a mut Findings<'b>,
    /// One wrong answer contradicts many others, and is reported once.
    blamed: FxHashSet<usize>,
}

impl Contradictions<'_, '_> {
    fn add(&mut self, slot: usize, bound: Bound, not_yet: NotYet) {
        let witness = bound.witness();
        if !self.blamed.insert(witness) {
            return;
        }
        let command = &self.index.commands[slot];
        let on_host = command.submit.kind == Kind::HostTask
            && self.index.contract.promises(Rule::HostTaskOrdered);
        let rule = match (not_yet, bound.edge, self.index.call(witness)) {
            // Stamps that come too early do not show that the command ran early.
            (NotYet::Stamps(_), ..) | (.., Call::Stamps { .. }) => Rule::StampsWhenReady,
            (_, None, Call::Called { .. }) => Rule::CallbackNotEarly,
            (_, None, Call::Wait { .. }) => Rule::WaitCompletes,
            (_, None, Call::Empty { .. }) => Rule::EmptySound,
            (NotYet::Status(_), None, _) => Rule::StatusMonotone,
            (NotYet::Status(_), Some(_), _) => Rule::CompleteClosed,
            _ if on_host => Rule::HostTaskOrdered,
            (_, Some(edge), _) if self.index.contract.promises(edge.rule()) => edge.rule(),
            _ => Rule::DepsBeforeStart,
        };
        let (other, template) = match not_yet {
            NotYet::Gate(Some(opening)) => {
                (opening, "{0} shows that work got past a gate before {1}")
            }
            NotYet::Gate(None) => (
                command.record,
                "{0} shows that {1} got past a gate that was never opened",
            ),
            NotYet::Body(record) => (
                record,
                "{0} shows that a host task had finished, but {1} came later",
            ),
            NotYet::Status(record) | NotYet::Stamps(record) => {
                (record, "{0} came first, and contradicts {1}")
            }
        };
        self.findings
            .add_linked(rule, &[witness, other], template, || {
                self.bounds.chain(self.index, slot, bound)
            });
    }
}

pub(super) fn check_order(index: &Index, bounds: &Bounds, findings: &mut Findings) {
    let mut found = Contradictions {
        index,
        bounds,
        findings,
        blamed: FxHashSet::default(),
    };
    // Gates go first: they prove that work was lost, where a query may only have lagged.
    for (slot, command) in index.commands.iter().enumerate() {
        let (gate, bound) = match command.submit.hold {
            Some(Hold::Before(gate)) => (gate, bounds.started[slot]),
            Some(Hold::During(gate)) => (gate, bounds.finished[slot]),
            None => continue,
        };
        let opening = index.settlements.get(&gate).copied();
        if bound.by < opening.map_or(Rank::NEVER, |record| index.begin(record)) {
            found.add(slot, bound, NotYet::Gate(opening));
        }
    }

    let mut seen_running = FxHashMap::default();
    // For each queue, the latest finish among the commands whose submission has begun.
    let mut busy_until: Vec<Option<(Rank, usize)>> = vec![None; index.queues.len()];
    for point in index
        .points
        .iter()
        .filter(|point| index.is_healthy(point.record()) || !point.is_end())
    {
        let record = point.record();
        let begin = index.begin(record);
        let mut unfinished_at = |id, rank, not_yet| {
            let slot = index.slot(id);
            if bounds.finished[slot].by < rank {
                found.add(slot, bounds.finished[slot], not_yet);
            }
        };
        match (index.call(record), point.is_end()) {
            (Call::Submit(submit), false) if submit.kind != Kind::Blank => {
                let (slot, busy) = (
                    index.slot(submit.id),
                    &mut busy_until[index.queue(submit.queue)],
                );
                *busy = (*busy).max(Some((bounds.finished[slot].by, slot)));
            }
            (_, false) => {}
            (&Call::Status { of, is }, _) if !is.is_finished() => {
                if index.command(of).submit.kind == Kind::Blank {
                    found.findings.add(
                        Rule::BlankIsComplete,
                        &[record],
                        "{0}, although that event stands for no command",
                    );
                    continue;
                }
                unfinished_at(of, begin, NotYet::Status(record));
                if is == Status::Running {
                    seen_running.entry(of).or_insert(record);
                } else if let Some(&running) = seen_running
                    .get(&of)
                    .filter(|&&running| index.precedes(running, record))
                {
                    found.findings.add(
                        Rule::StatusMonotone,
                        &[running, record],
                        "{0} came first, and contradicts {1}",
                    );
                }
            }
            (
                &Call::Stamps {
                    of,
                    are: StampsAnswer::NotReady,
                },
                _,
            ) if index.queues[index.queue(index.command(of).submit.queue)].profiling => {
                if index.contract.stamps_block {
                    found.findings.add(
                        Rule::StampsWhenReady,
                        &[record],
                        "{0}, where the call must wait for them",
                    );
                } else {
                    unfinished_at(of, begin, NotYet::Stamps(record));
                }
            }
            (&Call::Ran(id), _) => unfinished_at(id, index.end(record), NotYet::Body(record)),
            (&Call::Empty { queue, is: false }, _) => match busy_until[index.queue(queue)] {
                None => found.findings.add(
                    Rule::EmptyExact,
                    &[record],
                    "{0}, although nothing was ever submitted to it",
                ),
                Some((by, slot))
                    if by < begin && !found.blamed.contains(&bounds.finished[slot].witness()) =>
                {
                    let parties = [bounds.finished[slot].witness(), record];
                    found.findings.add_linked(
                        Rule::EmptyExact,
                        &parties,
                        "all the queue's work was complete by {0}, and yet {1}",
                        || bounds.chain(index, slot, bounds.finished[slot]),
                    );
                }
                Some(_) => {}
            },
            _ => {}
        }
    }
}

/// Wrong data follows from any lost dependency or failure, so it is reported only on its own.
pub(super) fn check_reads(index: &Index, bounds: &Bounds, findings: &mut Findings) {
    if findings.explain_wrong_data() || index.healthy_until != Rank::NEVER {
        return;
    }
    let records = &index.history.records;
    let Some(read) = records.iter().position(
        |record| matches!(record.call, Call::Read { seen, expected, .. } if seen != expected),
    ) else {
        return;
    };
    let synchronises = |&at: &usize| {
        let is_done = matches!(
            records[at].call,
            Call::Wait { .. }
                | Call::Empty { is: true, .. }
                | Call::Status {
                    is: Status::Complete,
                    ..
                }
        );
        is_done && index.precedes(at, read)
    };
    // A later answer about work that was known to be finished adds nothing.
    let informative: FxHashSet<usize> = bounds
        .finished
        .iter()
        .filter(|bound| bound.by != Rank::NEVER)
        .map(Bound::witness)
        .collect();
    let last = informative
        .into_iter()
        .filter(synchronises)
        .max_by_key(|&at| index.end(at));
    match last {
        Some(last) => {
            let by_emptiness = matches!(records[last].call, Call::Empty { .. })
                && index.contract.promises(Rule::EmptyPublishes);
            let by_emptiness = by_emptiness
                && !(last..read).any(|at| {
                    matches!(
                        records[at].call,
                        Call::Wait {
                            on: Target::Queue(_),
                            ..
                        }
                    )
                });
            findings.add(
                if by_emptiness {
                    Rule::EmptyPublishes
                } else {
                    Rule::WaitPublishes
                },
                &[last, read],
                "after {0}, {1}",
            )
        }
        None => findings.add(Rule::WaitPublishes, &[read], "{0}"),
    };
}
