//! Waits that a driver makes although its API does not promise them, as `cuMemFree` does.

use inflight_model::{CommandId, QueueId};
use inflight_races::VectorClock;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// So many are remembered for a queue. A later one covers all that an earlier one did.
const KEPT: usize = 256;

/// For each in-order queue, the last command of each such wait and its thread's clock after it.
#[derive(Default)]
pub(crate) struct ImplicitWaits(FxHashMap<QueueId, VecDeque<(CommandId, VectorClock)>>);

impl ImplicitWaits {
    pub fn add(&mut self, queue: QueueId, last: CommandId, returned: &VectorClock) {
        let waits = self.0.entry(queue).or_default();
        if (waits.back()).is_none_or(|wait| wait.0 != last || !wait.1.precedes(returned)) {
            if waits.len() == KEPT {
                waits.pop_front();
            }
            waits.push_back((last, returned.clone()));
        }
    }

    /// The clocks at which waits for `command` returned.
    pub fn of(&self, queue: QueueId, command: CommandId) -> impl Iterator<Item = &VectorClock> {
        let waits = self.0.get(&queue).into_iter().flatten();
        waits.filter(move |wait| command <= wait.0).map(|it| &it.1)
    }
}
