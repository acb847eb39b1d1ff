//! Takes the host's accesses to the observer, on another thread.
//!
//! A fault can interrupt the program anywhere, even inside its allocator. So the thread that
//! faulted runs none of the observer's code.

use super::table::{Hit, WatchpointId};
use crate::{Address, Site, guard, threads};
use inflight_model::ThreadId;
use inflight_races::AccessKind;
use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError},
    time::Duration,
};

/// A thread waits for the observer so that its access is judged before its next call, or its crash.
/// It waits no longer than this, since it may hold a lock that the observer needs.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// An access of the host that a watchpoint forbade.
#[derive(Clone, Debug)]
pub struct HostAccess {
    /// The watchpoint.
    pub watchpoint: WatchpointId,
    /// The thread that made it.
    pub thread: ThreadId,
    /// The watched bytes that it touched. For a load or a store, the first of them.
    pub bytes: Range<Address>,
    /// A read or a write.
    pub kind: AccessKind,
    /// The instruction or call.
    pub site: Site,
}

struct Queue {
    waiting: VecDeque<HostAccess>,
    posted: usize,
    observed: usize,
}

static OBSERVER: OnceLock<fn(HostAccess)> = OnceLock::new();
static CHANGED: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, Queue> {
    static QUEUE: Mutex<Queue> = Mutex::new(Queue {
        waiting: VecDeque::new(),
        posted: 0,
        observed: 0,
    });
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Says whether this was the first.
pub fn set_observer(observer: fn(HostAccess)) -> bool {
    OBSERVER.set(observer).is_ok()
}

/// Starts the observer's thread, unless it is running.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| threads::spawn("inflight-watch", serve));
}

fn serve() {
    threads::block_program_signals();
    let observer = OBSERVER.wait();
    loop {
        let woken = CHANGED.wait_while(queue(), |queue| queue.waiting.is_empty());
        let next = (woken.unwrap_or_else(PoisonError::into_inner).waiting).pop_front();
        guard("a watchpoint's observer", None, || next.map(observer));
        queue().observed += 1;
        CHANGED.notify_all();
    }
}

/// Tells the observer of this thread's access at `site`.
pub fn deliver(hits: Vec<Hit>, is_write: bool, site: &Site) {
    let kind = if is_write {
        AccessKind::Write
    } else {
        AccessKind::Read
    };
    let (thread, mut queue) = (threads::current(), queue());
    queue.posted += hits.len();
    let posted = queue.posted;
    (queue.waiting).extend(hits.into_iter().map(|(watchpoint, bytes)| HostAccess {
        watchpoint,
        thread,
        bytes,
        kind,
        site: site.clone(),
    }));
    CHANGED.notify_all();
    drop(CHANGED.wait_timeout_while(queue, LONGEST_WAIT, |queue| queue.observed < posted));
}
