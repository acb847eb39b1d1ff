//! Host memory that a device and any number of host threads may touch at once.

use super::Raw;
use parking_lot::RwLock;
use std::sync::Arc;

/// A view of such memory. It lends no reference, and the host's copies take turns. So a program
/// that races the device gets some old bytes and some new, and no worse.
#[derive(Clone, Debug)]
pub(crate) struct HostMemory {
    start: Raw<*mut u8>,
    len: usize,
    /// Held for one copy, and never while waiting for anything.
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
        unsafe { start.write_bytes(0, len) };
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

    /// Copies out a range that lies inside the memory. It is not inlined, so that the compiler
    /// cannot turn a later use of `into` into a second read of what the device may have changed.
    #[inline(never)]
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        let (from, len) = self.clip(offset, into.len());
        let _turn = self.turn.read();
        // SAFETY: the bytes are initialised and allocated, and no other thread of ours writes them.
        unsafe { from.copy_to_nonoverlapping(into.as_mut_ptr(), len) };
    }

    /// Copies in a range that lies inside the memory.
    pub(crate) fn write(&self, offset: usize, from: &[u8]) {
        let (to, len) = self.clip(offset, from.len());
        let _turn = self.turn.write();
        // SAFETY: the bytes are allocated, and no other thread of ours touches them.
        unsafe { to.copy_from_nonoverlapping(from.as_ptr(), len) };
    }

    fn clip(&self, offset: usize, len: usize) -> (*mut u8, usize) {
        let offset = offset.min(self.len);
        (self.at(offset), len.min(self.len - offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_copies_take_turns() {
        const LEN: usize = 1 << 20;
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
