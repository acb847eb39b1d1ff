//! The host's virtual time.

use inflight_model::Nanos;
use std::cell::Cell;

/// The virtual time that a call takes.
const CALL_TIME: Nanos = Nanos::micros(1);

thread_local! {
    /// When this thread last submitted, if it has done nothing else with the device since.
    static LAST_SUBMISSION: Cell<Option<Nanos>> = const { Cell::new(None) };
}

pub(crate) struct Clock {
    host: Nanos,
    latest_end: Nanos,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            host: CALL_TIME,
            latest_end: Nanos(0),
        }
    }

    pub fn now(&self) -> Nanos {
        self.host
    }

    /// The time of a submission.
    ///
    /// A wait takes no real time, so another thread's could move the clock far on between two
    /// submissions and undo their overlap. A thread sees that only once it waits or asks itself.
    pub fn tick_submission(&mut self) -> Nanos {
        let time = LAST_SUBMISSION.get().unwrap_or(self.host) + CALL_TIME;
        LAST_SUBMISSION.set(Some(time));
        self.advance_to(time);
        time
    }

    /// Lets the time of any other call pass.
    pub fn tick(&mut self) -> Nanos {
        LAST_SUBMISSION.set(None);
        self.host = self.host + CALL_TIME;
        self.host
    }

    pub fn advance_to(&mut self, time: Nanos) {
        self.host = self.host.max(time);
    }

    pub fn note_end(&mut self, time: Nanos) {
        self.latest_end = self.latest_end.max(time);
    }

    /// The latest time that the host or any command has reached.
    pub fn horizon(&self) -> Nanos {
        self.latest_end.max(self.host)
    }
}
