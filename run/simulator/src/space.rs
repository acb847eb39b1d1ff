//! Addresses that nothing else in the process has, and the bytes behind them.

use inflight_intercept::{Address, channel};
use std::{cell::OnceCell, ffi::c_void, ops::Range, ptr};

/// Address space is reserved in chunks, which cost no memory but count against `ulimit -v`. Each is
/// as large as all before it, and at least this.
const CHUNK_BYTES: usize = 16 << 20;
/// Allocations are aligned to this, and at least this far apart, so that an overrun hits nothing.
const GAP_BYTES: usize = 64 << 10;

const RESERVED: libc::c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

#[derive(Default)]
pub(crate) struct Space {
    chunks: Vec<Range<Address>>,
    /// What is left of the last chunk.
    unused: Range<usize>,
}

impl Space {
    /// `size` bytes of addresses at which the host faults.
    pub fn reserve(&mut self, size: usize) -> Option<Address> {
        let needed = size.next_multiple_of(GAP_BYTES) + GAP_BYTES;
        if self.unused.len() < needed {
            let reserved = self.chunks.iter().map(|chunk| chunk.end.since(chunk.start));
            let len = (needed + 2 * GAP_BYTES)
                .max(reserved.sum())
                .max(CHUNK_BYTES);
            // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
            let start =
                unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, RESERVED, -1, 0) };
            if start == libc::MAP_FAILED {
                return None;
            }
            let start = start.expose_provenance();
            self.chunks
                .push(Address(start as u64)..Address((start + len) as u64));
            self.unused = (start + GAP_BYTES).next_multiple_of(GAP_BYTES)..start + len;
        }
        self.unused.start += needed;
        Some(Address((self.unused.start - needed) as u64))
    }

    pub fn contains(&self, address: Address) -> bool {
        self.chunks
            .iter()
            .rev()
            .any(|chunk| chunk.contains(&address))
    }
}

pub(crate) enum Backing {
    /// Bytes on the heap, so that the host faults on the allocation's address.
    Heap(Address),
    /// As `Heap`, from their first use on. Until its stream reaches it, an allocation takes no memory.
    Late(usize, OnceCell<Box<Self>>),
    /// Bytes at the allocation's own address.
    InPlace(Address, usize),
    /// The program's bytes.
    Borrowed(Address),
}

impl Backing {
    pub fn elsewhere(size: usize) -> Option<Self> {
        // SAFETY: `calloc` has no preconditions.
        let bytes = unsafe { libc::calloc(size.max(1), 1) };
        (!bytes.is_null()).then(|| Self::Heap(Address(bytes.expose_provenance() as u64)))
    }

    /// Gives bytes to addresses that [`Space::reserve`] returned.
    pub fn in_place(start: Address, size: usize) -> Option<Self> {
        let open = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the pages are reserved for this allocation alone.
        let result = unsafe { libc::mprotect(start.0 as *mut c_void, size, open) };
        (result == 0).then(|| Self::InPlace(start, size))
    }

    pub fn bytes(&self) -> *mut u8 {
        match self {
            Self::Heap(at) | Self::InPlace(at, _) | Self::Borrowed(at) => at.0 as *mut u8,
            Self::Late(size, heap) => {
                let take = || Self::elsewhere(*size).unwrap_or_else(|| channel::end_exhausted());
                heap.get_or_init(|| take().into()).bytes()
            }
        }
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        match *self {
            // SAFETY: the bytes came from `calloc`, and only this value frees them.
            Self::Heap(at) => unsafe { libc::free(at.0 as *mut c_void) },
            // SAFETY: the pages are this allocation's, and go back to being reserved.
            Self::InPlace(at, size) => unsafe {
                libc::mmap(
                    at.0 as *mut c_void,
                    size,
                    libc::PROT_NONE,
                    RESERVED | libc::MAP_FIXED,
                    -1,
                    0,
                );
            },
            Self::Late(..) | Self::Borrowed(_) => {}
        }
    }
}
