//! Host functions, each with a thread to itself so that one may block without stalling another.

use inflight_intercept::threads::spawn;
use std::{
    cell::Cell,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, Sender},
    },
};

pub(crate) type Function = Box<dyn FnOnce() + Send>;
/// The program's function, and what follows it.
type Job = (Function, Function);

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_running_here() -> bool {
    IS_RUNNING.get()
}

/// Runs `function` on a thread that has nothing else to do, and then `returned`.
pub(crate) fn start(function: Function, returned: impl FnOnce() + Send + 'static) {
    let mut job: Job = (function, Box::new(returned));
    if let Some(thread) = spare().pop() {
        // A thread never drops its receiver.
        return drop(thread.send(job));
    }
    spawn("inflight-host", || {
        let (sender, receiver) = mpsc::channel();
        loop {
            let (function, returned) = job;
            IS_RUNNING.set(true);
            function();
            IS_RUNNING.set(false);
            // The next function of its queue then finds this thread awake.
            spare().push(sender.clone());
            returned();
            let Ok(next) = receiver.recv() else { return };
            job = next;
        }
    });
}

fn spare() -> MutexGuard<'static, Vec<Sender<Job>>> {
    static SPARE: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}
