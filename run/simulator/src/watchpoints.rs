//! Watchpoints on the pinned bytes that commands have in use.
//!
//! One stands from when its command runs until the host is ordered after that. Any access that it
//! catches is therefore a race, whatever the timing.

use inflight_intercept::watch::Watchpoint;
use inflight_model::BufferId;
use inflight_races::{Component, VectorClock};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque, hash_map::Entry};

/// A watchpoint's allocation, and a number that no other watchpoint has.
type Key = (BufferId, u64);

#[derive(Default)]
pub(crate) struct Watchpoints {
    standing: BTreeMap<Key, Watchpoint>,
    added: u64,
    /// Those of each clock component, in the order in which the host can learn of their commands.
    by_component: FxHashMap<Component, VecDeque<(VectorClock, Key)>>,
    /// A clock that follows none of them, so that only what is news to it needs a look.
    last_lifted: Option<VectorClock>,
}

impl Watchpoints {
    /// Keeps `watchpoint` until its buffer is forgotten or, given a `clock`, the host follows that.
    pub fn add(&mut self, buffer: BufferId, watchpoint: Watchpoint, clock: Option<VectorClock>) {
        self.added += 1;
        let key = (buffer, self.added);
        self.standing.insert(key, watchpoint);
        if let Some(clock) = clock {
            let chain = self.by_component.entry(clock.component()).or_default();
            chain.push_back((clock, key));
        }
    }

    /// Lifts those of the commands that are ordered before `host`.
    #[inline]
    pub fn lift_before(&mut self, host: &VectorClock) {
        if self.by_component.is_empty() {
            return;
        }
        let mut components = Vec::new();
        match self.last_lifted.replace(host.clone()) {
            Some(last) => host.components_since(&last, |component| components.push(component)),
            None => components.extend(self.by_component.keys()),
        }
        for component in components {
            let Entry::Occupied(mut chain) = self.by_component.entry(component) else {
                continue;
            };
            while let Some((_, key)) = chain.get_mut().pop_front_if(|it| it.0.precedes(host)) {
                self.standing.remove(&key);
            }
            if chain.get().is_empty() {
                chain.remove();
            }
        }
    }

    /// Lifts those of all commands.
    pub fn lift_all(&mut self) {
        for (_, key) in self.by_component.drain().flat_map(|(_, chain)| chain) {
            self.standing.remove(&key);
        }
    }

    pub fn forget(&mut self, buffer: BufferId) {
        while let Some((&key, _)) = self.standing.range((buffer, 0)..(buffer, u64::MAX)).next() {
            self.standing.remove(&key);
        }
    }
}
