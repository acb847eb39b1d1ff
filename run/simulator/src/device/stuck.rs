//! Calls that never end: deadlocks, which are proved, and stalls, which are only timed.

use super::{Awaited, Device, Stage, lock, step::Drive};
use crate::{
    Call, Condition, Placement,
    channel::{self, Record},
    threads,
    ticket::Party,
};
use inflight_model::{Rule, ThreadId, machine::Phase};
use std::time::{Duration, Instant};

/// How often the other threads are looked at while nothing changes.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A pause this long between two polls means that the program is doing something else.
const POLL_PAUSE: Duration = Duration::from_secs(2);
const MOST_ROWS: usize = 8;

pub(super) struct Watch {
    /// Threads that sleep in a wait or a query.
    pub sleepers: usize,
    woken_at: u64,
    /// Threads in a wait with no timeout that have found nothing to do since the last change.
    blocked: Vec<ThreadId>,
    /// The count of changes when something was last found stuck, and since when it has stood.
    changes: u64,
    since: Instant,
    looked: Instant,
    patience: Duration,
}

impl Watch {
    pub fn new() -> Self {
        Self {
            sleepers: 0,
            woken_at: 0,
            blocked: Vec::new(),
            changes: 0,
            since: Instant::now(),
            looked: Instant::now(),
            patience: channel::settings().patience,
        }
    }

    #[inline]
    pub fn should_wake(&mut self, changes: u64) -> bool {
        self.sleepers > 0 && std::mem::replace(&mut self.woken_at, changes) != changes
    }

    pub fn note_unblocked(&mut self) {
        self.restart(self.changes);
    }

    fn restart(&mut self, changes: u64) {
        (self.changes, self.since) = (changes, Instant::now());
        self.looked = self.since;
        self.blocked.clear();
    }
}

impl Device {
    /// Notes that this thread can only sleep, and ends the process if it always will. Returns
    /// whether the device has moved meanwhile.
    pub(super) fn note_blocked(&mut self, call: &Call, awaited: Awaited<'_>) -> bool {
        let watch = &mut self.watch;
        if watch.changes != self.changes {
            watch.restart(self.changes);
            return true;
        }
        if !watch.blocked.contains(&threads::current()) {
            watch.blocked.push(threads::current());
        }
        if watch.looked.elapsed() < LOOK_EVERY {
            return false;
        }
        watch.looked = Instant::now();
        let known: Vec<ThreadId> = watch
            .blocked
            .iter()
            .copied()
            .chain(self.idle.thread)
            .collect();
        let (stuck, may_end) = self.stuck_commands();
        if !may_end && threads::others_sleep_for_ever(&known, lock::addresses()) {
            // A thread may have written to pinned memory just before it went to sleep.
            if self.reach(awaited) != Drive::Stuck || self.watch.changes != self.changes {
                return true;
            }
            let ending = "can never return, since every thread of the program is blocked";
            let finding = self
                .findings
                .stuck(Rule::Deadlock, ending, &call.site(), &stuck);
            channel::end_process(&Record::Finding(finding));
        }
        self.give_up_if_late(Rule::Deadlock, call);
        false
    }

    /// Notes a query of something that only the program can move.
    pub(super) fn note_polling(&mut self, call: &Call) {
        let watch = &mut self.watch;
        if watch.changes != self.changes || watch.looked.elapsed() > POLL_PAUSE {
            watch.restart(self.changes);
        }
        watch.looked = Instant::now();
        self.give_up_if_late(Rule::EndlessPoll, call);
    }

    fn give_up_if_late(&mut self, rule: Rule, call: &Call) {
        if self.watch.since.elapsed() >= self.watch.patience {
            let ending = format!(
                "has seen no progress for {} s",
                self.watch.patience.as_secs()
            );
            let (stuck, _) = self.stuck_commands();
            let finding = self.findings.stuck(rule, &ending, &call.site(), &stuck);
            channel::end_process(&Record::Stalled(finding));
        }
    }

    /// Commands that have started and cannot finish, and whether one might with no thread's help.
    fn stuck_commands(&mut self) -> (Vec<(Party, &'static str)>, bool) {
        let (mut stuck, mut may_end) = (Vec::new(), false);
        for id in self.engine.machine().graph.commands() {
            let is_running = self.engine.state().phase(id) == Phase::Running;
            let Some(Some(command)) = self.engine.payload(id).filter(|_| is_running) else {
                continue;
            };
            let why = match (command.stage, command.until.last()) {
                (Stage::OnHost(_), _) => "runs a host function that has not returned",
                (Stage::Polling(_), _) => {
                    may_end = true;
                    "has not ended"
                }
                (_, Some(Condition::Set(_))) => "waits for an event that is not signalled",
                (_, Some(Condition::Word { address, .. })) => {
                    // Another process may share registered memory.
                    let allocation = self.memory.describe(*address);
                    may_end |= allocation.is_some_and(|it| it.placement == Placement::Registered);
                    "waits for a value that is not written"
                }
                (Stage::Free, None) => continue,
            };
            if stuck.len() < MOST_ROWS {
                stuck.push((command.ticket.0.party.clone(), why));
            }
        }
        (stuck, may_end)
    }
}
