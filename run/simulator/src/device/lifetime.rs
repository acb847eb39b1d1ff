//! Accesses and frees, judged against the lives of allocations.

use super::Device;
use crate::{
    Address, Allocation, BadAddress, Freeing, Placement, Site, findings,
    memory::{Act, Deed},
    ticket::Party,
};
use std::{ops::Range, sync::Arc};

impl Device {
    pub(super) fn host_party(&self, site: Site) -> Party {
        Party {
            queue: None,
            position: self.engine.machine().graph.next_command(),
            kernel: None,
            site,
        }
    }

    /// Records an act on bytes that one allocation, or pageable memory, holds.
    pub fn record(&mut self, range: &Range<Address>, act: &Arc<Act>) {
        let (history, bytes, freed) = match self.memory.block_mut(range.start) {
            Some(block) => {
                let bytes = block.offsets(range).unwrap_or_default();
                (&mut block.history, bytes, block.freed.clone())
            }
            None => {
                let bytes = range.start.0 as usize..range.end.0 as usize;
                (&mut self.memory.pageable, bytes, None)
            }
        };
        let conflict = match freed {
            Some(free) => Some((free, bytes)),
            None => history.record(bytes, act),
        };
        if let Some((earlier, bytes)) = conflict {
            let both = [&earlier, act].map(|act| (&act.party, act.deed));
            self.findings
                .conflict(self.memory.block(range.start), bytes, both);
        }
    }

    pub fn end_life(&mut self, start: Address, free: Arc<Act>) {
        let Some(allocation) = self.memory.describe(start) else {
            return;
        };
        self.record(&allocation.bytes(), &free);
        self.guards.forget(allocation);
        if let Some(block) = self.memory.block_mut(start) {
            (block.freed, block.history) = (Some(free), Default::default());
        }
        self.memory.retire(start);
    }

    pub fn free(&mut self, start: Address, how: Freeing, site: Site) -> Result<(), BadAddress> {
        let Some(allocation) = self
            .memory
            .describe(start)
            .filter(|found| found.start == start)
        else {
            let what = "is given an address at which no live allocation starts";
            findings::misuse(self.api, site, what.into());
            return Err(BadAddress);
        };
        self.refuse_if_freed(start, 0, &site, Deed::Free(Freeing::Immediate))?;
        if allocation.placement == Placement::Registered {
            // These bytes cannot be kept for commands that are held back.
            while self.unstick() {}
        }
        self.host.moment = self.allocator.next(Some(&self.host.moment), []);
        let party = self.host_party(site);
        self.memory.disown(start, party.clone());
        let free = Act {
            party,
            deed: Deed::Free(how),
            moment: self.host.moment.clone(),
            is_fenced: false,
        };
        self.end_life(start, Arc::new(free));
        self.evict_if_full();
        self.settle();
        Ok(())
    }

    pub(super) fn evict_if_full(&mut self) {
        if self.memory.keeps_too_much() {
            while self.unstick() {}
            self.memory.evict();
        }
    }

    fn refuse_if_freed(
        &mut self,
        start: Address,
        len: usize,
        site: &Site,
        deed: Deed,
    ) -> Result<(), BadAddress> {
        let Some((block, freer)) =
            (self.memory.block(start)).and_then(|block| Some((block, block.freer.as_ref()?)))
        else {
            return Ok(());
        };
        let offset = start.since(block.allocation.start);
        let bytes = if len == 0 {
            0..block.allocation.size
        } else {
            offset..offset + len
        };
        let party = self.host_party(site.clone());
        let both = [(freer, Deed::Free(Freeing::Immediate)), (&party, deed)];
        self.findings.conflict(Some(block), bytes, both);
        Err(BadAddress)
    }

    pub fn check(
        &mut self,
        start: Address,
        len: usize,
        site: &Site,
    ) -> Result<Allocation, BadAddress> {
        let block = self.memory.block(start);
        let Some(block) =
            block.filter(|block| block.offsets(&(start..start.offset(len))).is_some())
        else {
            let party = self.host_party(site.clone());
            let what = format!("a range of {len} bytes is out of bounds");
            let before = self.memory.at_or_before(start);
            self.findings
                .out_of_bounds(&party, what, before, Some(start));
            return Err(BadAddress);
        };
        let allocation = block.allocation;
        self.refuse_if_freed(start, len, site, Deed::Use)?;
        Ok(allocation)
    }
}
