//! The drivers' allocator.

use crate::channel;
use std::alloc::{GlobalAlloc, Layout, System};

/// The system's allocator, except that running out is reported. An abort would look like a failure
/// of the program.
pub struct Heap;

#[inline]
fn checked(bytes: *mut u8) -> *mut u8 {
    if bytes.is_null() {
        channel::end_exhausted();
    }
    bytes
}

// SAFETY: each method passes its arguments to `System`, and returns its result or not at all.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, bytes: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.realloc(bytes, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, bytes: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(bytes, layout) }
    }
}
