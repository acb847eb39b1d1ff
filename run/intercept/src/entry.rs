//! The guard around each function that a program or a driver calls.

use crate::channel::{self, Record};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the body of the entry point `name`. A panic is reported as Inflight's own fault, and the
/// caller gets `broken`.
#[inline]
pub fn guard<R>(name: &'static str, broken: R, body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        channel::send(&Record::Broken(name.into()));
        broken
    })
}
