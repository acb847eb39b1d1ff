//! Running a user's host task on a driver's thread.

use inflight_model::backend::{self, AsyncError, HostFn};
use std::cell::Cell;

thread_local! {
    static IN_HOST_TASK: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside [`run_host_task`], where most APIs forbid calling the driver.
#[inline]
pub(crate) fn in_host_task() -> bool {
    IN_HOST_TASK.get()
}

/// Runs `body` as a host task.
pub(crate) fn run_host_task(body: HostFn) -> Result<(), AsyncError> {
    let outer = IN_HOST_TASK.replace(true);
    let outcome = backend::run_host_task(body);
    IN_HOST_TASK.set(outer);
    outcome
}

/// Calls the driver through `call`: now, or on a new thread if this one is in a host task.
pub(crate) fn outside_host_task(call: impl FnOnce() + Send + 'static) {
    if in_host_task() {
        // With no thread to be had, what `call` owns is leaked rather than released here.
        let call = std::mem::ManuallyDrop::new(call);
        let _ = std::thread::Builder::new().spawn(|| std::mem::ManuallyDrop::into_inner(call)());
    } else {
        call();
    }
}
