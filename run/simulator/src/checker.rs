//! The device's memory, with each use of it passed to the race detector.

use crate::{
    allocation::{Allocation, BadAddress, Placement},
    memory::Memory,
    ticket::{self, new_signal_id},
    watchpoints::Watchpoints,
};
use inflight_intercept::{
    Address, Label, Monitor, Origin, Site,
    watch::{self, Forbid, Watchpoint},
};
use inflight_model::{Api, BufferId, Place, Span, ThreadId};
use inflight_races::{AccessKind, Actor, Event, Precision, VectorClock, Writes};
use std::{fmt::Display, ops::Range};

/// All threads of the program.
pub(crate) const HOST: Actor = Actor::Thread(ThreadId::MAIN);
/// An address this far past an allocation is taken to be an overrun of it.
const NEARBY_BYTES: usize = 64 << 10;

pub(crate) struct Checker {
    monitor: Monitor,
    watchpoints: Watchpoints,
    memory: Memory,
    pageable: BufferId,
}

impl Checker {
    pub fn new(api: Api) -> Self {
        let mut monitor = Monitor::new(api);
        Self {
            pageable: monitor.add_pageable(),
            monitor,
            watchpoints: Watchpoints::default(),
            memory: Memory::default(),
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn monitor(&mut self) -> &mut Monitor {
        &mut self.monitor
    }

    /// Tells the detector of the commands and signals that the drivers have let go of.
    pub fn forget_dropped(&mut self) {
        for event in ticket::dropped().drain(..) {
            self.monitor.apply(event);
        }
    }

    /// Orders `later` after all that `earlier` has done.
    pub fn order(&mut self, earlier: Actor, later: Actor) {
        let signal = new_signal_id();
        let by = earlier;
        self.monitor.apply(Event::Signal { by, signal });
        self.monitor.apply(Event::Await { by: later, signal });
        self.monitor.apply(Event::ForgetSignal(signal));
        if later == HOST {
            self.lift_watchpoints();
        }
    }

    /// Whether the host is ordered after `clock`.
    pub fn is_known(&self, clock: &VectorClock) -> bool {
        (self.monitor.clock(HOST)).is_some_and(|host| clock.precedes(host))
    }

    /// Lifts the watchpoints of the commands that the host is ordered after.
    pub fn lift_watchpoints(&mut self) {
        if let Some(host) = self.monitor.clock(HOST) {
            self.watchpoints.lift_before(host);
        }
    }

    /// Stops checking, now that the host has been told of a fault.
    pub fn stop(&mut self) {
        self.watchpoints.lift_all();
        self.monitor.findings().mute();
    }

    pub fn allocate(&mut self, placement: Placement, size: usize, site: Site) -> Option<Address> {
        let name = || add_buffer(&mut self.monitor, placement, size, site);
        let start = self.memory.allocate(placement, size, name)?;
        if placement.is_on_host() {
            watch::prepare(start..start.offset(size));
        }
        Some(start)
    }

    pub fn register(&mut self, start: Address, size: usize, site: Site) -> Result<(), BadAddress> {
        let name = || add_buffer(&mut self.monitor, Placement::Registered, size, site);
        self.memory.register(start, size, name)?;
        watch::prepare(start..start.offset(size));
        Ok(())
    }

    /// Bytes that one allocation, or pageable memory, holds.
    #[inline]
    fn span(&self, range: &Range<Address>) -> Span {
        match self.memory.block(range.start) {
            Some(block) => block.span(range),
            None => Span::new(self.pageable, range.start.0 as usize..range.end.0 as usize),
        }
    }

    /// Records an access to bytes that one allocation, or pageable memory, holds.
    #[inline]
    pub fn access(&mut self, by: Actor, range: &Range<Address>, kind: AccessKind, label: Label) {
        self.monitor.apply(Event::Access {
            by,
            bytes: self.span(range),
            kind,
            precision: Precision::Exact,
            label,
        });
    }

    /// Records an access of the host that a watchpoint caught.
    pub fn host_access(&mut self, range: &Range<Address>, kind: AccessKind, label: Label) {
        for part in Vec::from_iter(self.memory.parts_on_host(range)) {
            self.access(HOST, &part, kind, label.clone());
        }
    }

    /// Orders `by` after these `writes` to `range`.
    pub fn observe(&mut self, by: Actor, range: &Range<Address>, writes: Writes) {
        let bytes = self.span(range);
        self.monitor.apply(Event::Observe { by, bytes, writes });
    }

    /// Watches for the host racing with an access that a command made at `clock`.
    pub fn watch(&mut self, range: Range<Address>, kind: AccessKind, at: VectorClock, site: &Site) {
        let Some(block) = self.memory.block(range.start) else {
            return;
        };
        let forbid = if kind.is_write() {
            Forbid::Access
        } else {
            Forbid::Writes
        };
        if !block.allocation.is_freed
            && !self.is_known(&at)
            && let Some(watchpoint) = Watchpoint::new(block.allocation.padded(range), forbid, site)
        {
            self.watchpoints.add(block.buffer, watchpoint, Some(at));
        }
    }

    /// Begins the life of a stream-ordered allocation.
    pub fn begin_life(&mut self, by: Actor, start: Address, label: Label) {
        if let Some(buffer) = self.memory.block(start).map(|block| block.buffer) {
            self.monitor.apply(Event::Allocate { by, buffer, label });
        }
    }

    /// Notes that the program has let go of a live allocation.
    pub fn disown(&mut self, start: Address, free: Label) {
        self.memory.disown(start, free);
    }

    pub fn end_life(&mut self, by: Actor, start: Address, label: Label) {
        let Some(block) = self.memory.block(start) else {
            return;
        };
        let (allocation, buffer) = (block.allocation, block.buffer);
        let site = label.site.clone();
        self.monitor.apply(Event::Free { by, buffer, label });
        self.watchpoints.forget(buffer);
        self.memory.retire(start);
        if allocation.placement == Placement::Registered {
            self.monitor.apply(Event::ForgetBuffer(buffer));
        } else if allocation.placement.is_on_host()
            && let bytes = allocation.padded(allocation.bytes())
            && let Some(watchpoint) = Watchpoint::new(bytes, Forbid::Access, &site)
        {
            self.watchpoints.add(buffer, watchpoint, None);
        }
    }

    /// Forgets the older half of the freed allocations. No command may be about to use them.
    pub fn evict(&mut self) {
        self.memory.evict(|buffer| {
            self.watchpoints.forget(buffer);
            self.monitor.apply(Event::ForgetBuffer(buffer));
        });
    }

    /// Checks that `call`, which `verb`s them, names bytes of one live allocation.
    pub fn check(
        &mut self,
        range: &Range<Address>,
        call: &Origin,
        verb: &str,
    ) -> Result<Allocation, BadAddress> {
        let Some(block) = self.memory.holding(range) else {
            return Err(self.bad_range(call, range));
        };
        let Some(free) = &block.free else {
            return Ok(block.allocation);
        };
        let whole = block.allocation.bytes();
        let bytes = block.span(if range.is_empty() { &whole } else { range });
        (self.monitor.findings()).named_after_free(free, call, verb, bytes);
        Err(BadAddress)
    }

    /// Reports a range that no one allocation holds.
    pub fn bad_range(&mut self, by: &Origin, range: &Range<Address>) -> BadAddress {
        let len = range.end.since(range.start);
        let what = format_args!("a range of {len} bytes is out of bounds");
        self.out_of_bounds(by, what, Some(range.start));
        BadAddress
    }

    /// Reports an access outside all memory. `address` is given if it was a global one.
    pub fn out_of_bounds(&mut self, by: &Origin, what: impl Display, address: Option<Address>) {
        let near = address.and_then(|address| {
            let block = self.memory.at_or_before(address)?;
            let offset = address.since(block.allocation.start);
            (offset < block.allocation.size + NEARBY_BYTES).then_some((block.buffer, offset))
        });
        let what = match (address, near) {
            (Some(_), None) => format!("{what}. No live allocation is near."),
            _ => format!("{what}."),
        };
        self.monitor.findings().out_of_bounds(by, &what, near);
    }
}

fn add_buffer(monitor: &mut Monitor, placement: Placement, size: usize, site: Site) -> BufferId {
    let (kind, place) = match placement {
        Placement::Device => ("device", Place::Device),
        Placement::StreamOrdered => ("stream-ordered", Place::Device),
        Placement::Pinned | Placement::Registered => ("pinned", Place::Host),
    };
    monitor.add_buffer(kind, size, place, site)
}
