//! Event callbacks, which a faulty driver may call twice or never.

use super::api::{self, check};
use crate::common::run_host_task;
use cl3::event::CL_COMPLETE;
use inflight_model::{
    Status,
    backend::{Callback, Result},
};
use opencl3::types::{cl_event, cl_int};
use parking_lot::Mutex;
use std::{collections::BTreeMap, ffi::c_void, ptr};

/// How many callbacks that were called stay, so that a second call reaches them too.
const MOST_CALLED: usize = 1024;

/// The driver gets a number and not an address, so no call of its own can reach freed memory.
static CALLBACKS: Mutex<Table> = Mutex::new(Table {
    next: 0,
    waiting: BTreeMap::new(),
    called: BTreeMap::new(),
});

struct Table {
    next: usize,
    waiting: BTreeMap<usize, Callback>,
    called: BTreeMap<usize, Callback>,
}

pub(super) fn set(table: &cl3::OpenCl, event: cl_event, callback: Callback) -> Result<()> {
    let mut callbacks = CALLBACKS.lock();
    let key = callbacks.next;
    callbacks.next += 1;
    callbacks.waiting.insert(key, callback);
    drop(callbacks);
    let answer = table.clSetEventCallback(
        event,
        CL_COMPLETE,
        Some(call),
        ptr::without_provenance_mut(key),
    );
    check("clSetEventCallback", answer).inspect_err(|_| {
        let refused = CALLBACKS.lock().waiting.remove(&key);
        drop(refused);
    })
}

unsafe extern "C" fn call(_: cl_event, code: cl_int, key: *mut c_void) {
    let (mut callbacks, key) = (CALLBACKS.lock(), key.addr());
    let oldest = (callbacks.called.len() >= MOST_CALLED).then(|| callbacks.called.pop_first());
    if let Some(callback) = callbacks.waiting.remove(&key) {
        callbacks.called.insert(key, callback);
    }
    let callback = callbacks.called.get(&key).cloned();
    drop(callbacks);
    // OpenCL has no way for a callback to report an error.
    let _ = run_host_task(Box::new(move || {
        drop(oldest);
        if let Some(callback) = callback {
            callback(api::status(code).unwrap_or(Status::Submitted));
        }
        Ok(())
    }));
}
