//! Host tasks: the driver's host functions from API 1.17 on, and a thread of ours before that.

use super::event::PoolEvent;
use crate::common::run_host_task;
use inflight_model::backend::{Error, HostFn, Result};
use parking_lot::Mutex;
use std::sync::{Arc, mpsc};
use std::{ffi::c_void, thread};

/// Level Zero has no asynchronous errors, so nothing can be told of a task's.
fn run(body: HostFn) {
    let _ = run_host_task(body);
}

/// The argument of a host function.
pub(super) struct Task(Mutex<Option<HostFn>>);

impl Task {
    pub(super) fn new(body: HostFn) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Some(body))))
    }

    /// The host function that runs a task.
    ///
    /// # Safety
    ///
    /// `task` points to a `Task` that outlives the call.
    pub(super) unsafe extern "C" fn call(task: *mut c_void) {
        // SAFETY: the caller's terms.
        let body = unsafe { &*task.cast::<Self>() }.0.lock().take();
        if let Some(body) = body {
            run(body);
        }
    }
}

/// A task that runs once the device signals `turn`, while the device waits for `done`.
pub(super) struct Request {
    pub turn: Arc<PoolEvent>,
    pub body: HostFn,
    pub done: Arc<PoolEvent>,
}

/// The thread that runs one queue's tasks. A list starts its commands in order, so one is enough.
pub(super) struct Worker {
    requests: Option<mpsc::Sender<Request>>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Worker {
    pub(super) fn spawn() -> Result<Self> {
        let (requests, inbox) = mpsc::channel::<Request>();
        let work = move || {
            for request in inbox {
                // A lost device fails the wait, and every later call tells the host.
                if request.turn.wait().is_ok() {
                    run(request.body);
                }
                let _ = request.done.signal();
            }
        };
        let thread = thread::Builder::new().name("host tasks".into()).spawn(work);
        let thread =
            thread.map_err(|error| Error::Unsupported(format!("another thread: {error}")))?;
        Ok(Self {
            requests: Some(requests),
            thread: Some(thread),
        })
    }

    pub(super) fn send(&self, request: Request) {
        // The thread ends only when the sender is dropped.
        let _ = self
            .requests
            .as_ref()
            .map(|requests| requests.send(request));
    }
}

impl Drop for Worker {
    /// Waits for the thread to let go of its last events, so that none outlives the device.
    fn drop(&mut self) {
        self.requests = None;
        let other = self
            .thread
            .take()
            .filter(|it| it.thread().id() != thread::current().id());
        let _ = other.map(thread::JoinHandle::join);
    }
}
