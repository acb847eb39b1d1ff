//! The protection of pinned pages, counted so that guards can overlap.

use super::{Address, Allocation, Placement};
use crate::channel;
use std::{cell::RefCell, collections::BTreeMap, io, ops::Range};

pub(super) const OPEN: libc::c_int = libc::PROT_READ | libc::PROT_WRITE;

/// What a guard keeps the host from doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ban {
    Access,
    Writes,
    /// Overrides the others, while a system call uses the page.
    Waived,
}

/// How many guards of a page have each [`Ban`].
type Counts = [u32; 3];

/// Pages are named by their numbers in the address space.
pub(super) struct Pages {
    /// The counts of each allocation that has had a guard, by its first page.
    counts: BTreeMap<usize, Vec<Counts>>,
    /// Pages that are unprotected for the moment.
    open: RefCell<Vec<Range<usize>>>,
    page_bytes: usize,
}

impl Pages {
    pub fn new() -> Self {
        Self {
            counts: BTreeMap::new(),
            open: RefCell::default(),
            // SAFETY: `sysconf` has no preconditions.
            page_bytes: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize,
        }
    }

    /// The pages that hold any of `bytes`.
    pub fn touching(&self, bytes: &Range<Address>) -> Range<usize> {
        bytes.start.0 as usize / self.page_bytes..(bytes.end.0 as usize).div_ceil(self.page_bytes)
    }

    /// The pages that hold nothing but `bytes`.
    pub fn within(&self, bytes: &Range<Address>) -> Range<usize> {
        (bytes.start.0 as usize).div_ceil(self.page_bytes)..bytes.end.0 as usize / self.page_bytes
    }

    /// The pages of an allocation that may be protected. The rest of a registered page may be
    /// anything, the allocator's or our own data included.
    pub fn of(&self, allocation: Allocation) -> Range<usize> {
        match allocation.placement {
            Placement::Pinned => self.touching(&allocation.bytes()),
            _ => self.within(&allocation.bytes()),
        }
    }

    pub fn forget(&mut self, allocation: Allocation) {
        let pages = self.of(allocation);
        if !pages.is_empty() {
            self.counts.remove(&pages.start);
        }
    }

    /// Adds `change` guards to some of [an allocation's pages](Self::of).
    pub fn count(&mut self, allocation: Allocation, pages: Range<usize>, ban: Ban, change: i32) {
        let all = self.of(allocation);
        let counts = self
            .counts
            .entry(all.start)
            .or_insert_with(|| vec![[0; 3]; all.len()]);
        let mut has_changed = false;
        for page in &mut counts[pages.start - all.start..pages.end - all.start] {
            let before = protection(page);
            page[ban as usize] = page[ban as usize].wrapping_add_signed(change);
            has_changed |= protection(page) != before;
        }
        if has_changed {
            self.apply(pages);
        }
    }

    /// The part of `pages` that has counts, with those counts.
    fn counted(&self, pages: Range<usize>) -> Option<(Range<usize>, &[Counts])> {
        let (&first, counts) = self.counts.range(..pages.end).next_back()?;
        let pages = pages.start.max(first)..pages.end.min(first + counts.len());
        (!pages.is_empty()).then(|| {
            (
                pages.clone(),
                &counts[pages.start - first..pages.end - first],
            )
        })
    }

    /// Gives pages the protection that their guards ask for, and says whether any are ours to.
    pub fn apply(&self, pages: Range<usize>) -> bool {
        let Some((
            Range {
                start: mut page, ..
            },
            counts,
        )) = self.counted(pages)
        else {
            return false;
        };
        for run in counts.chunk_by(|left, right| protection(left) == protection(right)) {
            self.protect(page..page + run.len(), protection(&run[0]));
            page += run.len();
        }
        true
    }

    fn protect(&self, pages: Range<usize>, protection: libc::c_int) {
        let (start, len) = (pages.start * self.page_bytes, pages.len() * self.page_bytes);
        // SAFETY: the pages hold only pinned memory, and the fault handler resolves a fault on them.
        let failed = unsafe { libc::mprotect(start as _, len, protection) } != 0
            && io::Error::last_os_error().kind() == io::ErrorKind::OutOfMemory;
        // A page that is left open would hide a race, and one that is left shut would fault for ever.
        // The same error is given for registered memory that the program has unmapped.
        // SAFETY: an asynchronous `msync` only checks that the pages are mapped.
        if failed && unsafe { libc::msync(start as _, len, libc::MS_ASYNC) } == 0 {
            channel::end_exhausted();
        }
    }

    /// Unprotects the pages of `bytes`, which one allocation holds, until [`close`](Self::close).
    /// Says whether any has a guard.
    #[inline]
    pub fn open(&self, bytes: &Range<Address>) -> bool {
        let Some((pages, counts)) = self.counted(self.touching(bytes)) else {
            return false;
        };
        let is_guarded = counts.iter().any(|counts| protection(counts) != OPEN);
        if is_guarded && !self.open.borrow().contains(&pages) {
            self.protect(pages.clone(), OPEN);
            self.open.borrow_mut().push(pages);
        }
        is_guarded
    }

    #[inline]
    pub fn close(&mut self) {
        while let Some(pages) = self.open.get_mut().pop() {
            self.apply(pages);
        }
    }
}

fn protection(counts: &Counts) -> libc::c_int {
    match counts {
        [0, 0, _] | [_, _, 1..=u32::MAX] => OPEN,
        [0, _, _] => libc::PROT_READ,
        _ => libc::PROT_NONE,
    }
}
