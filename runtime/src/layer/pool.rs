//! Threads for jobs that may block, so that no job waits for another to end.

use super::sync::{Condvar, Mutex, MutexGuard, thread};
use std::{collections::VecDeque, sync::Arc, time::Duration};

/// A thread with nothing to do ends after this long.
const LINGER: Duration = Duration::from_secs(5);

type Locked<'a> = MutexGuard<'a, State>;
type Job = Box<dyn FnOnce() + Send>;

/// Starts with no thread, and gains one whenever a job finds all the others busy.
#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    called: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: Vec<thread::JoinHandle<()>>,
    idle: usize,
    /// Whether a thread is on its way to the jobs. Each one calls the next, so that a burst of
    /// short jobs does not start a thread for each.
    called: bool,
    closed: bool,
}

impl Pool {
    pub fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        state.jobs.push_back(Box::new(job));
        if let Some(mut state) = self.call_thread(state) {
            // With no thread to be had, a caller that blocks is better than work that never runs.
            let job = state.jobs.pop_back();
            drop(state);
            if let Some(job) = job {
                job();
            }
        }
    }

    pub fn has_this_thread(&self) -> bool {
        let this = thread::current().id();
        let state = self.state.lock();
        state.threads.iter().any(|own| own.thread().id() == this)
    }

    /// Has every thread end once there are no jobs.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.called.notify_all();
    }

    /// Waits for the other threads of a closed pool to end.
    pub fn join(&self) {
        loop {
            let mut state = self.state.lock();
            state.forget_this_thread();
            let Some(thread) = state.threads.pop() else {
                return;
            };
            drop(state);
            drop(thread.join());
        }
    }

    /// Sends a thread to any jobs. It gives the lock back only if no thread could be started.
    fn call_thread<'a>(self: &Arc<Self>, mut state: Locked<'a>) -> Option<Locked<'a>> {
        if state.called || state.jobs.is_empty() {
            return None;
        }
        if state.idle > 0 {
            state.called = true;
            drop(state);
            self.called.notify_one();
            return None;
        }
        let pool = self.clone();
        let builder = thread::Builder::new().name("inflight".into());
        let Ok(thread) = builder.spawn(move || pool.serve()) else {
            return Some(state);
        };
        state.called = true;
        state.threads.push(thread);
        None
    }

    fn serve(self: Arc<Self>) {
        let mut state = self.state.lock();
        state.called = false;
        let mut lingered = false;
        loop {
            if let Some(job) = state.jobs.pop_front() {
                drop(self.call_thread(state));
                job();
                (state, lingered) = (self.state.lock(), false);
            } else if state.closed || lingered {
                return state.forget_this_thread();
            } else {
                state.idle += 1;
                (state, lingered) = self.called.wait_at_most(state, LINGER);
                state.idle -= 1;
                state.called = false;
            }
        }
    }
}

impl State {
    fn forget_this_thread(&mut self) {
        let this = thread::current().id();
        self.threads.retain(|other| other.thread().id() != this);
    }
}
