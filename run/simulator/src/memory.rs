//! Allocations by address.
//!
//! No address is given out twice, and freed bytes are kept for a while, so that a stale pointer
//! is recognised and the program can go on after the finding.

use crate::{
    allocation::{Allocation, BadAddress, Placement},
    space::{Backing, Space},
};
use inflight_intercept::{
    Address, Label,
    channel::{self, Record},
};
use inflight_model::{BufferId, Span};
use slab::Slab;
use std::{
    cell::{Cell, OnceCell},
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

/// The size of the device's memory. The host gives it pages only as they are written.
pub const TOTAL_BYTES: usize = 16 << 30;
/// Freed allocations are kept until there are more bytes, or more of them, than this.
const KEPT_BYTES: usize = 256 << 20;
const KEPT_BLOCKS: usize = 4096;

pub(crate) struct Block {
    pub allocation: Allocation,
    pub buffer: BufferId,
    /// The free, or the release once it is submitted.
    pub free: Option<Label>,
    backing: Backing,
}

impl Block {
    /// Where its bytes really are.
    pub fn bytes(&self) -> *mut u8 {
        self.backing.bytes()
    }

    /// Some of its bytes, as the detector names them.
    pub fn span(&self, range: &Range<Address>) -> Span {
        let start = self.allocation.start;
        Span::new(
            self.buffer,
            range.start.since(start)..range.end.since(start),
        )
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    space: Space,
    blocks: Slab<Block>,
    by_start: BTreeMap<Address, usize>,
    /// The block that was last found or made. A command looks its own up several times.
    recent: Cell<usize>,
    /// Freed allocations, oldest first, with the bytes that each still has.
    kept: VecDeque<(Address, usize)>,
    kept_bytes: usize,
    device_bytes: usize,
    host_blocks: usize,
}

impl Memory {
    /// Allocates zeroed bytes. `name` is called if that succeeds.
    pub fn allocate(
        &mut self,
        placement: Placement,
        size: usize,
        name: impl FnOnce() -> BufferId,
    ) -> Option<Address> {
        let on_host = placement.is_on_host();
        if size > TOTAL_BYTES - if on_host { 0 } else { self.device_bytes } {
            return None;
        }
        let start = self.space.reserve(size);
        let backing = match start {
            Some(start) if on_host => Backing::in_place(start, size),
            Some(_) if placement == Placement::StreamOrdered => {
                Some(Backing::Late(size, OnceCell::new()))
            }
            Some(_) => Backing::elsewhere(size),
            None => None,
        };
        let Some((start, backing)) = start.zip(backing) else {
            channel::send(&Record::Denied(size));
            return None;
        };
        self.insert(start, size, placement, name(), backing);
        Some(start)
    }

    pub fn initialise(&self, start: Address, bytes: &[u8]) {
        if let Some(block) = self.block(start) {
            let len = bytes.len().min(block.allocation.size);
            // SAFETY: the block has that many bytes.
            unsafe { block.bytes().copy_from(bytes.as_ptr(), len) };
        }
    }

    pub fn register(
        &mut self,
        start: Address,
        size: usize,
        name: impl FnOnce() -> BufferId,
    ) -> Result<(), BadAddress> {
        let overlaps = |block: &Block| block.allocation.start.offset(block.allocation.size) > start;
        let last = start.offset(size.saturating_sub(1));
        if self.space.contains(start) || self.at_or_before(last).is_some_and(overlaps) {
            return Err(BadAddress);
        }
        let backing = Backing::Borrowed(start);
        self.insert(start, size, Placement::Registered, name(), backing);
        Ok(())
    }

    fn insert(
        &mut self,
        start: Address,
        size: usize,
        placement: Placement,
        buffer: BufferId,
        backing: Backing,
    ) {
        if placement.is_on_host() {
            self.host_blocks += 1;
        } else {
            self.device_bytes += size;
        }
        let block = Block {
            allocation: Allocation {
                start,
                size,
                placement,
                is_freed: false,
            },
            buffer,
            free: None,
            backing,
        };
        self.recent.set(self.blocks.insert(block));
        self.by_start.insert(start, self.recent.get());
    }

    fn remove(&mut self, start: Address) -> Option<Block> {
        self.blocks.try_remove(self.by_start.remove(&start)?)
    }

    /// Notes that the program has let go of a live allocation.
    pub fn disown(&mut self, start: Address, free: Label) {
        let Some(block) = self.block_mut(start) else {
            return;
        };
        (block.allocation.is_freed, block.free) = (true, Some(free));
        let allocation = block.allocation;
        if allocation.placement.is_on_host() {
            self.host_blocks -= 1;
        } else {
            self.device_bytes -= allocation.size;
        }
    }

    /// Keeps an allocation whose life has ended, unless its bytes are the program's.
    pub fn retire(&mut self, start: Address) {
        let Some(block) = self.block_mut(start) else {
            return;
        };
        let Allocation {
            size, placement, ..
        } = block.allocation;
        if placement == Placement::Registered {
            return drop(self.remove(start));
        }
        // Only after a free that may wait can a working program have commands that need the bytes.
        let is_needed = placement.is_on_host() || block.free.as_ref().is_some_and(|it| it.may_wait);
        if !is_needed {
            block.backing = Backing::Late(size, OnceCell::new());
        }
        let bytes = if is_needed { size } else { 0 };
        self.kept_bytes += bytes;
        self.kept.push_back((start, bytes));
    }

    pub fn keeps_too_much(&self) -> bool {
        self.kept_bytes > KEPT_BYTES || self.kept.len() > KEPT_BLOCKS
    }

    /// Drops the older half of what is kept, and tells `dropping` of each.
    pub fn evict(&mut self, mut dropping: impl FnMut(BufferId)) {
        while self.kept_bytes > KEPT_BYTES / 2 || self.kept.len() > KEPT_BLOCKS / 2 {
            let Some((start, bytes)) = self.kept.pop_front() else {
                return;
            };
            self.kept_bytes -= bytes;
            if let Some(block) = self.remove(start) {
                dropping(block.buffer);
            }
        }
    }

    pub fn at_or_before(&self, address: Address) -> Option<&Block> {
        let (_, &index) = self.by_start.range(..=address).next_back()?;
        self.recent.set(index);
        self.blocks.get(index)
    }

    /// The parts of `bytes` that lie in allocations on the host, one for each.
    pub fn parts_on_host(&self, bytes: &Range<Address>) -> impl Iterator<Item = Range<Address>> {
        (self.by_start.range(..bytes.end).rev())
            .map(|(_, &index)| &self.blocks[index])
            .take_while(|block| block.allocation.bytes().end > bytes.start)
            .filter(|block| block.allocation.placement.is_on_host())
            .map(|block| block.allocation.bytes())
            .map(|whole| whole.start.max(bytes.start)..whole.end.min(bytes.end))
    }

    /// The block that holds `address`.
    #[inline]
    pub fn block(&self, address: Address) -> Option<&Block> {
        let holds = |block: &&Block| {
            block.allocation.bytes().contains(&address) || block.allocation.start == address
        };
        let recent = self.blocks.get(self.recent.get()).filter(holds);
        recent.or_else(|| self.at_or_before(address).filter(holds))
    }

    /// The block that holds all of `range`.
    #[inline]
    pub fn holding(&self, range: &Range<Address>) -> Option<&Block> {
        (self.block(range.start)).filter(|block| range.end <= block.allocation.bytes().end)
    }

    fn block_mut(&mut self, address: Address) -> Option<&mut Block> {
        self.block(address)?;
        self.blocks.get_mut(self.recent.get())
    }

    pub fn describe(&self, address: Address) -> Option<Allocation> {
        self.block(address).map(|block| block.allocation)
    }

    pub fn is_known(&self, address: Address) -> bool {
        self.space.contains(address) || self.block(address).is_some()
    }

    /// Whether the host could see a kernel's writes without a call.
    pub fn is_shared_with_host(&self) -> bool {
        self.host_blocks > 0
    }

    pub fn free_bytes(&self) -> usize {
        TOTAL_BYTES - self.device_bytes
    }
}
