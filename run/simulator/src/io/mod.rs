//! The program's input and output on pinned memory.
//!
//! A system call on a protected page raises no signal: it fails, or stops short. So a preloaded
//! library tells the driver of each call. The driver judges its bytes as it does a fault's, and
//! keeps their pages open while the call lasts.

#[expect(dead_code, reason = "here it is only checked, and lends its types")]
mod preload;

pub(crate) use preload::Direction;

use crate::{Address, device::Locked, memory::watched};
use preload::{Transfer, Watcher};
use std::{ffi::c_void, mem::transmute, ops::Range, ptr, slice};

/// The source of the library to preload: a module for a `no_std` crate with `cfg(preloaded)`.
pub const PRELOAD_SOURCE: &str = include_str!("preload.rs");

/// Names a call for as long as it lasts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TransferId(usize);

/// Has the preloaded library, if this process has it, tell this driver of every call.
#[cold]
pub(crate) fn watch() {
    static WATCHER: Watcher = Watcher { begin, end };
    type Watch = extern "C" fn(&'static Watcher);
    // SAFETY: the name is a C string, and that of a function of this type.
    let add = unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"inflight_io_watch".as_ptr());
        transmute::<*mut c_void, Option<Watch>>(found)
    };
    if let Some(add) = add {
        add(&WATCHER);
    }
}

impl Transfer {
    fn id(&self) -> TransferId {
        TransferId(ptr::from_ref(self).addr())
    }

    /// The parts of its first `most` bytes that may be pinned.
    ///
    /// # Safety
    ///
    /// Its list of buffers must be valid.
    unsafe fn watched(&self, mut most: usize) -> impl Iterator<Item = Range<Address>> {
        // SAFETY: the caller's promise.
        let buffers = unsafe { slice::from_raw_parts(self.buffers, self.count) };
        buffers.iter().filter_map(move |buffer| {
            let (start, len) = (Address(buffer.start as u64), buffer.len.min(most));
            most -= len;
            Some(start..start.offset(len)).filter(watched::touches)
        })
    }
}

unsafe extern "C" fn begin(transfer: &Transfer) -> bool {
    // SAFETY: the library passes the buffers of a call that is under way.
    let mut offered = unsafe { transfer.watched(usize::MAX) }.peekable();
    offered.peek().is_some()
        && with_device(|device| {
            offered.for_each(|bytes| device.lend(transfer.id(), &bytes, transfer.direction));
        })
}

unsafe extern "C" fn end(transfer: &Transfer) {
    with_device(|device| {
        if transfer.direction == Direction::In {
            // SAFETY: as in `begin`.
            unsafe { transfer.watched(transfer.moved) }.for_each(|bytes| device.filled(&bytes));
        }
        device.guards.take_back(transfer.id());
    });
}

/// Keeps `errno`, and says whether this thread could lock the device.
fn with_device(body: impl FnOnce(&mut Locked)) -> bool {
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    let done = Locked::existing().map(|mut device| body(&mut device));
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    done.is_some()
}
