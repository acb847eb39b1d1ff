//! Host functions, each on a thread of its own so that one may block without stalling another.

use crate::channel;
use std::{cell::Cell, thread};

/// As large as a C program's threads expect.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_running_here() -> bool {
    IS_RUNNING.get()
}

/// Runs `function`, then `returned`.
pub(crate) fn start(function: Box<dyn FnOnce() + Send>, returned: impl FnOnce() + Send + 'static) {
    spawn("inflight-host", || {
        IS_RUNNING.set(true);
        function();
        IS_RUNNING.set(false);
        returned();
    });
}

/// Starts a thread that the device cannot do without.
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) {
    let builder = thread::Builder::new().name(name.into());
    if builder.stack_size(STACK_BYTES).spawn(body).is_err() {
        channel::end_exhausted();
    }
}
