//! Guards, which catch the host touching pinned bytes that a command has in use.
//!
//! A guard stands from when a command runs until the host is ordered after it. Any access that it
//! catches is therefore a race, whatever the timing.

use super::{
    Act, Address, Allocation, Deed, Placement, Touch,
    pages::{Ban, Pages},
};
use crate::{
    channel::{self, Record},
    io::TransferId,
    trap,
};
use inflight_races::{Component, VectorClock};
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, VecDeque, hash_map::Entry},
    ops::Range,
    sync::Arc,
};

/// Harmless accesses to guarded pages that a process steps over, at microseconds each. After that
/// many, guards take only the pages that a command covers wholly.
const STEPS: u32 = 50_000;

/// A guard's first byte, and a number that no other guard has.
type Key = (Address, u64);

struct Guard {
    act: Arc<Act>,
    allocation: Allocation,
    bytes: Range<Address>,
    pages: Range<usize>,
    ban: Ban,
}

/// What to do about a fault in pinned memory.
pub(crate) enum Verdict {
    /// It races with this access, and may now go ahead.
    Race(Arc<Act>),
    /// It touches other bytes of a guarded page, which is open until [`Guards::close`].
    Step,
    /// Its guard has gone.
    Retry,
}

pub(crate) struct Guards {
    guards: BTreeMap<Key, Guard>,
    armed: u64,
    /// The most bytes that a standing guard may have, which bounds a search by address.
    longest: usize,
    /// The guards of each lane, in the order in which the host learns of their commands.
    lanes: FxHashMap<Component, VecDeque<(Arc<Act>, Key)>>,
    pages: Pages,
    /// The pages that calls for input or output are using.
    lent: Vec<(TransferId, Allocation, Range<usize>)>,
    steps_left: u32,
    has_shared_a_page: bool,
}

impl Guards {
    pub fn new() -> Self {
        let may_step = trap::CAN_STEP && channel::settings().watches_bytes;
        Self {
            guards: BTreeMap::new(),
            armed: 0,
            longest: 0,
            lanes: FxHashMap::default(),
            pages: Pages::new(),
            lent: Vec::new(),
            steps_left: if may_step { STEPS } else { 0 },
            has_shared_a_page: false,
        }
    }

    /// Guards the bytes of a host allocation that a command has just touched.
    pub fn arm(&mut self, allocation: Allocation, bytes: Range<Address>, act: Arc<Act>) {
        let (mut pages, touched) = (self.pages.within(&bytes), self.pages.touching(&bytes));
        if allocation.placement == Placement::Pinned {
            if bytes.end == allocation.bytes().end {
                pages.end = touched.end;
            }
            if self.steps_left > 0 && pages != touched {
                pages = touched;
                if !std::mem::replace(&mut self.has_shared_a_page, true) {
                    channel::send(&Record::SharedPage);
                }
            }
        }
        if pages.is_empty() {
            return;
        }
        if self.guards.is_empty() {
            trap::install();
            self.longest = 0;
        }
        let is_written = act.deed == Deed::Touch(Touch::Write);
        let ban = if is_written { Ban::Access } else { Ban::Writes };
        self.pages.count(allocation, pages.clone(), ban, 1);
        self.longest = self.longest.max(bytes.end.since(bytes.start));
        self.armed += 1;
        let key = (bytes.start, self.armed);
        let lane = self.lanes.entry(act.moment.component()).or_default();
        lane.push_back((act.clone(), key));
        self.guards.insert(
            key,
            Guard {
                act,
                allocation,
                bytes,
                pages,
                ban,
            },
        );
    }

    fn lift(&mut self, key: Key) -> Option<Guard> {
        let guard = self.guards.remove(&key)?;
        self.pages
            .count(guard.allocation, guard.pages.clone(), guard.ban, -1);
        Some(guard)
    }

    /// Lifts the guards of commands that are ordered before `host`, which was at `before`.
    #[inline]
    pub fn lift_before(&mut self, host: &VectorClock, before: &VectorClock) {
        if self.lanes.is_empty() {
            return;
        }
        host.components_since(before, |lane| {
            while let Entry::Occupied(mut entry) = self.lanes.entry(lane)
                && let Some((_, key)) =
                    (entry.get_mut()).pop_front_if(|(act, _)| act.moment.precedes(host))
            {
                if entry.get().is_empty() {
                    entry.remove();
                }
                self.lift(key);
            }
        });
    }

    /// Lifts the chosen guards among those that start in `starts`, and gives one of them.
    fn lift_where(
        &mut self,
        starts: Range<Address>,
        goes: impl Fn(&Guard) -> bool,
    ) -> Option<Guard> {
        let found = self.guards.range((starts.start, 0)..(starts.end, 0));
        let keys: Vec<Key> = found
            .filter(|(_, guard)| goes(guard))
            .map(|(key, _)| *key)
            .collect();
        keys.into_iter().fold(None, |_, key| self.lift(key))
    }

    pub fn lift_all(&mut self) {
        self.lift_where(Address(0)..Address(u64::MAX), |_| true);
    }

    /// Forgets an allocation that is being freed.
    pub fn forget(&mut self, allocation: Allocation) {
        if allocation.placement.is_on_host() {
            self.lift_where(allocation.bytes(), |_| true);
            self.lent.retain(|(_, of, _)| of.start != allocation.start);
            self.pages.forget(allocation);
        }
    }

    /// Keeps an allocation's pages open where they hold `bytes`, until [`take_back`](Self::take_back).
    pub fn lend(&mut self, to: TransferId, allocation: Allocation, bytes: &Range<Address>) {
        let (all, touched) = (self.pages.of(allocation), self.pages.touching(bytes));
        let pages = touched.start.max(all.start)..touched.end.min(all.end);
        if !pages.is_empty() {
            self.pages.count(allocation, pages.clone(), Ban::Waived, 1);
            self.lent.push((to, allocation, pages));
        }
    }

    pub fn take_back(&mut self, from: TransferId) {
        for (_, allocation, pages) in self.lent.extract_if(.., |(to, ..)| *to == from) {
            self.pages.count(allocation, pages, Ban::Waived, -1);
        }
    }

    /// Lets the device touch `bytes` of an allocation, until [`close`](Self::close).
    #[inline]
    pub fn open(&self, bytes: &Range<Address>) {
        if !self.guards.is_empty() {
            self.pages.open(bytes);
        }
    }

    #[inline]
    pub fn close(&mut self) {
        self.pages.close();
    }

    /// Makes the standing guards give up the pages that they share.
    fn narrow(&mut self) {
        for (_, key) in std::mem::take(&mut self.lanes).into_values().flatten() {
            if let Some(guard) = self.lift(key) {
                self.arm(guard.allocation, guard.bytes, guard.act);
            }
        }
    }

    /// Lifts the guards that an access of the host races with. Gives one, and the bytes of both.
    pub fn race(
        &mut self,
        bytes: &Range<Address>,
        is_write: bool,
    ) -> Option<(Arc<Act>, Range<Address>)> {
        let reaching = Address(bytes.start.0.saturating_sub(self.longest as u64))..bytes.end;
        let races =
            |guard: &Guard| bytes.start < guard.bytes.end && (is_write || guard.ban == Ban::Access);
        let Guard {
            act, bytes: own, ..
        } = self.lift_where(reaching, races)?;
        Some((act, own.start.max(bytes.start)..own.end.min(bytes.end)))
    }

    /// Decides a fault of the host at `address`, or answers `None` if no guard can have caused it.
    pub fn judge(&mut self, address: Address, is_write: bool) -> Option<Verdict> {
        let byte = address..address.offset(1);
        if let Some((act, _)) = self.race(&byte, is_write) {
            return Some(Verdict::Race(act));
        }
        if self.steps_left > 1 && self.pages.open(&byte) {
            self.steps_left -= 1;
            return Some(Verdict::Step);
        }
        if self.steps_left == 1 {
            self.steps_left = 0;
            self.narrow();
        }
        self.pages
            .apply(self.pages.touching(&byte))
            .then_some(Verdict::Retry)
    }
}
