//! Unordered kernels that update the same bytes atomically do not race, but their order can show.

use super::{footprint::Resource, holds::Holds, run::Run};
use inflight_model::{Access, BufferId, CommandId, Span};
use inflight_races::{ClockAllocator, Shadow, VectorClock};
use inflight_sim_backend::Chooser;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::{BTreeSet, VecDeque};

/// The atomic kernels that have not begun.
#[derive(Default)]
pub(super) struct Unordered {
    spans: FxHashMap<CommandId, SmallVec<[Span; 1]>>,
    buffers: FxHashMap<BufferId, Updates>,
    /// Each holds its dependants here, as a host task does on the device.
    chains: Holds,
    /// Those that depend on none of the others, oldest first.
    foremost: VecDeque<CommandId>,
    /// The order that dependencies alone give to them and their dependants.
    order: FxHashMap<CommandId, VectorClock>,
    allocator: ClockAllocator,
    /// Whether one has gone first for the sake of another, and so may have begun without finishing.
    pub has_overtaken: bool,
}

/// Those of one buffer.
#[derive(Default)]
struct Updates {
    kernels: BTreeSet<CommandId>,
    /// Takes each for a write, so that two which are unordered and overlap conflict.
    shadow: Shadow<CommandId>,
    has_conflict: bool,
}

impl Unordered {
    /// Notes a deferred command, with what it updates atomically.
    pub fn add(
        &mut self,
        command: CommandId,
        dependencies: &[CommandId],
        spans: SmallVec<[Span; 1]>,
    ) {
        self.chains
            .add(command, dependencies, false, !spans.is_empty());
        if self.chains.is_free(command) {
            return;
        }
        let mut earlier = dependencies.iter().filter_map(|id| self.order.get(id));
        let moment = self.allocator.next(earlier.next(), earlier);
        for span in &spans {
            let updates = self.buffers.entry(span.buffer).or_default();
            let (shadow, bytes) = (&mut updates.shadow, span.range());
            let is_waiting = |other: &CommandId| updates.kernels.contains(other);
            updates.has_conflict = updates.has_conflict
                || (shadow.find(bytes.clone(), Access::Write, &moment, is_waiting)).is_some();
            shadow.access(bytes, Access::Write, &moment, &command);
            updates.kernels.insert(command);
        }
        self.order.insert(command, moment);
        if !spans.is_empty() {
            self.spans.insert(command, spans);
            self.foremost
                .extend(self.chains.can_start(command).then_some(command));
        }
    }

    /// Whether there has been one.
    pub fn has_any(&self) -> bool {
        !self.buffers.is_empty()
    }

    /// A deferred command begins.
    pub fn remove(&mut self, command: CommandId) {
        self.order.remove(&command);
        let Some(spans) = self.spans.remove(&command) else {
            return;
        };
        for span in spans {
            if let Some(updates) = self.buffers.get_mut(&span.buffer) {
                updates.kernels.remove(&command);
                updates.has_conflict &= !updates.kernels.is_empty();
            }
        }
        let place = |foremost: &VecDeque<_>, id| foremost.partition_point(|other| *other < id);
        self.foremost.remove(place(&self.foremost, command));
        for next in self.chains.end_task(command).tasks {
            self.foremost.insert(place(&self.foremost, next), next);
        }
    }

    /// Whether one that overlaps `command`, and that nothing `holds`, can go before it.
    fn is_contested(&self, command: CommandId, holds: &Holds) -> bool {
        let own = &self.spans[&command];
        let contests = |other: &CommandId| {
            let overlaps = |span: &Span| own.iter().any(|own| own.overlaps(span));
            self.spans[other].iter().any(overlaps)
                && holds.is_free(*other)
                && !self.order[&command].precedes(&self.order[other])
        };
        let updates = own.iter().map(|span| &self.buffers[&span.buffer]);
        let mut updates = updates.filter(|updates| updates.has_conflict);
        self.foremost.len() > 1
            && updates.any(|updates| self.foremost.iter().chain(&updates.kernels).any(contests))
    }
}

impl Run {
    /// The atomic kernel that is chosen to go before `command`, which could begin now.
    pub fn overtaker(&mut self, command: CommandId) -> Option<CommandId> {
        self.unordered.spans.get(&command)?;
        self.footprint.touch(Resource::Atomics, Access::Write);
        self.footprint.touch(Resource::Holds, Access::Read);
        if !self.unordered.is_contested(command, &self.holds) {
            return None;
        }
        let foremost = self.unordered.foremost.iter().copied();
        let mut rivals = foremost.filter(|other| *other != command && self.holds.is_free(*other));
        let count = match self.holds.is_empty() {
            true => self.unordered.foremost.len() - 1,
            false => rivals.clone().count(),
        };
        let choice = self.search.choose(count as u32 + 1).checked_sub(1)?;
        self.unordered.has_overtaken = true;
        rivals.nth(choice as usize)
    }
}
