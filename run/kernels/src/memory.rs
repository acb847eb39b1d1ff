//! Global memory, which the caller owns.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

/// The global memory that a kernel may address.
pub trait Memory {
    /// The live allocation that holds the byte at `address`, if there is one.
    fn resolve(&self, address: u64) -> Option<Allocation<'_>>;
}

/// The bytes behind a range of device addresses.
#[derive(Clone, Copy, Debug)]
pub struct Allocation<'a> {
    pub(crate) address: u64,
    bytes: *mut u8,
    len: usize,
    borrow: PhantomData<&'a [Cell<u8>]>,
}

impl<'a> Allocation<'a> {
    /// `bytes`, seen by kernels at `address`.
    pub fn new(address: u64, bytes: &'a [Cell<u8>]) -> Self {
        // SAFETY: cells may be read and written for as long as they are borrowed.
        unsafe { Self::from_raw(address, bytes.as_ptr().cast_mut().cast(), bytes.len()) }
    }

    /// The `len` bytes at `bytes`, seen by kernels at `address`.
    ///
    /// # Safety
    ///
    /// The bytes must be valid for reads and writes during `'a`. Other threads may share them only
    /// as a host shares mapped memory with a GPU: through the kernel's atomic and volatile accesses,
    /// which are atomic here too if `bytes` is aligned as `address` is.
    pub unsafe fn from_raw(address: u64, bytes: *mut u8, len: usize) -> Self {
        Self {
            address,
            bytes,
            len,
            borrow: PhantomData,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Callers check bounds first, to report a fault. This keeps a mistake there from being unsound.
    #[inline(always)]
    fn pointer(&self, index: usize, size: usize) -> *mut u8 {
        assert!(size <= self.len && index <= self.len - size);
        self.bytes.wrapping_add(index)
    }

    #[inline(always)]
    pub(crate) fn load(&self, index: usize, size: usize) -> u64 {
        let mut value = [0; 8];
        let to = value[..size].as_mut_ptr();
        // SAFETY: both sides hold `size` bytes, and the allocation is valid for reads.
        unsafe { self.pointer(index, size).copy_to_nonoverlapping(to, size) };
        u64::from_le_bytes(value)
    }

    #[inline(always)]
    pub(crate) fn store(&self, index: usize, size: usize, value: u64) {
        let value = value.to_le_bytes();
        let from = value[..size].as_ptr();
        // SAFETY: both sides hold `size` bytes, and the allocation is valid for writes.
        unsafe {
            self.pointer(index, size)
                .copy_from_nonoverlapping(from, size)
        };
    }

    /// Atomically replaces a value by what `change` makes of it, if anything, and returns the old one.
    pub(crate) fn update(
        &self,
        index: usize,
        size: usize,
        change: impl Fn(u64) -> Option<u64>,
    ) -> u64 {
        let pointer = self.pointer(index, size);
        macro_rules! update {
            ($atomic:ty) => {{
                // SAFETY: the bytes are aligned and valid, and other threads use them atomically.
                let atomic = unsafe { <$atomic>::from_ptr(pointer.cast()) };
                let change = |old| change(u64::from(old)).map(|new| new as _);
                u64::from(
                    atomic
                        .fetch_update(SeqCst, SeqCst, change)
                        .unwrap_or_else(|old| old),
                )
            }};
        }
        match (size, pointer.addr() & (size - 1)) {
            (1, _) => update!(AtomicU8),
            (2, 0) => update!(AtomicU16),
            (4, 0) => update!(AtomicU32),
            (8, 0) => update!(AtomicU64),
            _ => {
                let old = self.load(index, size);
                change(old).inspect(|&new| self.store(index, size, new));
                old
            }
        }
    }
}
