//! The rules on event callbacks, apart from their order with other query results.

use super::{finding::Findings, index::Index};
use crate::{
    CommandId, Rule, Status, Target,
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
            } else if !with.is_finished() {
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
                    "{0}, and nothing shows that the command had finished",
                ),
            }
        }
    }
}

/// A record before `limit` which shows that a command had finished, with success or not.
fn seen_finished(index: &Index, id: CommandId, limit: usize) -> Option<usize> {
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
