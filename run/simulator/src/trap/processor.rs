//! What a handler can do on a processor that has no module of its own.

use libc::{c_int, c_void};

pub const CAN_STEP: bool = false;
/// An alternate stack is too small for a finding, and the handler could not leave it.
pub const ON_STACK: c_int = 0;

pub unsafe fn is_write(_: *mut c_void) -> Option<bool> {
    None
}

pub unsafe fn set_stepping(_: *mut c_void, _: bool) {}

pub unsafe fn with_room(_: *mut c_void, body: &mut dyn FnMut()) {
    body();
}
