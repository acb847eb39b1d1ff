//! The rules on event callbacks, apart from their order with other query results.

use super::{finding::Findings, index::Index};
use crate::{
    Rule, Status, Target, Watched,
    history::{Call, Stalled, Trouble},
};
use rustc_hash::FxHashMap;

pub(super) fn check(index: &Index, findings: &mut Findings) {
    let mut calls = FxHashMap::default();
    for (record, call) in index.calls() {
        if let &Call::Called { of, with } = call {
            if let Some(first) = calls.insert(of, record) {
                findings.add(
                    Rule::CallbackOnce,
                    &[first, record],
                    "{0}, and then again: {1}",
                );
            } else if !with.is_finished() || precedes_opening(index, of, record) {
                findings.add(Rule::CallbackNotEarly, &[record], "{0}");
            }
        }
    }
    for (record, call) in index.calls() {
        if let &Call::Trouble {
            trouble: Trouble::Hung(Stalled::Callback(id)),
            ..
        } = call
            && !calls.contains_key(&id)
        {
            match seen_finished(index, id, record) {
                Some(seen) => findings.add(
                    Rule::CallbackOnce,
                    &[seen, record],
                    "{0}, but its callback was never called: {1}",
                ),
                None => findings.add_excused(
                    Rule::CallbackOnce,
                    &[record],
                    "{0}, and nothing shows that the event had finished",
                ),
            }
        }
    }
}

/// Whether `record` ended before the gate, if that is one, was opened or failed.
fn precedes_opening(index: &Index, of: Watched, record: usize) -> bool {
    matches!(of, Watched::Gate(gate) if index.settlements.get(&gate).is_none_or(|&at| index.precedes(record, at)))
}

/// A record before `limit` which shows that an event had finished, with success or not.
fn seen_finished(index: &Index, of: Watched, limit: usize) -> Option<usize> {
    let id = match of {
        Watched::Event(id) => id,
        Watched::Gate(gate) => {
            return index
                .settlements
                .get(&gate)
                .copied()
                .filter(|&at| index.precedes(at, limit));
        }
    };
    let command = index.command(id);
    let shows = |at, call: &Call| match *call {
        Call::Wait {
            on: Target::Queue(queue),
            failed: false,
        } => {
            queue == command.submit.queue
                && index.precedes(command.record, at)
                && index.is_healthy(at)
        }
        Call::Status {
            of,
            is: Status::Complete | Status::Failed,
        } => of == id,
        Call::Wait { on, failed: false } => on == Target::Event(id),
        _ => false,
    };
    let mut earlier = index.calls().filter(|(at, _)| index.precedes(*at, limit));
    earlier
        .find(|&(at, call)| shows(at, call))
        .map(|(at, _)| at)
}
