//! Runs futures, and makes a wait of an await that has nothing pending beside it.
//!
//! Each poll gets a waker of its own. Any future that stays pending must keep or wake that waker,
//! so if one event alone has done so, the program can do nothing until that event finishes.

use crate::{
    log::{Call, Site, Wait},
    queries,
    run::{self, Run, RunId},
    threads::Suspension,
};
use inflight_model::CommandId;
use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
};

/// Passes wakes on, and counts them.
struct Relay {
    run: RunId,
    executor: Waker,
    wakes: AtomicUsize,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, Relaxed);
        if self.run.is_current() {
            self.executor.wake_by_ref();
        }
    }
}

/// Runs a future on the current thread, inside [`explore`](fn@crate::explore) or outside it.
///
/// An await with no other future pending beside it counts as a wait, and adds no run.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let Some(id) = run::try_with(|run| run.id.clone()) else {
        return pollster::block_on(future);
    };
    let mut future = pin!(future.into_future());
    shuttle_std::future::block_on(poll_fn(|context| {
        loop {
            let relay = Arc::new(Relay {
                run: id.clone(),
                executor: context.waker().clone(),
                wakes: AtomicUsize::new(0),
            });
            let waker = Waker::from(relay.clone());
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            let address = waker.data().addr();
            drop(waker);
            let users = Arc::strong_count(&relay) - 1 + relay.wakes.load(Relaxed);
            if polled.is_ready() || users != 1 {
                return polled;
            }
            let Some(wait) = run::with(|run| lone_await(run, address)) else {
                return Poll::Pending;
            };
            // The event's future reports a failure itself.
            _ = queries::wait(wait.command, wait.row);
        }
    }))
}

/// The future of `command` returns pending. Its waker comes back if it is due at once.
pub(crate) fn suspend(
    run: &mut Run,
    command: CommandId,
    waker: Waker,
    site: Site,
) -> Option<Waker> {
    // A future cannot tell running from submitted, which another run tries.
    if run.threads.awaiting().chose_running {
        run.search.prune();
    }
    let wait = Wait {
        row: run.record(Some(site), Call::Await(command)),
        command,
        is_stalled: false,
    };
    run.threads.awaiting().suspension = Some(Suspension {
        wait,
        waker: waker.data().addr(),
        progress: run.progress(),
    });
    run.device.park(command, waker)
}

/// The await that was given `waker`, if the program has done nothing since. The other results of
/// its query then lead nowhere new.
fn lone_await(run: &mut Run, waker: usize) -> Option<Wait> {
    let (awaiting, now) = (*run.threads.awaiting(), run.progress());
    let suspension = awaiting.suspension?;
    if (suspension.waker, suspension.progress) != (waker, now) || run.threads.is_halted() {
        return None;
    }
    if let Some(branch) = awaiting.branch {
        run.search.try_no_more(branch);
    }
    Some(suspension.wait)
}
