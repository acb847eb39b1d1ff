//! Waits and queries.
//!
//! An answer depends on the schedule and on what the host already knows, and not on how far the
//! device happens to have come in real time.

use super::{Device, Locked, lock, step::Drive};
use crate::{Call, Signal, Ticket, ticket::Point};
use inflight_model::Nanos;
use std::{
    sync::{Condvar, atomic::Ordering::Release},
    time::{Duration, Instant},
};

/// The first query of a loop lets this much virtual time pass, and each
/// further one twice as much as the last.
const QUERY_TIME: Nanos = Nanos::micros(50);
/// Nothing announces a write of the host to pinned memory, so a blocked thread looks this often.
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(2);

static CHANGED: Condvar = Condvar::new();

/// What the host waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited<'a> {
    /// All of these commands.
    Commands(&'a [Ticket]),
    /// A signal being set.
    Signal(&'a Signal),
}

/// What a wait or a query found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Answer {
    /// It has happened.
    Done,
    /// It has not, as far as the host may know.
    NotYet,
    /// A fault has lost the device.
    Lost,
}

impl Awaited<'_> {
    /// Whether it has happened, at points that all pass `test`.
    fn all(self, mut test: impl FnMut(&Point) -> bool) -> bool {
        match self {
            Self::Commands(all) => all.iter().all(|ticket| ticket.end().is_some_and(&mut test)),
            Self::Signal(signal) => signal.state().set.clone().is_some_and(|set| test(&set)),
        }
    }
}

impl Device {
    pub(super) fn wake_waiters(&mut self) {
        if self.watch.should_wake(self.changes) {
            CHANGED.notify_all();
        }
    }

    /// Runs the device until `awaited` has happened or failed, if it can.
    pub(super) fn reach(&mut self, awaited: Awaited<'_>) -> Drive {
        let drive = match awaited {
            Awaited::Commands(all) => (all.iter().map(|ticket| self.force(ticket.id())))
                .find(|drive| *drive != Drive::Finished)
                .unwrap_or(Drive::Finished),
            Awaited::Signal(signal) => loop {
                let promised = signal.state().promised;
                if awaited.all(|_| true) || self.engine.state().is_lost() {
                    break Drive::Finished;
                }
                match promised.map(|setter| self.drive(setter)) {
                    Some(Drive::Soon) => break Drive::Soon,
                    _ if awaited.all(|_| true) || self.unstick() => {}
                    _ if self.engine.state().is_lost() => {}
                    _ => break Drive::Stuck,
                }
            },
        };
        if drive == Drive::Finished && !awaited.all(|_| true) {
            while self.unstick() {}
            if self.failing_callbacks > 0 {
                return Drive::Stuck;
            }
        }
        drive
    }

    /// Whether what has happened in real time has yet to in virtual time, of which some passes.
    fn is_still_running(&mut self, awaited: Awaited<'_>, refused: u32) -> bool {
        let until = self.host.time + Nanos(QUERY_TIME.0 << refused.min(16));
        let is_running = awaited.all(|_| true) && !awaited.all(|point| point.time <= until);
        if is_running {
            self.host.time = until;
        }
        is_running
    }

    /// Tells the host of what [`reach`](Self::reach) has finished.
    fn tell(&mut self, awaited: Awaited<'_>) -> Answer {
        let is_done = awaited.all(|point| {
            self.learn(point);
            true
        });
        self.settle();
        if is_done {
            if let Awaited::Commands(all) = awaited {
                all.iter()
                    .for_each(|it| it.0.is_awaited.store(true, Release));
            }
            return Answer::Done;
        }
        lock::show_lost();
        self.guards.lift_all();
        Answer::Lost
    }
}

impl Locked {
    pub fn wait(mut self, call: &Call, awaited: Awaited<'_>, timeout: Option<Nanos>) -> Answer {
        self.tick();
        let mut began = None;
        let mut nap = SHORTEST_NAP;
        while self.reach(awaited) != Drive::Finished {
            self.settle();
            let waited = began.get_or_insert_with(Instant::now).elapsed();
            match timeout.map(|timeout| Duration::from(timeout).saturating_sub(waited)) {
                Some(Duration::ZERO) => return Answer::NotYet,
                Some(left) => nap = nap.min(left),
                None if self.note_blocked(call, awaited) => continue,
                None => {}
            }
            self = self.nap(nap);
            nap = (2 * nap).min(LONGEST_NAP);
        }
        if began.is_some() {
            self.watch.note_unblocked();
        }
        self.tell(awaited)
    }

    pub fn query(mut self, call: &Call, awaited: Awaited<'_>) -> Answer {
        self.tick();
        if awaited.all(|point| self.is_known(point)) {
            return self.tell(awaited);
        }
        let refused = self.policy.refuse();
        if self.policy.may_grant(refused) {
            let mut drive = self.reach(awaited);
            while drive == Drive::Soon {
                self = self.nap(LONGEST_NAP);
                drive = self.reach(awaited);
            }
            if drive == Drive::Stuck {
                self.note_polling(call);
            } else if !self.is_still_running(awaited, refused) {
                self.policy.granted();
                return self.tell(awaited);
            }
            self.settle();
        }
        Answer::NotYet
    }

    fn nap(mut self, limit: Duration) -> Self {
        self.watch.sleepers += 1;
        self = self.sleep(&CHANGED, Some(limit));
        self.watch.sleepers -= 1;
        self
    }
}
