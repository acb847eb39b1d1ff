//! Handles to commands and signals.

use crate::Site;
use inflight_model::{CommandId, Nanos, QueueId, Stamps};
use inflight_races::VectorClock;
use std::sync::{
    Arc, Mutex, MutexGuard, OnceLock, PoisonError,
    atomic::{AtomicBool, Ordering},
};

/// Who did something: a command, or the host.
#[derive(Clone, Debug)]
pub(crate) struct Party {
    /// The command's queue, or `None` for the host.
    pub queue: Option<QueueId>,
    /// The command, or the next command to be submitted after the host's deed.
    pub position: CommandId,
    pub kernel: Option<Arc<str>>,
    pub site: Site,
}

/// A point in both orders: happens-before and virtual time.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub moment: VectorClock,
    pub time: Nanos,
}

/// A submitted command. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Ticket(pub(crate) Arc<Entry>);

#[derive(Debug)]
pub(crate) struct Entry {
    pub party: Party,
    pub submitted: Nanos,
    pub is_awaited: AtomicBool,
    /// When it started and where it ended, once it is complete.
    pub span: OnceLock<(Nanos, Point)>,
}

impl PartialEq for Ticket {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Ticket {
    pub(crate) fn id(&self) -> CommandId {
        self.0.party.position
    }

    pub(crate) fn end(&self) -> Option<&Point> {
        self.0.span.get().map(|(_, end)| end)
    }

    /// Whether a wait or a query has named it and found it done, so that all later work follows it.
    pub fn is_awaited(&self) -> bool {
        self.0.is_awaited.load(Ordering::Acquire)
    }

    /// Its virtual times, once it is complete. The host may not have been told so yet.
    pub fn stamps(&self) -> Option<Stamps> {
        self.0.span.get().map(|(start, end)| Stamps {
            submit: Some(self.0.submitted),
            start: *start,
            end: end.time,
            error: Nanos(0),
        })
    }
}

/// A flag that the host or a command sets and resets. It starts clear, and clones share it.
#[derive(Clone, Debug, Default)]
pub struct Signal(Arc<Mutex<SignalState>>);

#[derive(Debug, Default)]
pub(crate) struct SignalState {
    pub set: Option<Point>,
    pub setter: Option<Ticket>,
    /// The first unfinished command that will set it.
    pub promised: Option<CommandId>,
    /// The commands whose turn has come, and that it holds.
    pub waiters: Vec<CommandId>,
}

impl Signal {
    /// The command that set it, if it is set and a command did that.
    pub fn setter(&self) -> Option<Ticket> {
        self.state().setter.clone()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, SignalState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn reset(&self) {
        let mut state = self.state();
        (state.set, state.setter) = (None, None);
    }
}
