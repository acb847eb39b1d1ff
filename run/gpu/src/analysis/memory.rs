//! Which allocation an address belongs to, now or when an earlier command was submitted.

use crate::trace::{Allocation, Handle, Memory};
use inflight_model::{BufferId, CommandId, Span};
use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

#[derive(Clone)]
pub struct Block {
    pub allocation: Allocation,
    pub buffer: BufferId,
    pub context: Handle,
    /// The first command that was submitted after it was allocated.
    pub since: CommandId,
}

impl Block {
    pub fn is_on_host(&self) -> bool {
        matches!(self.allocation.memory, Memory::Pinned | Memory::Managed)
    }

    /// The part of `bytes` that lies in it.
    pub fn part(&self, bytes: &Range<u64>) -> Range<u64> {
        let own = &self.allocation.bytes;
        bytes.start.max(own.start)..bytes.end.min(own.end)
    }

    pub fn span(&self, bytes: &Range<u64>) -> Span {
        let (part, start) = (self.part(bytes), self.allocation.bytes.start);
        let offsets = (part.start - start) as usize..(part.end - start) as usize;
        Span::new(self.buffer, offsets)
    }
}

#[derive(Default)]
pub struct AddressSpace {
    blocks: BTreeMap<u64, Block>,
    /// Blocks that are gone, each with the first command that was submitted after that. Earlier
    /// commands may still be waiting to be analysed.
    retired: VecDeque<(Block, CommandId)>,
    managed: usize,
}

impl AddressSpace {
    /// Adds a block, in place of those that it overlaps.
    pub fn add(&mut self, block: Block) {
        for old in self.starts_in(&block.allocation.bytes) {
            self.retire(old, block.since);
        }
        self.managed += usize::from(block.allocation.memory == Memory::Managed);
        self.blocks.insert(block.allocation.bytes.start, block);
    }

    pub fn retire(&mut self, start: u64, next: CommandId) {
        if let Some(block) = self.blocks.remove(&start) {
            self.managed -= usize::from(block.allocation.memory == Memory::Managed);
            self.retired.push_back((block, next));
        }
    }

    /// A retired buffer that no command from `oldest` on can access.
    pub fn take_unused(&mut self, oldest: CommandId) -> Option<BufferId> {
        let (block, _) = self.retired.pop_front_if(|(_, until)| *until <= oldest)?;
        Some(block.buffer)
    }

    pub fn starting_at(&self, start: u64) -> Option<&Block> {
        self.blocks.get(&start)
    }

    pub fn holding(&self, address: u64) -> Option<&Block> {
        // Most words that are looked up are small numbers.
        if address < *self.blocks.first_key_value()?.0 {
            return None;
        }
        let (_, block) = self.blocks.range(..=address).next_back()?;
        Some(block).filter(|block| address < block.allocation.bytes.end)
    }

    pub fn overlapping(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Block> {
        let below = self.blocks.range(..bytes.end).rev().map(|(_, block)| block);
        below.take_while(|block| !block.part(bytes).is_empty())
    }

    pub fn starts_in(&self, bytes: &Range<u64>) -> Vec<u64> {
        let start = |block: &Block| block.allocation.bytes.start;
        self.overlapping(bytes).map(start).collect()
    }

    /// The blocks that had some of `bytes` when `command` was submitted.
    pub fn seen_by(&self, command: CommandId, bytes: &Range<u64>) -> impl Iterator<Item = &Block> {
        let retired = (self.retired.iter().rev())
            .take_while(move |(_, until)| command < *until)
            .map(|(block, _)| block)
            .filter(|block| !block.part(bytes).is_empty());
        (self.overlapping(bytes).chain(retired)).filter(move |block| block.since <= command)
    }

    pub fn is_live(&self, block: &Block) -> bool {
        (self.starting_at(block.allocation.bytes.start)).is_some_and(|it| it.buffer == block.buffer)
    }

    pub fn has_managed(&self) -> bool {
        self.managed > 0
    }
}
