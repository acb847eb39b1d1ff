//! Who touches which bytes, and which bytes lie in a user's pool.

use super::{
    footprint::Resource,
    log::{Act, Row, Site},
    run::{self, Finding, Run},
};
use bytemuck::Pod;
use inflight_model::{Access, BufferId, Place, Span, ThreadId, backend::Result};
use inflight_races::{Overlap, Shadow, VectorClock};
use inflight_runtime::Memory;
use std::collections::BTreeMap;

pub(super) struct Buffer {
    pub site: Site,
    shadow: Shadow<Row>,
    /// The disjoint ranges that are in a pool now: by first byte, their end and their release.
    pooled: BTreeMap<usize, (usize, Row)>,
    /// Every release into a pool.
    pub releases: Vec<(Span, Row)>,
}

/// One access.
#[derive(Clone, Copy, Debug)]
pub(super) struct Party {
    pub row: Row,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Free,
    InUse,
}

/// Tells `explore` that a pool of your own has taken `block` back.
///
/// Work that is already submitted may still use it. A new use before [`mark_in_use`], or a race
/// between its old and new owners, is then reported as a use after free. Outside `explore` this
/// does nothing.
#[track_caller]
pub fn mark_free<T: Pod, M: Memory>(block: &inflight_runtime::Buffer<T, M>) {
    mark(block, Mark::Free);
}

/// Tells `explore` that a pool of your own hands `block` out. See [`mark_free`].
#[track_caller]
pub fn mark_in_use<T: Pod, M: Memory>(block: &inflight_runtime::Buffer<T, M>) {
    mark(block, Mark::InUse);
}

#[track_caller]
fn mark<T: Pod, M: Memory>(block: &inflight_runtime::Buffer<T, M>, mark: Mark) {
    // A buffer's handle is opaque here, so a read carries its range to the backend.
    if run::try_with(|run| run.marking = Some(mark)).is_some() {
        _ = block.to_vec();
        run::with(|run| run.marking = None);
    }
}

impl Run {
    pub fn add_buffer(&mut self, site: Site) -> BufferId {
        self.buffers.push(Buffer {
            site,
            shadow: Shadow::default(),
            pooled: BTreeMap::new(),
            releases: Vec::new(),
        });
        BufferId::at(self.buffers.len() - 1)
    }

    /// The current thread reads or writes `span` itself.
    pub fn touch(&mut self, span: Span, access: Access, place: Place, site: Site) -> Result<()> {
        if let Some(mark) = self.marking {
            self.mark(span, mark, site);
            return Ok(());
        } else if place == Place::Device {
            self.expect_device(site)?;
        }
        self.count_step();
        let me = self.threads.me();
        me.touches = me.touches.wrapping_add(1);
        let row = self.record(Some(site), Act::Touch(span.buffer, access));
        self.footprint.touch(Resource::Pools, Access::Read);
        self.check_in_use(span, access, row);
        let moment = self.advance_thread(&[]);
        self.check_race(span, Party { row, access }, &moment);
        Ok(())
    }

    #[inline]
    pub fn check_race(&mut self, span: Span, party: Party, at: &VectorClock) {
        self.note_access(span, party.access, party.row);
        let shadow = &mut self.buffers[span.buffer.index()].shadow;
        if let Some(conflict) = shadow.access(span.range(), party.access, at, &party.row) {
            self.find_race(span.buffer, party, conflict);
        }
    }

    #[cold]
    fn find_race(&mut self, buffer: BufferId, party: Party, conflict: Overlap<Row>) {
        let other = Party {
            row: conflict.earlier,
            access: conflict.access,
        };
        self.find(Finding::Race {
            parties: [other, party],
            span: Span::new(buffer, conflict.bytes),
            knower: self.knower(other.row, party.row),
        });
    }

    /// A thread that knows the access of `earlier` to be over, and could have told that of `later`.
    fn knower(&self, earlier: Row, later: Row) -> Option<ThreadId> {
        // A thread can still hold back its own command, through another that frees it.
        let was_held = later.0 + 1 < self.log.next_row().0 && self.threads.has_several();
        let is_other = |thread: &ThreadId| was_held || *thread != self.log[later].thread;
        let Act::Submit(command) = self.log[earlier].act else {
            return Some(self.log[earlier].thread).filter(is_other);
        };
        let ended = self.commands[command.index()].moment.as_ref()?;
        let knows = |thread: &ThreadId| {
            let now = self.threads.all[thread.index()].moment.as_ref();
            now.is_some_and(|now| ended.precedes(now))
        };
        let threads = (0..self.threads.all.len()).map(ThreadId::at);
        threads.filter(is_other).find(knows)
    }

    #[inline]
    pub fn check_in_use(&mut self, span: Span, access: Access, row: Row) {
        if !self.buffers[span.buffer.index()].pooled.is_empty() && !span.is_empty() {
            self.check_pool(span, access, row);
        }
    }

    #[inline(never)]
    fn check_pool(&mut self, span: Span, access: Access, row: Row) {
        let pooled = &self.buffers[span.buffer.index()].pooled;
        let overlapping = pooled.range(..span.end).rev();
        let mut overlapping = overlapping.take_while(|(_, (end, _))| *end > span.start);
        if let Some((&start, &(end, freed))) =
            overlapping.find(|(_, (_, freed))| *freed < self.issued(row))
        {
            self.find(Finding::UseAfterFree {
                user: Party { row, access },
                freed,
                span: Span::new(span.buffer, start.max(span.start)..end.min(span.end)),
            });
        }
    }

    fn mark(&mut self, span: Span, mark: Mark, site: Site) {
        if span.is_empty() {
            return;
        }
        self.footprint.touch(Resource::Pools, Access::Write);
        let freed = (mark == Mark::Free).then(|| self.record(Some(site), Act::Free(span.buffer)));
        let Buffer {
            pooled, releases, ..
        } = &mut self.buffers[span.buffer.index()];
        for edge in [span.start, span.end] {
            if let Some((_, lower)) = pooled.range_mut(..edge).next_back()
                && lower.0 > edge
            {
                let upper = std::mem::replace(lower, (edge, lower.1));
                pooled.insert(edge, upper);
            }
        }
        pooled.extract_if(span.range(), |_, _| true).for_each(drop);
        if let Some(row) = freed {
            pooled.insert(span.start, (span.end, row));
            releases.push((span, row));
        }
    }
}
