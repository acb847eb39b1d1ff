//! Notices a call that stalls, opens the gates, and in the end gives the run up.

use super::{
    findings::Run,
    patience::Patience,
    runner::Runner,
    session::{Origin, Session},
};
use crate::outcome::Unavailable;
use inflight_model::history::{Stalled, Trouble};
use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Weak,
        atomic::Ordering,
        mpsc::{self, Sender},
    },
    time::Duration,
};

/// How often the watchdog looks. It counts looks, so time in which it was starved too is not held
/// against the driver.
const LOOK: Duration = Duration::from_millis(20);

type Job = Box<dyn FnOnce(&Runner) + Send>;

/// Runs jobs on a thread of its own, and watches each run that they make.
#[derive(Default)]
pub struct Watchdog {
    /// The thread ends when its sender goes.
    idle: Option<(Sender<Job>, Arc<Runner>)>,
}

fn start_thread() -> Result<(Sender<Job>, Arc<Runner>), Unavailable> {
    let ((sender, jobs), runner) = (mpsc::channel::<Job>(), Arc::new(Runner::default()));
    let shared = runner.clone();
    std::thread::Builder::new()
        .spawn(move || jobs.iter().for_each(|job| job(&shared)))
        .map_err(|error| Unavailable(format!("cannot start a thread: {error}")))?;
    Ok((sender, runner))
}

impl Watchdog {
    /// The result of `job`, or the run in which the backend hung or panicked. A hung thread is left
    /// behind, so the backend, and perhaps the process, is of no further use. A panic outside a
    /// run is passed on.
    pub fn watch<T: Send + 'static>(
        &mut self,
        patience: Patience,
        job: impl FnOnce(&Runner) -> T + Send + 'static,
    ) -> Result<Result<T, Box<Run>>, Unavailable> {
        let (jobs, runner) = self.idle.take().map_or_else(start_thread, Ok)?;
        let (done, ending) = mpsc::sync_channel(1);
        // The thread outlives any panic, so it is there to take this.
        _ = jobs.send(Box::new(move |runner| {
            _ = done.send(catch_unwind(AssertUnwindSafe(|| job(runner))));
        }));
        let mut stall = Stall::default();
        let ended = loop {
            if let Ok(ended) = ending.recv_timeout(LOOK) {
                break ended;
            }
            let session = runner.current.lock().clone();
            if let Some(run) = session.and_then(|session| stall.look(session, patience)) {
                return Ok(Err(run));
            }
        };
        let session = runner.current.lock().take();
        self.idle = Some((jobs, runner));
        Ok(ended.map_err(|panic| {
            let Some(session) = session else {
                resume_unwind(panic)
            };
            rescue(session.clone());
            let crash = Trouble::Crashed("the backend panicked".into());
            give_up(&session, culprit(&session).0, crash)
        }))
    }
}

/// For how long one run has made no progress.
#[derive(Default)]
struct Stall {
    session: Weak<Session>,
    progress: u64,
    length: Duration,
    has_opened_gates: bool,
}

impl Stall {
    /// Looks once more, and gives the run if that has hung.
    fn look(&mut self, session: Arc<Session>, patience: Patience) -> Option<Box<Run>> {
        if session.is_virtual() {
            return None;
        }
        let progress = session.progress.load(Ordering::Relaxed);
        if self.session.as_ptr() != Arc::as_ptr(&session) || progress != self.progress {
            *self = Self {
                session: Arc::downgrade(&session),
                progress,
                ..Self::default()
            };
        }
        self.length += LOOK;
        let overdue = self.length.saturating_sub(session.allowance);
        if overdue > patience.before_opening + patience.after_opening {
            let (origin, stalled) = culprit(&session);
            return Some(give_up(&session, origin, Trouble::Hung(stalled)));
        } else if overdue > patience.before_opening && !self.has_opened_gates {
            self.has_opened_gates = true;
            rescue(session);
        }
        None
    }
}

/// The stalled call. One that should not block may be what the other threads are waiting for.
fn culprit(session: &Session) -> (Origin, Stalled) {
    let rank = |(origin, stalled): &(Origin, Stalled)| {
        (
            origin.step.is_none(),
            matches!(stalled, Stalled::Wait(_) | Stalled::Poll(_)),
        )
    };
    session
        .log
        .lock()
        .doing
        .iter()
        .flatten()
        .copied()
        .min_by_key(rank)
        .unwrap_or((Origin::default(), Stalled::Other))
}

fn rescue(session: Arc<Session>) {
    let (origin, stalled) = culprit(&session);
    let has_shut_gate = session
        .gates
        .get()
        .into_iter()
        .flatten()
        .any(|(_, settled)| !settled.load(Ordering::SeqCst));
    if has_shut_gate {
        session.log.lock().rescued = Some((
            Origin {
                thread: None,
                ..origin
            },
            stalled,
            session.now(),
        ));
        // The driver may block this call too.
        let opener = session.clone();
        let spawned = std::thread::Builder::new().spawn(move || opener.open_all());
        if spawned.is_err() {
            session.open_all();
        }
    }
}

fn give_up(session: &Session, origin: Origin, trouble: Trouble) -> Box<Run> {
    session.is_abandoned.store(true, Ordering::SeqCst);
    session.log.lock().rescued = None;
    session.record_trouble(
        Origin {
            thread: None,
            ..origin
        },
        trouble,
    );
    Box::new(session.take_run())
}
