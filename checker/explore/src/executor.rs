//! Runs futures, and makes a wait of an await that has nothing pending beside it.
//!
//! Each poll gets a waker of its own. Any future that stays pending must keep or wake that waker,
//! so if one event alone has done so, the program can do nothing until that event finishes.

use super::{
    calls,
    log::{Act, Row, Site},
    run::{self, Run},
    threads::Wait,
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

/// An event's future that has returned pending.
#[derive(Clone, Copy)]
pub(super) struct Suspension {
    pub wait: Wait,
    /// The address of the waker's data.
    waker: usize,
    /// How far the run had come.
    progress: (Row, u64),
}

/// Passes wakes on, and counts them.
struct Relay {
    executor: Waker,
    wakes: AtomicUsize,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, Relaxed);
        self.executor.wake_by_ref();
    }
}

/// Runs a future on the current thread, inside [`explore`](fn@super::explore).
///
/// An await with no other future pending beside it counts as a wait, and adds no run.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    shuttle_std::future::block_on(poll_fn(|context| {
        loop {
            let relay = Arc::new(Relay {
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
            let Some(wait) = run::try_with(|run| run.lone_await(address)).flatten() else {
                return Poll::Pending;
            };
            // The event's future reports a failure itself.
            _ = calls::block_at(wait.command, wait.row);
        }
    }))
}

impl Run {
    /// The future of `command` returns pending.
    pub fn suspend(&mut self, command: CommandId, waker: Waker, site: Site) -> Option<Waker> {
        // A future cannot tell running from submitted, which another run answers.
        if self.threads.me().chose_running {
            self.search.prune();
        }
        let wait = Wait {
            row: self.record(Some(site), Act::Await(command)),
            command,
            is_stalled: false,
        };
        self.threads.me().awaits = Some(Suspension {
            wait,
            waker: waker.data().addr(),
            progress: self.progress(),
        });
        self.holds.park(command, waker)
    }

    /// The await that was given `waker`, if the program has done nothing since. The other answers
    /// to its query then lead nowhere new.
    fn lone_await(&mut self, waker: usize) -> Option<Wait> {
        let (suspension, now) = (self.threads.me().awaits?, self.progress());
        if (suspension.waker, suspension.progress) != (waker, now) || self.threads.is_halted() {
            return None;
        }
        if let Some(branch) = self.threads.me().answered_at {
            self.search.drop_alternatives(branch);
        }
        Some(suspension.wait)
    }
}
