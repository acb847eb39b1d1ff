//! The commands that are being held back to settle suspects.

use inflight_intercept::{Hold, Suspects};
use inflight_model::CommandId;
use std::time::{Duration, Instant};

/// Of the time between two looks at the holds, no more than this counts. If it was longer, the
/// program's threads could not run either, for want of a processor or of the device's lock.
const LONGEST_TICK: Duration = Duration::from_millis(10);

/// What the program is doing while commands are held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    Running,
    /// Some thread is awake, but nothing has happened for a while and holds keep several waiting.
    Delayed,
    /// No thread can do anything until a hold ends.
    Blocked,
}

#[derive(Default)]
pub(crate) struct Holds {
    all: Vec<(CommandId, Hold)>,
    looked: Option<Instant>,
}

impl Holds {
    pub fn add(&mut self, command: CommandId, hold: Hold) {
        self.all.push((command, hold));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Ends the hold of `command`, which then settles nothing.
    pub fn cut_short(&mut self, command: CommandId, suspects: &mut Suspects) {
        for (_, hold) in self.all.extract_if(.., |(held, _)| *held == command) {
            suspects.release(hold, false);
        }
    }

    /// Ends the hold that matters least if the program needs that, and else one whose time is up.
    /// A hold that gives way to another site's settles nothing, since that one may be in the way.
    pub fn release(&mut self, suspects: &mut Suspects, program: Program) -> Option<CommandId> {
        let now = Instant::now();
        let looked = self.looked.replace(now);
        for (_, hold) in &mut self.all {
            let tick = now - looked.map_or(hold.since, |looked| looked.max(hold.since));
            hold.since += tick.saturating_sub(LONGEST_TICK);
        }
        let mut holds = self.all.iter().map(|(_, hold)| hold).enumerate();
        let (at, least) = holds.clone().min_by_key(|(_, it)| suspects.priority(it))?;
        let is_alone = holds.clone().all(|(_, other)| other.site == least.site);
        let (at, is_complete) = match program {
            Program::Blocked => (at, is_alone),
            Program::Delayed if !is_alone => (at, false),
            _ => (
                holds.find(|(_, it)| it.since.elapsed() >= it.limit)?.0,
                true,
            ),
        };
        let (command, hold) = self.all.remove(at);
        suspects.release(hold, is_complete);
        Some(command)
    }
}
