//! The commands that are being held back to settle suspects.

use inflight_intercept::{Hold, Suspects};
use inflight_model::CommandId;

#[derive(Default)]
pub(crate) struct Holds(Vec<(CommandId, Hold)>);

impl Holds {
    pub fn add(&mut self, command: CommandId, hold: Hold) {
        self.0.push((command, hold));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ends a hold whose time is up. Failing that, if the program `is_blocked`, it ends the one that
    /// ranks first. That one settles nothing if another site's hold may be what blocks the program.
    pub fn release(&mut self, suspects: &mut Suspects, is_blocked: bool) -> Option<CommandId> {
        let holds = self.0.iter().map(|(_, hold)| hold).enumerate();
        let overdue = holds.clone().find(|(_, it)| it.since.elapsed() >= it.limit);
        let first = holds.min_by_key(|(_, it)| it.rank).filter(|_| is_blocked);
        let is_overdue = overdue.is_some();
        let (command, hold) = self.0.remove(overdue.or(first)?.0);
        let is_alone = self.0.iter().all(|(_, other)| other.site == hold.site);
        suspects.release(hold, is_overdue || is_alone);
        Some(command)
    }
}
