//! Single words, through which commands and the host signal to one another.

use super::Run;
use crate::{Address, BadAddress, Touch, memory::Deed};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};

impl Run<'_> {
    /// Reads a little-endian word of at most 8 bytes atomically.
    pub fn load(&mut self, from: Address, size: usize) -> Result<u64, BadAddress> {
        let word = self.touch(from, size, Touch::AtomicRead)?;
        // SAFETY: `touch` found that many bytes there.
        Ok(unsafe { load(word, size) })
    }

    /// Writes a little-endian word of at most 8 bytes after a fence, atomically if it is aligned.
    pub fn store(&mut self, to: Address, size: usize, value: u64) -> Result<(), BadAddress> {
        let range = to..to.offset(size);
        let word = self.locate(&range)?;
        if self.is_on_host(to) {
            self.is_seen_by_host = true;
            self.follow_host();
        }
        self.fence();
        self.record(&range, Deed::Touch(Touch::AtomicWrite));
        // SAFETY: `locate` found that many bytes there, and the atomics are aligned.
        unsafe {
            match (size, word.addr() % size.max(1)) {
                (4, 0) => AtomicU32::from_ptr(word.cast()).store((value as u32).to_le(), SeqCst),
                (8, 0) => AtomicU64::from_ptr(word.cast()).store(value.to_le(), SeqCst),
                _ => word.copy_from(value.to_le_bytes().as_ptr(), size.min(8)),
            }
        }
        Ok(())
    }

    /// Whether a word passes a test. If it does, whoever wrote it is ordered before the command.
    pub(crate) fn poll(
        &mut self,
        address: Address,
        size: usize,
        test: &dyn Fn(u64) -> bool,
    ) -> Result<bool, BadAddress> {
        let range = address..address.offset(size);
        let word = self.locate(&range)?;
        // SAFETY: `locate` found that many bytes there.
        let passes = test(unsafe { load(word, size) });
        if passes {
            if self.is_on_host(address) {
                self.follow_host();
            }
            self.acquire(&range, |_| true);
        }
        Ok(passes)
    }
}

/// # Safety
///
/// `word` must be valid for reads and writes of `size` bytes.
unsafe fn load(word: *mut u8, size: usize) -> u64 {
    // SAFETY: the caller's promise, and the wide atomics are aligned.
    unsafe {
        match (size, word.addr() % size.max(1)) {
            (4, 0) => u32::from_le(AtomicU32::from_ptr(word.cast()).load(SeqCst)).into(),
            (8, 0) => u64::from_le(AtomicU64::from_ptr(word.cast()).load(SeqCst)),
            _ => (0..size.min(8)).rfold(0, |value, at| {
                value << 8 | u64::from(AtomicU8::from_ptr(word.add(at)).load(SeqCst))
            }),
        }
    }
}
