//! The allocator of our libraries.

use crate::channel;
use dlmalloc::GlobalDlmalloc;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::Once,
};

/// Blocks from this size on come from the system, which zeroes them only as they are used.
const LARGE: usize = 256 << 10;

/// An allocator that shares no lock and no page with the program's, so that a fault inside the
/// program's `free`, or on a page of its heap, can be handled. Running out is reported, since an
/// abort would look like a failure of the program.
pub struct Heap;

/// Keeps the heap usable in a child that is forked while another thread allocates.
pub(crate) fn survive_forks() {
    static DONE: Once = Once::new();
    // SAFETY: the handlers that this registers are registered once, and stay loaded.
    DONE.call_once(|| unsafe { dlmalloc::enable_alloc_after_fork() });
}

#[inline]
fn source(size: usize) -> &'static dyn GlobalAlloc {
    if size < LARGE {
        &GlobalDlmalloc
    } else {
        &System
    }
}

#[inline]
fn checked(bytes: *mut u8) -> *mut u8 {
    if bytes.is_null() {
        channel::end_exhausted();
    }
    bytes
}

// SAFETY: a block's size decides its source, to which each method passes its arguments.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { source(layout.size()).alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { source(layout.size()).alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, bytes: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. Both blocks have the bytes that are copied.
        unsafe {
            if (layout.size() < LARGE) == (size < LARGE) {
                return checked(source(size).realloc(bytes, layout, size));
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            moved.copy_from_nonoverlapping(bytes, size.min(layout.size()));
            self.dealloc(bytes, layout);
            moved
        }
    }

    #[inline]
    unsafe fn dealloc(&self, bytes: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { source(layout.size()).dealloc(bytes, layout) }
    }
}
