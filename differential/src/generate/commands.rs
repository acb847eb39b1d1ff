//! Adds a command, with its operands, its wait list and its gate, so that it races with no other.

use super::{
    builder::{Builder, GateUse},
    ingredient::Ingredient,
    random::Set,
};
use crate::names;
use inflight_model::{
    Access, BufferId, CommandId, Feature, Flushing, GateId, Hold, Kind, Place, QueueId, Route,
    Span, Target,
};
use inflight_scenario::{Action, Command, Op};
use smallvec::SmallVec;

/// The order of a command that is being made.
struct Links {
    queue: QueueId,
    kind: Kind,
    after: Set,
}

impl Builder<'_> {
    pub(super) fn submit(&mut self) {
        if self.is_full() {
            return;
        }
        let id = CommandId::at(self.scenario.commands.len());
        let mut links = Links {
            queue: self.any_queue(),
            kind: self.random.weighted(&self.mix.kinds),
            after: Set::EMPTY,
        };
        let is_blank = links.kind == Kind::Blank;
        if !is_blank && self.random.one_in(self.mix.wait_list_odds) {
            links.after = self.wait_list(links.queue);
        }
        let op = self.op(&mut links);
        if self.contract.flushing == Flushing::OwnQueue {
            self.flush_all(links.after - self.queues[links.queue.index()].commands);
        }
        let has_event = is_blank || !self.sometimes(Ingredient::Eventless);
        let command = Command {
            event: has_event.then(|| names::event(id.index())),
            queue: links.queue,
            op,
            form: Default::default(),
            after: self.shuffled(links.after),
            hold: if is_blank { None } else { self.hold(id, &op) },
            reuses: (has_event && !is_blank)
                .then(|| self.old_event(&links))
                .flatten(),
            route: if !is_blank && self.sometimes(Ingredient::Shortcut) {
                Route::Shortcut
            } else {
                Route::General
            },
        };
        self.record(id, command, &links);
    }

    fn record(&mut self, id: CommandId, command: Command, links: &Links) {
        let own = Set::of(id);
        if links.kind == Kind::Blank {
            self.pasts.push(own);
            self.blanks |= own;
        } else {
            let past = self.past(links) | own;
            self.pasts.push(past);
            for gate in self.gates.iter_mut().filter(|gate| gate.behind.meets(past)) {
                gate.behind |= own;
            }
            let queue = &mut self.queues[links.queue.index()];
            queue.commands |= own;
            if links
                .kind
                .fences_later(self.scenario.queues[links.queue.index()].options.order)
            {
                queue.fences |= own;
            }
        }
        for (span, access) in command.op.accesses() {
            let buffer = &mut self.buffers[span.buffer.index()];
            match access {
                Access::Read => buffer.readers |= own,
                _ => (buffer.writer, buffer.readers) = (own, Set::EMPTY),
            }
        }
        self.view.known |= own;
        if command.event.is_some() {
            self.events |= own;
        }
        self.events = self.events - command.reuses.map_or(Set::EMPTY, Set::of);
        self.scenario.commands.push(command);
        self.push(Action::Submit(id));
    }

    /// All that has finished before a command with these links starts.
    fn past(&self, links: &Links) -> Set {
        let order = self.scenario.queues[links.queue.index()].options.order;
        let implied = if links.kind.covers_earlier(order, !links.after.is_empty()) {
            self.work(Target::Queue(links.queue))
        } else {
            self.queues[links.queue.index()].fences & self.view.known
        };
        self.closure(implied | links.after) | self.view.seen
    }

    /// The events that a wait list on `queue` may name.
    fn listable(&self, queue: QueueId) -> Set {
        if !self.mix.has(Ingredient::WaitList) {
            Set::EMPTY
        } else if self.contract.flushing == Flushing::OwnQueue {
            self.usable() - (self.stranded() - self.queues[queue.index()].commands)
        } else {
            self.usable()
        }
    }

    /// Mostly one held event among others that are not, so that losing that one entry shows.
    fn wait_list(&mut self, queue: QueueId) -> Set {
        let (events, held) = (self.listable(queue), self.held());
        let aimed = (events & held) - self.queues[queue.index()].fences;
        let mut list = self
            .random
            .recent(aimed.or(events))
            .map_or(Set::EMPTY, Set::of);
        let others = if self.random.one_in(3) {
            events
        } else {
            events - held
        };
        for _ in 0..self.random.below(self.mix.longest_wait_list) {
            list |= self
                .random
                .recent(others - list)
                .map_or(Set::EMPTY, Set::of);
        }
        list
    }

    /// A wait list in any order, now and then with an entry twice.
    fn shuffled(&mut self, events: Set) -> SmallVec<[CommandId; 4]> {
        let mut list: SmallVec<[CommandId; 4]> = events.iter().collect();
        if let Some(again) = events.last().filter(|_| self.random.one_in(16)) {
            list.push(again);
        }
        for at in 1..list.len() {
            list.swap(at, self.random.below(at + 1));
        }
        list
    }

    fn hold(&mut self, id: CommandId, op: &Op) -> Option<Hold> {
        // With nothing held, a lost dependency shows only by luck.
        let odds = if self.held().is_empty() {
            self.mix.gate_odds
        } else {
            3 * self.mix.gate_odds
        };
        let before = self.mix.has(Ingredient::HeldBefore);
        let during = self.mix.has(Ingredient::HeldDuring)
            && match op {
                Op::Kernel { .. } => self.contract.has(Feature::HoldInKernel),
                op => op.kind() == Kind::HostTask,
            };
        if !(before || during) || !self.random.one_in(odds) {
            return None;
        }
        let during = during && (!before || self.random.one_in(2));
        let (gates, owner) = (&self.gates, self.view.thread);
        let fits = |at: usize| gates[at].owner == owner && !(during && gates[at].fails);
        let shared = self
            .random
            .find(gates.len(), fits)
            .filter(|_| self.random.one_in(4));
        let gate = shared.unwrap_or_else(|| {
            self.scenario.gates.push(names::gate(self.gates.len()));
            self.gates.push(GateUse {
                owner,
                behind: Set::EMPTY,
                fails: !during && self.mix.has(Ingredient::FailedGate) && !self.random.one_in(3),
                settled: false,
            });
            let gate = self.gates.len() - 1;
            if self.random.one_in(12) {
                self.settle(gate, false);
            }
            gate
        });
        self.gates[gate].behind |= Set::of(id);
        Some(if during { Hold::During } else { Hold::Before }(
            GateId::at(gate),
        ))
    }

    /// An event to record again.
    fn old_event(&mut self, links: &Links) -> Option<CommandId> {
        if !self.sometimes(Ingredient::Reuse) {
            return None;
        }
        let old = self.random.recent(self.disposable() - links.after)?;
        let profiles = |queue: QueueId| self.scenario.queues[queue.index()].options.profiling;
        (profiles(self.queue_of(old)) == profiles(links.queue)).then_some(old)
    }

    fn op(&mut self, links: &mut Links) -> Op {
        let zero_bytes = self.sometimes(Ingredient::ZeroBytes);
        let cut = |span: Span, len: usize| {
            Span::new(
                span.buffer,
                span.start..span.start + if zero_bytes { 0 } else { len },
            )
        };
        let op = match links.kind {
            Kind::Kernel => {
                let (input, output) = self.operands(links, Place::Device, Place::Device);
                let faults = self.sometimes(Ingredient::KernelFault) && self.random.one_in(2);
                Some(Op::Kernel {
                    input,
                    output,
                    faults,
                })
            }
            Kind::HostTask => {
                let (input, output) = self.operands(links, Place::Host, Place::Host);
                let throws = self.sometimes(Ingredient::Throw);
                Some(Op::HostTask {
                    input,
                    output,
                    throws,
                })
            }
            Kind::Copy => {
                let has_host = self
                    .scenario
                    .buffers
                    .iter()
                    .any(|buffer| buffer.place == Place::Host);
                let host = if has_host { Place::Host } else { Place::Device };
                let device = Place::Device;
                let (from, to) =
                    self.random
                        .among([(device, device), (host, device), (device, host)]);
                let (from, to) = self.operands(links, from, to);
                from.zip(to).map(|(from, to)| {
                    let len = from.len().min(to.len());
                    Op::Copy {
                        from: cut(from, len),
                        to: cut(to, len),
                    }
                })
            }
            Kind::Fill => self
                .operand(links, Place::Device, Access::Write)
                .map(|to| Op::Fill {
                    to: cut(to, to.len()),
                    value: self.random.below(256) as u8,
                }),
            Kind::Marker => Some(Op::Marker),
            Kind::Barrier => Some(Op::Barrier),
            Kind::Blank => Some(Op::Blank),
        };
        op.unwrap_or_else(|| {
            links.kind = Kind::Kernel;
            Op::Kernel {
                input: None,
                output: None,
                faults: false,
            }
        })
    }

    /// A range to read and a range to write that do not overlap, where such can be had.
    fn operands(
        &mut self,
        links: &mut Links,
        from: Place,
        to: Place,
    ) -> (Option<Span>, Option<Span>) {
        let optional = links.kind != Kind::Copy;
        if optional && self.random.one_in(6) {
            return (None, None);
        }
        let output = self.operand(links, to, Access::Write);
        if optional && self.random.one_in(2) {
            return (None, output);
        }
        match (self.operand(links, from, Access::Read), output) {
            (Some(input), Some(output)) if input.overlaps(&output) => {
                let middle = output.start + output.len() / 2;
                let input = Span::new(output.buffer, output.start..middle);
                let output = Span::new(output.buffer, middle..output.end);
                (Some(input).filter(|input| !input.is_empty()), Some(output))
            }
            both => both,
        }
    }

    /// A range whose other users the command follows. The wait list grows if that takes it.
    fn operand(&mut self, links: &mut Links, place: Place, access: Access) -> Option<Span> {
        let (past, count) = (self.past(links), self.buffers.len());
        let start = self.random.below(count);
        // A link that is added for the data's sake takes away from the independent work.
        let events = if self.random.one_in(2) {
            self.listable(links.queue)
        } else {
            Set::EMPTY
        };
        let (at, cover) = (start..count).chain(0..start).find_map(|at| {
            let buffer = &self.buffers[at];
            if buffer.owner != Some(self.view.thread) || self.scenario.buffers[at].place != place {
                return None;
            }
            let is_read_at_once =
                place == Place::Host && access == Access::Read && !self.contract.uploads_in_order;
            if is_read_at_once && !(buffer.writer - self.view.seen).is_empty() {
                return None;
            }
            Some((at, self.cover(buffer.conflicts(access) - past, events)?))
        })?;
        links.after |= cover;
        Some(self.span(at))
    }

    /// Some bytes of a buffer, and mostly all.
    pub(super) fn span(&mut self, buffer: usize) -> Span {
        let bytes = self.scenario.buffers[buffer].bytes;
        let range = if self.random.one_in(3) {
            let start = self.random.below(bytes);
            start..start + 1 + self.random.below(bytes - start)
        } else {
            0..bytes
        };
        Span::new(BufferId::at(buffer), range)
    }
}
