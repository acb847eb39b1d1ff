//! The callbacks that a run has set on events.

use crate::run::session::{Origin, Session};
use inflight_model::{
    Backend, Nanos, Watched,
    backend::{AnyHandle, Error},
    history::{Call, Trouble},
    limits,
};
use inflight_scenario::Then;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

/// For each event, what its callback does and whether that has returned.
#[derive(Default)]
pub(super) struct Callbacks(Mutex<BTreeMap<Watched, (Then, Arc<AtomicBool>)>>);

impl Callbacks {
    /// Sets a callback. Under [`Then::Drop`] it holds the event's last handle once this returns.
    pub fn set(
        &self,
        session: &Arc<Session>,
        origin: Origin,
        (id, event): (Watched, AnyHandle),
        then: Then,
    ) -> Result<(), Error> {
        let has_returned = Arc::new(AtomicBool::new(false));
        self.0.lock().insert(id, (then, has_returned.clone()));
        let kept = Mutex::new(
            (then == Then::Drop && matches!(id, Watched::Event(_))).then(|| event.clone()),
        );
        // Weak, so that a driver's thread is not left to release the device.
        let (shared, origin) = (
            Arc::downgrade(session),
            Origin {
                thread: None,
                ..origin
            },
        );
        let callback = move |with| {
            let Some(session) = shared.upgrade() else {
                return;
            };
            session.record(origin, session.now(), Call::Called { of: id, with });
            drop(kept.lock().take());
            if let Then::Open(gate) = then
                && let Err(error) = session.open(origin, gate)
            {
                session.record_trouble(origin, Trouble::Refused(error.to_string()));
            }
            drop(session);
            has_returned.store(true, SeqCst);
        };
        match id {
            Watched::Event(_) => session.backend.on_finish(&event, Arc::new(callback)),
            Watched::Gate(_) => {
                session
                    .backend
                    .on_open(&event, Arc::new(callback), then == Then::Drop)
            }
        }
    }

    /// Blocks until an event's callback has returned.
    pub fn wait(&self, session: &Session, id: Watched) -> Result<(), Error> {
        let flag = self.0.lock().get(&id).map(|(_, flag)| flag.clone());
        let started = session.now();
        while flag.as_ref().is_some_and(|flag| !flag.load(SeqCst)) {
            // In virtual time no watchdog looks, but a gate's timer may have yet to fire.
            let is_overdue =
                session.is_virtual() && session.now() > started + limits::DELAY + limits::DELAY;
            if is_overdue || session.is_abandoned.load(SeqCst) {
                return Err(Error::WouldHang);
            }
            session.sleep(Nanos::micros(20).max(Nanos((session.now() - started).0 / 8)))?;
        }
        Ok(())
    }

    /// Whether a callback has yet to open its gate.
    pub fn hold_a_gate(&self) -> bool {
        (self.0.lock().values())
            .any(|(then, flag)| matches!(then, Then::Open(_)) && !flag.load(SeqCst))
    }
}
