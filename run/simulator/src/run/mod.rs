//! A running command's view of memory. Every access is checked and recorded here.

mod word;

use crate::{
    Address, BadAddress, Freeing, Touch,
    device::Device,
    memory::{Act, Deed},
    ticket::Party,
};
use inflight_model::{Access, Nanos, Rule};
use inflight_races::VectorClock;
use std::{fmt::Display, ops::Range, sync::Arc};

/// One stretch of a command's execution.
pub struct Run<'a> {
    device: &'a mut Device,
    party: &'a Party,
    moment: &'a mut VectorClock,
    now: Nanos,
    /// Whether the host could see a write of this stretch by polling memory.
    is_seen_by_host: bool,
    is_fenced: bool,
    last_act: Option<Arc<Act>>,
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
    pub(crate) fn new(
        device: &'a mut Device,
        party: &'a Party,
        moment: &'a mut VectorClock,
        now: Nanos,
    ) -> Self {
        // A thread that is stepping through a guard faults again.
        device.guards.close();
        Self {
            device,
            party,
            moment,
            now,
            is_seen_by_host: false,
            is_fenced: false,
            last_act: None,
        }
    }

    /// Virtual time. It keeps up with real time while a kernel polls.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// The allocation that holds `address`. Tell [`touched`](Self::touched) what was done with it.
    pub fn region(&self, address: Address) -> Option<Region> {
        let block = self.device.memory.block(address)?;
        let (start, size) = (block.allocation.start, block.allocation.size);
        self.device.guards.open(&block.allocation.bytes());
        let bytes = block.bytes();
        Some(Region { start, size, bytes })
    }

    /// Says that the command may order its plain accesses through memory, as a fence does. Its
    /// atomic updates then acquire and release, and it may be in step with the host.
    pub fn fence(&mut self) {
        (self.is_fenced, self.last_act) = (true, None);
    }

    /// Records a kernel's accesses to ranges of [`Region`]s, which happened in no known order.
    pub fn touched(&mut self, accesses: impl Iterator<Item = (Range<Address>, Touch)> + Clone) {
        let (may_be_on_host, is_fenced) =
            (self.device.memory.is_shared_with_host(), self.is_fenced);
        let may_signal =
            |touch| is_fenced || matches!(touch, Touch::AtomicRead | Touch::AtomicWrite);
        for (range, touch) in accesses.clone() {
            if may_be_on_host && self.is_on_host(range.start) {
                // The host may be polling these bytes, or have written them to release the kernel.
                self.is_seen_by_host |=
                    may_signal(touch) && Deed::Touch(touch).access() != Access::Read;
                self.follow_host();
            }
            let is_atomic = |writer: &Act| writer.deed.access() == Access::Atomic;
            match touch {
                Touch::AtomicRead => self.acquire(&range, is_atomic),
                // Launches that only share a counter stay unordered, or it would hide their races.
                Touch::AtomicWrite => self.acquire(&range, |writer| {
                    is_atomic(writer) && (is_fenced || writer.is_fenced)
                }),
                Touch::Read | Touch::Write => {}
            }
        }
        for (range, touch) in accesses {
            let act = self.record(&range, Deed::Touch(touch));
            if may_be_on_host && !may_signal(touch) {
                self.guard(range, act);
            }
        }
    }

    /// Reports an access outside all memory. `address` is given if it was a global one.
    pub fn out_of_bounds(&mut self, what: impl Display, address: Option<Address>) {
        let before = address.and_then(|address| self.device.memory.at_or_before(address));
        self.device
            .findings
            .out_of_bounds(self.party, what, before, address);
    }

    /// Reports that the kernel broke a rule all by itself.
    pub fn report(&mut self, rule: Rule, what: impl Display) {
        self.device.findings.in_kernel(rule, self.party, what);
    }

    /// Reads bytes of an allocation.
    pub fn read(&mut self, from: Address, bytes: &mut [u8]) -> Result<(), BadAddress> {
        let source = self.touch(from, bytes.len(), Touch::Read)?;
        // SAFETY: `touch` found that many bytes there.
        unsafe { source.copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    /// Writes bytes of an allocation.
    pub fn write(&mut self, to: Address, bytes: &[u8]) -> Result<(), BadAddress> {
        let destination = self.touch(to, bytes.len(), Touch::Write)?;
        // SAFETY: `touch` found that many bytes there.
        unsafe { destination.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn touch(&mut self, start: Address, len: usize, touch: Touch) -> Result<*mut u8, BadAddress> {
        let range = start..start.offset(len);
        let bytes = self.locate(&range)?;
        self.touched(std::iter::once((range, touch)));
        Ok(bytes)
    }

    /// Records one side of a copy or fill, guards it against the host, and finds its bytes.
    pub(crate) fn transfer(
        &mut self,
        range: Range<Address>,
        touch: Touch,
    ) -> Result<*mut u8, BadAddress> {
        let bytes = if self.device.memory.is_known(range.start) {
            self.locate(&range)?
        } else {
            range.start.0 as *mut u8
        };
        let act = self.record(&range, Deed::Touch(touch));
        self.guard(range, act);
        Ok(bytes)
    }

    /// Makes it a race for the host to touch `range` before it is ordered after `act`.
    fn guard(&mut self, range: Range<Address>, act: Arc<Act>) {
        if let Some(allocation) = self.device.memory.describe(range.start)
            && allocation.placement.is_on_host()
            && !allocation.is_freed
        {
            self.device.to_guard.push((allocation, range, act));
        }
    }

    fn locate(&mut self, range: &Range<Address>) -> Result<*mut u8, BadAddress> {
        let Some((block, offsets)) = (self.device.memory.block(range.start))
            .and_then(|block| Some((block, block.offsets(range)?)))
        else {
            let len = range.end.since(range.start);
            self.out_of_bounds(
                format!("a range of {len} bytes is out of bounds"),
                Some(range.start),
            );
            return Err(BadAddress);
        };
        self.device.guards.open(range);
        Ok(block.bytes().wrapping_add(offsets.start))
    }

    fn is_on_host(&self, address: Address) -> bool {
        let allocation = self.device.memory.describe(address);
        allocation.is_some_and(|allocation| allocation.placement.is_on_host())
    }

    fn follow_host(&mut self) {
        let host = self.device.host.moment.clone();
        self.follow(&host);
    }

    fn follow(&mut self, earlier: &VectorClock) {
        if !earlier.precedes(self.moment) {
            *self.moment = self.device.allocator.next(Some(self.moment), [earlier]);
            self.last_act = None;
        }
    }

    /// Orders the command after each writer of `range` that `releases`.
    fn acquire(&mut self, range: &Range<Address>, releases: impl Fn(&Act) -> bool) {
        while let Some(writer) = self.device.memory.block(range.start).and_then(|block| {
            (block.history).unordered_write(block.offsets(range)?, self.moment, &releases)
        }) {
            self.follow(&writer.moment);
        }
    }

    fn act(&mut self, deed: Deed) -> Arc<Act> {
        let act = self.last_act.take().filter(|act| act.deed == deed);
        let act = act.unwrap_or_else(|| {
            Arc::new(Act {
                party: self.party.clone(),
                deed,
                moment: self.moment.clone(),
                is_fenced: self.is_fenced,
            })
        });
        self.last_act.insert(act).clone()
    }

    pub(crate) fn begin_life(&mut self, start: Address) {
        if let Some(allocation) = self.device.memory.describe(start) {
            self.record(&allocation.bytes(), Deed::Allocate);
        }
    }

    pub(crate) fn end_life(&mut self, start: Address) {
        let act = self.act(Deed::Free(Freeing::Immediate));
        self.device.end_life(start, act);
    }

    fn record(&mut self, range: &Range<Address>, deed: Deed) -> Arc<Act> {
        let act = self.act(deed);
        self.device.record(range, &act);
        act
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let device = &mut *self.device;
        device.guards.close();
        for (allocation, range, act) in device.to_guard.drain(..) {
            // The host follows a kernel that goes on running, if it follows one that this released.
            if !self.is_seen_by_host && !act.moment.precedes(&device.host.moment) {
                device.guards.arm(allocation, range, act);
            }
        }
        if self.is_seen_by_host {
            device.learn_moment(self.moment);
            *self.moment = device.allocator.next(Some(self.moment), []);
        }
    }
}
