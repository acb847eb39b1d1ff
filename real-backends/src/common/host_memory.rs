//! Host memory that a device and any number of host threads may touch at once.

use super::Raw;
use parking_lot::RwLock;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

/// A view of such memory. The host touches it only through atomics, since a driver's thread may be
/// writing it. So a program that races the device gets some old bytes and some new.
#[derive(Clone, Debug)]
pub(crate) struct HostMemory {
    start: Raw<*mut u8>,
    len: usize,
    /// Held for one copy, since atomic writes of different sizes must not overlap.
    turn: Arc<RwLock<()>>,
}

impl HostMemory {
    /// Zeroes `len` bytes at `start`, and views them.
    ///
    /// # Safety
    ///
    /// `start` is not null, and the bytes stay allocated for as long as the view is used.
    pub(crate) unsafe fn zeroed(start: *mut u8, len: usize) -> Self {
        // SAFETY: the caller vouches for the range.
        unsafe {
            start.write_bytes(0, len);
            Self::new(start, len)
        }
    }

    /// Views `len` initialised bytes at `start`.
    ///
    /// # Safety
    ///
    /// As for [`zeroed`](Self::zeroed).
    pub(crate) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self {
            start: Raw(start),
            len,
            turn: Arc::default(),
        }
    }

    /// The address of the byte at `offset`.
    #[inline]
    pub(crate) fn at(&self, offset: usize) -> *mut u8 {
        self.start.0.wrapping_add(offset)
    }

    /// Copies out a range that lies inside the memory.
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        let ((head, words, tail), _turn) = (self.cells(offset, into.len()), self.turn.read());
        let (start, rest) = into.split_at_mut(head.len());
        let (middle, end) = rest.split_at_mut(size_of_val(words));
        for (to, from) in middle.as_chunks_mut().0.iter_mut().zip(words) {
            *to = from.load(Relaxed).to_ne_bytes();
        }
        for (to, from) in start.iter_mut().chain(end).zip(head.iter().chain(tail)) {
            *to = from.load(Relaxed);
        }
    }

    /// Copies in a range that lies inside the memory.
    pub(crate) fn write(&self, offset: usize, from: &[u8]) {
        let ((head, words, tail), _turn) = (self.cells(offset, from.len()), self.turn.write());
        let (start, rest) = from.split_at(head.len());
        let (middle, end) = rest.split_at(size_of_val(words));
        for (from, to) in middle.as_chunks().0.iter().zip(words) {
            to.store(u64::from_ne_bytes(*from), Relaxed);
        }
        for (from, to) in start.iter().chain(end).zip(head.iter().chain(tail)) {
            to.store(*from, Relaxed);
        }
    }

    /// A range as whole words, with the bytes before and after them.
    fn cells(&self, offset: usize, len: usize) -> (&[AtomicU8], &[AtomicU64], &[AtomicU8]) {
        let offset = offset.min(self.len);
        let (start, len) = (
            self.at(offset).cast::<AtomicU8>(),
            len.min(self.len - offset),
        );
        // SAFETY: the bytes are allocated and initialised, and any bytes are an `AtomicU64`.
        unsafe { std::slice::from_raw_parts(start, len).align_to() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_start_and_length_copies_exactly_its_bytes() {
        let bytes: Vec<u8> = (1..=24).collect();
        for (offset, len) in (0..9).flat_map(|offset| (0..24).map(move |len| (offset, len))) {
            let (mut block, mut expected, mut seen) = ([9; 40], [0; 40], vec![0; len]);
            // SAFETY: the block outlives the view.
            let memory = unsafe { HostMemory::zeroed(block.as_mut_ptr(), 40) };
            memory.write(offset, &bytes[..len]);
            memory.read(offset, &mut seen);
            expected[offset..][..len].copy_from_slice(&bytes[..len]);
            assert_eq!((block, &seen[..]), (expected, &bytes[..len]));
        }
    }

    #[test]
    fn the_hosts_copies_take_turns() {
        const LEN: usize = 1 << 14;
        let mut block = vec![9_u8; LEN];
        // SAFETY: the block outlives the view.
        let memory = &unsafe { HostMemory::zeroed(block.as_mut_ptr(), LEN) };
        std::thread::scope(|scope| {
            for byte in [1, 2] {
                scope.spawn(move || {
                    let (own, mut seen) = (vec![byte; LEN], vec![0; LEN]);
                    for _ in 0..200 {
                        memory.write(0, &own);
                        memory.read(0, &mut seen);
                        assert!(seen[0] != 0 && seen[1..] == seen[..LEN - 1]);
                    }
                });
            }
        });
    }
}
