//! The race detector of a run, and which bytes lie in the program's own pools.

use crate::log::{Label, Row, Site};
use inflight_model::{Access, Api, BufferId, CommandId, Place, Span};
use inflight_races::{Actor, Conflict, Detector, Event, Precision, SignalId, VectorClock, Via};
use rangemap::RangeMap;
use rustc_hash::FxHashSet;

struct Buffer {
    site: Site,
    /// The bytes that are in a pool now, with the row that put them there.
    pooled: RangeMap<usize, Row>,
    /// Every release into a pool.
    releases: Vec<(Span, Row)>,
}

pub(crate) struct Memory {
    detector: Detector<Label>,
    buffers: Vec<Buffer>,
    /// The running host tasks that a lock or a channel has ordered after something new.
    learners: FxHashSet<CommandId>,
    /// The size of the buffers that the program holds.
    bytes: u64,
}

impl Memory {
    pub fn new(shares_buffers: bool) -> Self {
        let mut contract = Api::Full.contract();
        contract.shares_buffers = shares_buffers;
        Self {
            detector: Detector::new(contract),
            buffers: Vec::new(),
            learners: FxHashSet::default(),
            bytes: 0,
        }
    }

    pub fn detector(&self) -> &Detector<Label> {
        &self.detector
    }

    #[inline(always)]
    pub fn apply(&mut self, event: Event<Label>) {
        (self.detector.apply(event)).expect("the events of a run are valid");
    }

    pub fn await_signal(&mut self, by: Actor, signal: SignalId) {
        let before = self.detector.clock(by).cloned();
        self.apply(Event::Await { by, signal });
        if let (Actor::Command(task), Some(before), Some(now)) =
            (by, before, self.detector.clock(by))
            && !now.precedes(&before)
        {
            self.learners.insert(task);
        }
    }

    /// Starts a new clock, which nothing that `by` did before has passed on.
    pub fn tick(&mut self, by: Actor) -> Option<&VectorClock> {
        let (commands, via) = (Default::default(), Via::Wait);
        self.apply(Event::Synchronise { by, commands, via });
        self.detector.clock(by)
    }

    /// Nobody follows the end of a task that has synchronised, short of a wait. That decides which
    /// tasks share a thread, and so how tokens number threads.
    pub fn end_task(&mut self, task: CommandId) {
        self.apply(Event::Unseen(Actor::Command(task)));
        if self.learners.remove(&task) {
            self.tick(Actor::Command(task));
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn add_buffer(&mut self, place: Place, size: usize, site: Site) -> BufferId {
        let buffer = BufferId::at(self.buffers.len());
        self.apply(Event::Buffer {
            buffer,
            size,
            place,
        });
        self.buffers.push(Buffer {
            site,
            pooled: RangeMap::new(),
            releases: Vec::new(),
        });
        self.bytes += size as u64;
        buffer
    }

    pub fn drop_buffer(&mut self, size: usize) {
        self.bytes = self.bytes.saturating_sub(size as u64);
    }

    pub fn site(&self, buffer: BufferId) -> Site {
        self.buffers[buffer.index()].site
    }

    /// Records an access, and gives the earlier ones that it conflicts with.
    #[inline]
    pub fn access(
        &mut self,
        by: Actor,
        (bytes, access): (Span, Access),
        label: Label,
    ) -> impl Iterator<Item = Conflict<Label>> {
        self.apply(Event::Access {
            by,
            bytes,
            kind: access.into(),
            precision: Precision::Exact,
            mask: None,
            label,
        });
        self.detector.conflicts()
    }

    /// A pool takes `bytes` back at the row `freed` or, with none, hands them out.
    pub fn mark(&mut self, bytes: Span, freed: Option<Row>) {
        let buffer = &mut self.buffers[bytes.buffer.index()];
        if let Some(row) = freed {
            buffer.pooled.insert(bytes.range(), row);
            buffer.releases.push((bytes, row));
        } else {
            buffer.pooled.remove(bytes.range());
        }
    }

    /// Some of `bytes` that have been in a pool since before `row`, and since when.
    #[inline]
    pub fn pooled(&self, bytes: Span, row: Row) -> Option<(Span, Row)> {
        let pooled = &self.buffers[bytes.buffer.index()].pooled;
        if pooled.is_empty() || bytes.is_empty() {
            return None;
        }
        let (range, freed) = pooled.overlapping(bytes.range()).rfind(|it| *it.1 < row)?;
        let both = range.start.max(bytes.start)..range.end.min(bytes.end);
        Some((Span::new(bytes.buffer, both), *freed))
    }

    /// The last of `rows` at which a pool took some of `bytes` back.
    pub fn release(&self, bytes: Span, rows: std::ops::Range<Row>) -> Option<Row> {
        let mut releases = self.buffers[bytes.buffer.index()].releases.iter();
        Some(
            releases
                .rfind(|it| it.0.overlaps(&bytes) && rows.contains(&it.1))?
                .1,
        )
    }
}
