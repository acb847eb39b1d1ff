//! Watchpoints on the pinned bytes that commands have in use.
//!
//! One stands from when its command runs until any thread can have learnt of that. Any access that
//! it catches is therefore a race, whatever the timing.

use inflight_intercept::{Site, watch::Watchpoint};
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
    by_component: FxHashMap<Component, VecDeque<(VectorClock, Site, Key)>>,
    /// A clock that follows none of them, so that only what is news to it needs a look.
    last_lifted: Option<VectorClock>,
}

impl Watchpoints {
    /// Keeps `watchpoint` until its buffer is forgotten, or the host follows the access that is given
    /// with its site. It is `None` if this run does not watch those bytes.
    pub fn add(
        &mut self,
        buffer: BufferId,
        watchpoint: Option<Watchpoint>,
        access: Option<(VectorClock, Site)>,
    ) {
        self.added += 1;
        let key = (buffer, self.added);
        self.standing.extend(watchpoint.map(|it| (key, it)));
        if let Some((clock, site)) = access {
            let chain = self.by_component.entry(clock.component()).or_default();
            chain.push_back((clock, site, key));
        }
    }

    /// Lifts those of the commands that are ordered before `host`, and gives their sites.
    #[inline]
    pub fn lift_before(&mut self, host: &VectorClock) -> Vec<Site> {
        let mut lifted = Vec::new();
        if self.by_component.is_empty() {
            return lifted;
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
            while let Some((_, site, key)) = chain.get_mut().pop_front_if(|it| it.0.precedes(host))
            {
                self.standing.remove(&key);
                lifted.push(site);
            }
            if chain.get().is_empty() {
                chain.remove();
            }
        }
        lifted.dedup();
        lifted
    }

    /// Lifts those of all commands.
    pub fn lift_all(&mut self) {
        for (.., key) in self.by_component.drain().flat_map(|(_, chain)| chain) {
            self.standing.remove(&key);
        }
    }

    pub fn forget(&mut self, buffer: BufferId) {
        while let Some((&key, _)) = self.standing.range((buffer, 0)..(buffer, u64::MAX)).next() {
            self.standing.remove(&key);
        }
    }
}
