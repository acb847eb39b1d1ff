//! Unordered kernels that update the same bytes atomically do not race, but their order can show.

use super::earliest::Earliest;
use crate::search::{Resource, Search};
use inflight_model::{
    Access, Api, BufferId, CommandId, Kind, Order, Place, QueueId, Span, ThreadId,
};
use inflight_races::{AccessKind, Actor, Detector, Event, Precision};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The atomic kernels that have not begun.
pub(super) struct Atomics {
    spans: FxHashMap<CommandId, SmallVec<[Span; 1]>>,
    buffers: FxHashMap<BufferId, Updates>,
    /// Each lasts here until it begins, and so holds its dependants.
    chains: Earliest,
    /// Those that depend on none of the others.
    foremost: BTreeSet<CommandId>,
    /// Sees only dependencies, and takes each update for a write.
    order: Detector<()>,
    /// Whether one has gone first for the sake of another, and so may have begun without finishing.
    has_overtaken: bool,
}

/// Those of one buffer.
#[derive(Default)]
struct Updates {
    kernels: BTreeSet<CommandId>,
    /// Whether two of them may be unordered and overlap.
    has_conflict: bool,
}

impl Default for Atomics {
    fn default() -> Self {
        Self {
            spans: FxHashMap::default(),
            buffers: FxHashMap::default(),
            chains: Earliest::default(),
            foremost: BTreeSet::new(),
            order: Detector::new(Api::Full.contract()),
            has_overtaken: false,
        }
    }
}

impl Atomics {
    /// Notes a deferred command, with what it updates atomically.
    pub fn add(&mut self, command: CommandId, after: &[CommandId], spans: SmallVec<[Span; 1]>) {
        let released = self.chains.add(command, after, None, !spans.is_empty());
        self.foremost.extend(released.started);
        if self.chains.is_free(command) {
            return;
        }
        let mut apply = |event| self.order.apply(event).expect("the events are valid");
        let (queue, order) = (QueueId(0), Order::OutOfOrder);
        apply(Event::Queue { queue, order });
        apply(Event::Submit {
            by: Actor::Thread(ThreadId::MAIN),
            command,
            queue,
            kind: Kind::Kernel,
            after: (after.iter().copied().filter(|it| !self.chains.is_free(*it))).collect(),
        });
        apply(Event::Start(command));
        for &bytes in &spans {
            let updates = self.buffers.entry(bytes.buffer).or_insert_with(|| {
                let (buffer, size, place) = (bytes.buffer, usize::MAX, Place::Device);
                _ = self.order.apply(Event::Buffer {
                    buffer,
                    size,
                    place,
                });
                Updates::default()
            });
            let write = Event::Access {
                by: Actor::Command(command),
                bytes,
                kind: AccessKind::Write,
                precision: Precision::Exact,
                mask: None,
                label: (),
            };
            self.order.apply(write).expect("the events are valid");
            updates.has_conflict |= self.order.conflicts().len() > 0;
            updates.kernels.insert(command);
        }
        if !spans.is_empty() {
            self.spans.insert(command, spans);
        }
    }

    /// Whether there has been one.
    pub fn has_any(&self) -> bool {
        !self.buffers.is_empty()
    }

    pub fn has_overtaken(&self) -> bool {
        self.has_overtaken
    }

    /// A deferred command begins.
    pub fn remove(&mut self, command: CommandId) {
        for span in self.spans.remove(&command).into_iter().flatten() {
            if let Some(updates) = self.buffers.get_mut(&span.buffer) {
                updates.kernels.remove(&command);
                updates.has_conflict &= !updates.kernels.is_empty();
            }
        }
        if self.foremost.remove(&command) {
            self.foremost.extend(self.chains.end(command).started);
        }
    }

    /// The atomic kernel that is chosen to go before `command`, which could begin now.
    pub fn overtaker(
        &mut self,
        command: CommandId,
        holds: &Earliest,
        search: &mut Search,
    ) -> Option<CommandId> {
        let own = self.spans.get(&command)?;
        search.touch(Resource::Atomics, Access::Write);
        search.touch(Resource::Holds, Access::Read);
        let contests = |other: &CommandId| {
            let overlaps = |span: &Span| own.iter().any(|own| own.overlaps(span));
            self.spans[other].iter().any(overlaps)
                && holds.is_free(*other)
                && !(self.order).precedes(Actor::Command(command), Actor::Command(*other))
        };
        let updates = own.iter().map(|span| &self.buffers[&span.buffer]);
        let mut updates = updates.filter(|updates| updates.has_conflict);
        if self.foremost.len() < 2
            || !updates.any(|updates| self.foremost.iter().chain(&updates.kernels).any(contests))
        {
            return None;
        }
        let foremost = self.foremost.iter().copied();
        let mut rivals = foremost.filter(|other| *other != command && holds.is_free(*other));
        let count = match holds.holds_nothing() {
            true => self.foremost.len() - 1,
            false => rivals.clone().count(),
        };
        let choice = search.choose(count as u32 + 1).checked_sub(1)?;
        self.has_overtaken = true;
        rivals.nth(choice as usize)
    }
}
