//! The last access of each call site to each allocation.
//!
//! The detector lets a write stand for all that came before it on its bytes. That is enough to find
//! a race, but not every suspect: of two writes by one thread, only the second may be under a lock.

use inflight_intercept::{Monitor, Site};
use inflight_model::{BufferId, Span};
use inflight_races::{AccessKind, Actor, VectorClock};
use rustc_hash::FxHashMap;

/// So many are kept for an allocation.
const KEPT: usize = 16;

struct Access {
    site: Site,
    bytes: Span,
    kind: AccessKind,
    clock: VectorClock,
}

#[derive(Default)]
pub(crate) struct RecentAccesses(FxHashMap<BufferId, Vec<Access>>);

impl RecentAccesses {
    /// Adds a command's access, as a suspect with each that only unseen order could put before it.
    pub fn add(
        &mut self,
        monitor: &mut Monitor,
        by: Actor,
        site: &Site,
        bytes: Span,
        kind: AccessKind,
    ) {
        let Some(clock) = monitor.clock(by).cloned() else {
            return;
        };
        let recent = self.0.entry(bytes.buffer).or_default();
        for earlier in recent.iter() {
            if earlier.kind.conflicts_with(kind)
                && earlier.bytes.overlaps(&bytes)
                && !earlier.clock.precedes(&clock)
                && monitor.may_follow(by, &earlier.clock)
            {
                monitor.suspects().add(&earlier.site, site);
            }
        }
        let same = recent
            .iter()
            .rposition(|it| it.kind == kind && it.site == *site);
        if let Some(at) = same.or((recent.len() == KEPT).then_some(0)) {
            recent.remove(at);
        }
        let site = site.clone();
        recent.push(Access {
            site,
            bytes,
            kind,
            clock,
        });
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.0.remove(&buffer);
    }
}
