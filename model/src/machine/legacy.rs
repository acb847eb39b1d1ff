//! The dependencies that CUDA's legacy stream adds between queues.

use crate::{CommandId, QueueId, QueueKind};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// The last commands of the legacy queue and of the blocking ones.
#[derive(Clone, Debug, Default)]
pub struct LegacyOrder {
    legacy: Option<CommandId>,
    /// Only those that the last command of the legacy queue does not follow already.
    blocking: BTreeMap<QueueId, CommandId>,
}

impl LegacyOrder {
    /// Appends a command, and returns those of other queues that it must follow.
    pub fn push(
        &mut self,
        command: CommandId,
        queue: QueueId,
        kind: QueueKind,
    ) -> SmallVec<[CommandId; 4]> {
        match kind {
            QueueKind::Plain | QueueKind::SecondContext => SmallVec::new(),
            QueueKind::Blocking | QueueKind::PerThread => {
                self.blocking.insert(queue, command);
                self.legacy.into_iter().collect()
            }
            QueueKind::Legacy => {
                self.legacy = Some(command);
                std::mem::take(&mut self.blocking).into_values().collect()
            }
        }
    }
}
