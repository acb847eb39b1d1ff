//! The host's own accesses to pinned memory: faults, and calls for input and output.

use super::Device;
use crate::{
    Address, Site, Touch,
    io::{Direction, TransferId},
    memory::{Act, Deed, Verdict},
    trap::Resume,
};
use std::ops::Range;

const HOST: &str = "the host";

impl Device {
    /// Handles a fault of the program at `address`, unless no guard or free can have caused it.
    pub fn host_faulted(&mut self, address: Address, is_write: Option<bool>) -> Option<Resume> {
        let byte = address..address.offset(1);
        let freed = (self.memory.on_host(&byte).next()).and_then(|block| block.freed.clone());
        let act = match freed {
            Some(free) => free,
            None => match self.guards.judge(address, is_write != Some(false))? {
                Verdict::Step => return Some(Resume::ForOneStep),
                Verdict::Retry => return Some(Resume::Freely),
                Verdict::Race(act) => act,
            },
        };
        let is_write = is_write.unwrap_or(act.deed == Deed::Touch(Touch::Read));
        let touch = if is_write { Touch::Write } else { Touch::Read };
        self.report_host(&act, byte, touch, Site::interrupted(HOST));
        Some(Resume::Freely)
    }

    /// Keeps `bytes` open for a call. What goes out is judged now, since whoever receives it may
    /// reuse the bytes before the call returns. What comes in is judged once it is
    /// [`filled`](Self::filled), since it may be less than there is room for.
    pub fn lend(&mut self, to: TransferId, bytes: &Range<Address>, direction: Direction) {
        let mut frees = Vec::new();
        for block in self.memory.on_host(bytes) {
            match &block.freed {
                Some(free) => frees.push((free.clone(), block.allocation.part(bytes))),
                None => self.guards.lend(to, block.allocation, bytes),
            }
        }
        let touch = match direction {
            Direction::In => Touch::Write,
            Direction::Out => Touch::Read,
        };
        for (free, bytes) in frees {
            self.report_host(&free, bytes, touch, Site::capture(HOST));
        }
        if direction == Direction::Out {
            self.judge_call(bytes, touch);
        }
    }

    pub fn filled(&mut self, bytes: &Range<Address>) {
        self.judge_call(bytes, Touch::Write);
    }

    fn judge_call(&mut self, bytes: &Range<Address>, touch: Touch) {
        if let Some((act, bytes)) = self.guards.race(bytes, touch == Touch::Write) {
            self.report_host(&act, bytes, touch, Site::capture(HOST));
        }
    }

    fn report_host(&mut self, act: &Act, bytes: Range<Address>, touch: Touch, site: Site) {
        let Some(block) = self.memory.block(bytes.start) else {
            return;
        };
        // Freed bytes are opened, so that the program can go on.
        block.bytes();
        let host = self.host_party(site);
        let both = [(&act.party, act.deed), (&host, Deed::Touch(touch))];
        let offsets = block.offsets(&bytes).unwrap_or_default();
        self.findings.conflict(Some(block), offsets, both);
    }
}
