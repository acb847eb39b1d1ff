//! Adds a command, with its wait list and its gate.

use super::{
    Ingredient,
    dice::Set,
    draft::{Draft, GateUse},
    names,
};
use inflight_model::{
    Access, CommandId, Feature, Flushing, GateId, Hold, Kind, QueueId, Route, Target,
};
use inflight_scenario::{Action, Command, Op};
use smallvec::SmallVec;

/// The order of a command that is being made.
pub(super) struct Links {
    pub queue: QueueId,
    pub kind: Kind,
    pub after: Set,
}

impl Draft<'_> {
    pub(super) fn submit(&mut self) {
        if self.is_full() {
            return;
        }
        let id = CommandId::at(self.scenario.commands.len());
        let mut links = Links {
            queue: self.any_queue(),
            kind: self.dice.weighted(&self.mix.kinds),
            after: Set::EMPTY,
        };
        let is_blank = links.kind == Kind::Blank;
        if !is_blank && self.dice.one_in(self.mix.wait_list_odds) {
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
            after: self.shuffled(links.after),
            hold: if is_blank { None } else { self.hold(id, &op) },
            reuses: (has_event && !is_blank)
                .then(|| self.old_event(&links))
                .flatten(),
            route: match !is_blank && self.sometimes(Ingredient::Shortcut) {
                true => Route::Shortcut,
                false => Route::General,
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
    pub(super) fn past(&self, links: &Links) -> Set {
        let order = self.scenario.queues[links.queue.index()].options.order;
        let implied = match links.kind.covers_earlier(order, !links.after.is_empty()) {
            true => self.work(Target::Queue(links.queue)),
            false => self.queues[links.queue.index()].fences & self.view.known,
        };
        self.closure(implied | links.after) | self.view.seen
    }

    /// The events that a wait list on `queue` may name.
    pub(super) fn listable(&self, queue: QueueId) -> Set {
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
            .dice
            .recent(aimed.or(events))
            .map_or(Set::EMPTY, Set::of);
        let others = if self.dice.one_in(3) {
            events
        } else {
            events - held
        };
        for _ in 0..self.dice.below(self.mix.longest_wait_list) {
            list |= self.dice.recent(others - list).map_or(Set::EMPTY, Set::of);
        }
        list
    }

    /// A wait list in any order, now and then with an entry twice.
    fn shuffled(&mut self, events: Set) -> SmallVec<[CommandId; 4]> {
        let mut list: SmallVec<[CommandId; 4]> = events.iter().collect();
        if let Some(again) = events.last().filter(|_| self.dice.one_in(16)) {
            list.push(again);
        }
        for at in 1..list.len() {
            list.swap(at, self.dice.below(at + 1));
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
        if !(before || during) || !self.dice.one_in(odds) {
            return None;
        }
        let during = during && (!before || self.dice.one_in(2));
        let (gates, owner) = (&self.gates, self.view.thread);
        let fits = |at: usize| gates[at].owner == owner && !(during && gates[at].fails);
        let shared = self
            .dice
            .find(gates.len(), fits)
            .filter(|_| self.dice.one_in(4));
        let gate = shared.unwrap_or_else(|| {
            self.scenario.gates.push(names::gate(self.gates.len()));
            self.gates.push(GateUse {
                owner,
                behind: Set::EMPTY,
                fails: !during && self.mix.has(Ingredient::FailedGate) && !self.dice.one_in(3),
                settled: false,
            });
            let gate = self.gates.len() - 1;
            if self.dice.one_in(12) {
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
        let old = self.dice.recent(self.disposable() - links.after)?;
        let profiles = |queue: QueueId| self.scenario.queues[queue.index()].options.profiling;
        (profiles(self.queue_of(old)) == profiles(links.queue)).then_some(old)
    }
}
