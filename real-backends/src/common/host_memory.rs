//! Host memory that a device and any number of host threads may touch at once.

use super::Raw;
use std::slice;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A view of such memory. Accesses are atomic, so a racy program reads stale bytes and no worse.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostMemory {
    start: Raw<*mut u8>,
    len: usize,
}

impl HostMemory {
    /// Zeroes `len` bytes at `start`, and views them.
    ///
    /// # Safety
    ///
    /// `start` is not null, and the bytes stay allocated for as long as the view is used.
    pub(crate) unsafe fn zeroed(start: *mut u8, len: usize) -> Self {
        // SAFETY: the caller vouches for the range.
        unsafe { start.write_bytes(0, len) };
        Self {
            start: Raw(start),
            len,
        }
    }

    /// The address of the byte at `offset`.
    #[inline]
    pub(crate) fn at(&self, offset: usize) -> *mut u8 {
        self.start.0.wrapping_add(offset)
    }

    fn bytes_from(&self, offset: usize) -> &[AtomicU8] {
        // SAFETY: `zeroed` initialised the bytes, and its caller keeps them allocated.
        let all = unsafe { slice::from_raw_parts(self.start.0.cast(), self.len) };
        all.get(offset..).unwrap_or_default()
    }

    /// Copies out a range that lies inside the memory.
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        for (byte, shared) in into.iter_mut().zip(self.bytes_from(offset)) {
            *byte = shared.load(Relaxed);
        }
    }

    /// Copies in a range that lies inside the memory.
    pub(crate) fn write(&self, offset: usize, from: &[u8]) {
        for (byte, shared) in from.iter().zip(self.bytes_from(offset)) {
            shared.store(*byte, Relaxed);
        }
    }
}
