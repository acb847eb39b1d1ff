//! A running command's view of memory. Every access is checked and recorded here.

use crate::{
    allocation::BadAddress,
    checker::{Checker, HOST},
};
use inflight_intercept::{
    Address, Label,
    watch::{self, Opened},
};
use inflight_model::{Nanos, Rule};
use inflight_races::{AccessKind, Actor, VectorClock, Writes};
use std::{
    cell::RefCell,
    fmt::Display,
    ops::Range,
    sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst},
};

/// One stretch of a command's execution.
pub struct Run<'a> {
    checker: &'a mut Checker,
    origin: &'a Label,
    now: Nanos,
    /// Whether the host could see a write of this stretch by polling memory.
    is_seen_by_host: bool,
    is_fenced: bool,
    /// The host memory that it may touch although that is watched.
    opened: RefCell<Vec<(Range<Address>, Opened)>>,
    to_watch: Vec<(Range<Address>, AccessKind, VectorClock)>,
}

/// An allocation, for a kernel that reaches into it directly.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The address of its first byte.
    pub start: Address,
    /// Its size in bytes.
    pub size: usize,
    /// Where the bytes are, aligned to 16 as `start` is, for as long as the [`Run`] lasts.
    pub bytes: *mut u8,
}

impl<'a> Run<'a> {
    pub(crate) fn new(checker: &'a mut Checker, origin: &'a Label, now: Nanos) -> Self {
        Self {
            checker,
            origin,
            now,
            is_seen_by_host: false,
            is_fenced: false,
            opened: RefCell::default(),
            to_watch: Vec::new(),
        }
    }

    /// Virtual time. It keeps up with real time while a kernel polls.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// The allocation that holds `address`. Tell [`touched`](Self::touched) what was done with it.
    pub fn region(&self, address: Address) -> Option<Region> {
        let block = self.checker.memory().block(address)?;
        let (start, size) = (block.allocation.start, block.allocation.size);
        if block.allocation.placement.is_on_host() {
            self.open(block.allocation.bytes());
        }
        let bytes = block.bytes();
        Some(Region { start, size, bytes })
    }

    /// Says that the command may order its plain accesses through memory, as a fence does. Its
    /// atomic updates then acquire and release, and it may be in step with the host.
    pub fn fence(&mut self) {
        self.is_fenced = true;
    }

    /// Records a kernel's accesses to ranges of [`Region`]s, which happened in no known order.
    pub fn touched(
        &mut self,
        accesses: impl Iterator<Item = (Range<Address>, AccessKind)> + Clone,
    ) {
        let (by, is_fenced) = (self.actor(), self.is_fenced);
        let may_signal = |kind: AccessKind| is_fenced || kind.is_atomic();
        for (range, kind) in accesses.clone() {
            if self.is_on_host(range.start) {
                // The host may be polling these bytes, or have written them to release the kernel.
                self.is_seen_by_host |= may_signal(kind) && kind.is_write();
                self.checker.order(HOST, by);
            }
            match kind {
                AccessKind::Read | AccessKind::Write => {}
                // Launches that only share a counter stay unordered, or it would hide their races.
                AccessKind::AtomicWrite if !is_fenced => {
                    self.checker.observe(by, &range, Writes::Fenced);
                }
                _ => self.checker.observe(by, &range, Writes::Atomic),
            }
        }
        for (range, kind) in accesses {
            match kind {
                AccessKind::AtomicWrite if is_fenced => {
                    self.record(&range, AccessKind::FencedWrite)
                }
                _ => self.record(&range, kind),
            }
            if !may_signal(kind) {
                self.watch(range, kind);
            }
        }
    }

    /// Reports an access outside all memory. `address` is given if it was a global one.
    pub fn out_of_bounds(&mut self, what: impl Display, address: Option<Address>) {
        self.checker.out_of_bounds(self.origin, what, address);
    }

    /// Reports that the kernel broke a rule all by itself.
    pub fn report(&mut self, rule: Rule, what: impl Display) {
        (self.checker.monitor().findings()).in_kernel(rule, self.origin, what);
    }

    /// Reads bytes of an allocation.
    pub fn read(&mut self, from: Address, bytes: &mut [u8]) -> Result<(), BadAddress> {
        let source = self.touch(from, bytes.len(), AccessKind::Read)?;
        // SAFETY: `touch` found that many bytes there.
        unsafe { source.copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    /// Writes bytes of an allocation.
    pub fn write(&mut self, to: Address, bytes: &[u8]) -> Result<(), BadAddress> {
        let destination = self.touch(to, bytes.len(), AccessKind::Write)?;
        // SAFETY: `touch` found that many bytes there.
        unsafe { destination.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Reads a little-endian word of at most 8 bytes atomically.
    pub fn load(&mut self, from: Address, size: usize) -> Result<u64, BadAddress> {
        let word = self.touch(from, size, AccessKind::AtomicRead)?;
        // SAFETY: `touch` found that many bytes there.
        Ok(unsafe { load(word, size) })
    }

    /// Writes a little-endian word of at most 8 bytes after a fence, atomically if it is aligned.
    pub fn store(&mut self, to: Address, size: usize, value: u64) -> Result<(), BadAddress> {
        let range = to..to.offset(size);
        let word = self.locate(&range)?;
        if self.is_on_host(to) {
            self.is_seen_by_host = true;
            self.checker.order(HOST, self.actor());
        }
        self.fence();
        self.record(&range, AccessKind::FencedWrite);
        // SAFETY: `locate` found that many bytes there.
        unsafe { store(word, size, value) };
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
                self.checker.order(HOST, self.actor());
            }
            self.checker.observe(self.actor(), &range, Writes::Any);
        }
        Ok(passes)
    }

    /// Records one side of a copy or fill, watches it for the host, and finds its bytes.
    pub(crate) fn transfer(
        &mut self,
        range: Range<Address>,
        kind: AccessKind,
    ) -> Result<*mut u8, BadAddress> {
        let bytes = if self.checker.memory().is_known(range.start) {
            self.locate(&range)?
        } else {
            self.open(range.clone());
            range.start.0 as *mut u8
        };
        self.record(&range, kind);
        self.watch(range, kind);
        Ok(bytes)
    }

    pub(crate) fn begin_life(&mut self, start: Address) {
        (self.checker).begin_life(self.actor(), start, self.origin.clone());
    }

    pub(crate) fn end_life(&mut self, start: Address) {
        (self.checker).end_life(self.actor(), start, self.origin.clone());
    }

    fn actor(&self) -> Actor {
        Actor::Command(self.origin.position)
    }

    fn touch(&mut self, at: Address, len: usize, kind: AccessKind) -> Result<*mut u8, BadAddress> {
        let range = at..at.offset(len);
        let bytes = self.locate(&range)?;
        self.touched(std::iter::once((range, kind)));
        Ok(bytes)
    }

    fn locate(&mut self, range: &Range<Address>) -> Result<*mut u8, BadAddress> {
        let Some(block) = self.checker.memory().holding(range) else {
            return Err(self.checker.bad_range(self.origin, range));
        };
        if block.allocation.placement.is_on_host() {
            self.open(range.clone());
        }
        Ok(block.bytes().wrapping_add(block.span(range).start))
    }

    fn open(&self, range: Range<Address>) {
        let mut opened = self.opened.borrow_mut();
        if opened.iter().all(|(other, _)| *other != range) {
            opened.push((range.clone(), watch::open(range)));
        }
    }

    fn is_on_host(&self, address: Address) -> bool {
        let allocation = self.checker.memory().describe(address);
        allocation.is_some_and(|allocation| allocation.placement.is_on_host())
    }

    fn record(&mut self, range: &Range<Address>, kind: AccessKind) {
        (self.checker).access(self.actor(), range, kind, self.origin.clone());
    }

    /// Makes it a race for the host to touch `range` before it is ordered after this access.
    fn watch(&mut self, range: Range<Address>, kind: AccessKind) {
        let by = self.actor();
        if self.is_on_host(range.start)
            && let Some(clock) = self.checker.monitor().clock(by)
        {
            self.to_watch.push((range, kind, clock.clone()));
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if self.is_seen_by_host {
            self.checker.order(self.actor(), HOST);
        }
        for (range, kind, clock) in self.to_watch.drain(..) {
            self.checker.watch(range, kind, clock, &self.origin.site);
        }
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

/// # Safety
///
/// As for [`load`].
unsafe fn store(word: *mut u8, size: usize, value: u64) {
    // SAFETY: the caller's promise, and the atomics are aligned.
    unsafe {
        match (size, word.addr() % size.max(1)) {
            (4, 0) => AtomicU32::from_ptr(word.cast()).store((value as u32).to_le(), SeqCst),
            (8, 0) => AtomicU64::from_ptr(word.cast()).store(value.to_le(), SeqCst),
            _ => word.copy_from(value.to_le_bytes().as_ptr(), size.min(8)),
        }
    }
}
