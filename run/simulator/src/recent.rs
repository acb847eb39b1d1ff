//! The last access of each call site to each allocation.
//!
//! The detector lets a write stand for all that came before it on its bytes. That is enough to find
//! a race, but not every suspect: of two writes by one thread, only the second may be under a lock.
//! Nor is it enough if the race that it finds is a known one, which must not hide another.

use crate::footprint::Bytes;
use inflight_intercept::{Label, Monitor, Site};
use inflight_model::{BufferId, Span};
use inflight_races::{
    AccessKind, Accessor, Actor, Cause, Conflict, Operation, Precision, VectorClock,
};
use rustc_hash::FxHashMap;

/// So many are kept for an allocation.
const KEPT: usize = 16;

struct Access {
    site: Site,
    bytes: Span,
    kind: AccessKind,
    clock: VectorClock,
    exact: Option<Exact>,
}

/// What it takes to report a race with an access. It is kept only if races may be known ones.
pub(crate) struct Exact {
    accessor: Accessor<Label>,
    bytes: Bytes,
}

impl Exact {
    pub fn new(actor: Actor, bytes: Bytes, kind: AccessKind, label: Label) -> Self {
        let accessor = Accessor {
            actor,
            queue: label.queue,
            operation: Operation::Access(kind),
            precision: Precision::Exact,
            label,
        };
        Self { accessor, bytes }
    }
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
        exact: Option<Exact>,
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
            exact,
        });
    }

    /// Reports the races of an access that was just made, including those that another race hides
    /// from the detector.
    pub fn report_races(&self, monitor: &mut Monitor, later: &Exact, kind: AccessKind) {
        let by = later.accessor.actor;
        for earlier in self.0.get(&later.bytes.span.buffer).into_iter().flatten() {
            if earlier.kind.conflicts_with(kind)
                && (monitor.clock(by)).is_some_and(|clock| !earlier.clock.precedes(clock))
                && let Some(exact) = &earlier.exact
                && let Some(bytes) = exact.bytes.first_common(&later.bytes)
            {
                let conflict = Conflict {
                    cause: Cause::Overlap,
                    bytes,
                    earlier: exact.accessor.clone(),
                    later: later.accessor.clone(),
                    is_suspect: monitor.may_follow(by, &earlier.clock),
                };
                monitor.report(&conflict);
            }
        }
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.0.remove(&buffer);
    }
}
