//! The driver's in-order queues that carry a queue's device work.

use super::{
    graph::{Action, Graph},
    jobs::Job,
    node::{Node, Phase, Shared, Slot},
    queues::QueueKey,
    work::DeviceWork,
};
use inflight_model::{Api, Backend, Contract};
use std::{cmp::Reverse, collections::VecDeque, ops::Range};

/// Once in this many commands, a lane's finished ones are looked for, so that memory stays flat.
const PROBE_EVERY: u64 = 64;

/// The most commands to leave in one of a driver's queues, so that submitting never blocks.
pub fn window(contract: &Contract) -> usize {
    match contract.api {
        // A stream blocks at about 1,020 operations, and a profiled command is three or more.
        Api::Cuda => 256,
        _ => 4096,
    }
}

/// The place of a lane in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneKey(pub usize);

/// Where a command is with the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub lane: LaneKey,
    /// The number of commands that the lane was given before.
    pub number: u64,
}

pub struct Lane<B: Backend> {
    pub queue: QueueKey,
    /// Made on first use. A [`Ticket`] takes it away.
    native: Option<Box<B::Queue>>,
    ticket_out: bool,
    /// Set when the window fills, and cleared when half of it is free again.
    full: bool,
    /// Those that have not been seen to finish, oldest first.
    pub commands: VecDeque<Slot>,
    /// The number of the oldest.
    pub retired: u64,
    /// While a thread waits for the lane: the last command that it must see finish.
    watched_to: Option<u64>,
}

impl<B: Backend> Lane<B> {
    pub fn new(queue: QueueKey, native: Option<B::Queue>) -> Self {
        Self {
            queue,
            native: native.map(Box::new),
            ticket_out: false,
            full: false,
            commands: VecDeque::new(),
            retired: 0,
            watched_to: None,
        }
    }

    pub fn is_watched(&self) -> bool {
        self.watched_to.is_some()
    }

    /// The number of the next command that it is given.
    #[inline]
    fn next_number(&self) -> u64 {
        self.retired + self.commands.len() as u64
    }

    /// If it is full, the command whose end leaves half of the window free.
    pub fn halfway(&self, window: usize) -> Option<Slot> {
        self.full
            .then(|| self.commands[self.commands.len() - window / 2 - 1])
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        !self.ticket_out && !self.full
    }

    /// Forgets the oldest command.
    #[inline]
    pub fn pop(&mut self, window: usize) {
        self.commands.pop_front();
        self.retired += 1;
        self.full &= self.commands.len() > window / 2;
    }
}

/// The sole right to hand one command to one lane, which is done outside the lock.
pub struct Ticket<B: Backend> {
    pub slot: Slot,
    lane: LaneKey,
    pub native: Option<Box<B::Queue>>,
    pub profiling: bool,
    pub work: Box<DeviceWork<B>>,
}

impl<B: Backend> Graph<B> {
    /// A lane for a device command that is clear, if one has room.
    #[inline(always)]
    pub fn claim(&mut self, slot: Slot, key: QueueKey) -> Option<Ticket<B>> {
        let queue = &self.queues[key.0];
        let profiling = queue.profiling;
        let chosen = match queue.lanes[..] {
            [only] => only,
            _ => self.best_lane(slot, key)?,
        };
        let lane = &mut self.lanes[chosen.0];
        if !lane.has_room() {
            return None;
        }
        lane.ticket_out = true;
        let native = lane.native.take();
        let action = &mut self.entries[slot.0].action;
        let Action::Device(mut work) = std::mem::replace(action, Action::Nothing) else {
            unreachable!("only device work is claimed, and only once");
        };
        for node in &self.entries[slot.0].after {
            if self.position(node).is_some_and(|at| at.lane != chosen) {
                work.after.push(node.clone());
            }
        }
        if work.after.len() > 1 {
            self.keep_last_of_each_lane(&mut work.after);
        }
        work.old_event = self.spare.event(profiling);
        Some(Ticket {
            slot,
            lane: chosen,
            native,
            profiling,
            work,
        })
    }

    /// Best is a lane that ends with a dependency, which costs no wait and delays nothing.
    #[inline(never)]
    fn best_lane(&self, slot: Slot, key: QueueKey) -> Option<LaneKey> {
        let lane = |key: LaneKey| &self.lanes[key.0];
        let shortest = |keys: &mut dyn Iterator<Item = LaneKey>| {
            let open = keys.filter(|&key| lane(key).has_room());
            open.min_by_key(|&key| lane(key).commands.len())
        };
        let after = self.entries[slot.0].after.iter();
        let ends = after.filter_map(|node| self.position(node)).filter(|at| {
            lane(at.lane).queue == key && at.number + 1 == lane(at.lane).next_number()
        });
        shortest(&mut ends.map(|at| at.lane))
            .or_else(|| shortest(&mut self.queues[key.0].lanes.iter().copied()))
    }

    #[inline(never)]
    fn keep_last_of_each_lane(&self, nodes: &mut Vec<Shared<B>>) {
        nodes.sort_by_cached_key(|node| Reverse(self.position(node)));
        nodes.dedup_by_key(|node| self.position(node).map(|at| at.lane));
    }

    /// Takes a ticket back, with the command's event unless the driver refused it. Gives a command
    /// to ask the driver about, when that is due.
    #[inline(always)]
    pub fn return_ticket(
        &mut self,
        ticket: Ticket<B>,
        event: Option<B::Event>,
    ) -> Option<Shared<B>> {
        let (slot, lane) = (ticket.slot, &mut self.lanes[ticket.lane.0]);
        (lane.native, lane.ticket_out) = (ticket.native, false);
        let (entry, queue) = (&mut self.entries[slot.0], lane.queue);
        entry.action = Action::Device(ticket.work);
        let mut probe = None;
        if let Some(event) = event {
            entry.node.set_handed(event);
            entry.position = Some(Position {
                lane: ticket.lane,
                number: lane.next_number(),
            });
            lane.commands.push_back(slot);
            lane.full = lane.commands.len() >= self.window;
            if lane.next_number().is_multiple_of(PROBE_EVERY) {
                probe = Some(lane.commands[lane.commands.len() / 2]);
            }
            if let Some(mut waiters) = entry.waiters.take() {
                self.announce(&mut waiters);
                if !waiters.wakers.is_empty() {
                    self.entries[slot.0].waiters = Some(waiters);
                    self.watch(slot);
                }
            }
            if ticket.profiling {
                self.sweep();
            }
        }
        self.feed(queue);
        probe.map(|slot| self.node(slot))
    }

    /// Has a thread wait for a command, if the driver has it.
    pub fn watch(&mut self, slot: Slot) {
        if let Some(at) = self.entries[slot.0].position {
            let lane = &mut self.lanes[at.lane.0];
            if !lane.is_watched() {
                self.effects.jobs.push(Job::Watch(at.lane));
            }
            lane.watched_to = lane.watched_to.max(Some(at.number));
        }
    }

    /// The next command for a lane's [`Job::Watch`], which ends when there is none. It is always
    /// the oldest, since that may be asked for while the thread is blocked.
    pub fn next_watched(&mut self, key: LaneKey) -> Option<Shared<B>> {
        let lane = &mut self.lanes[key.0];
        if lane.watched_to >= Some(lane.retired) {
            let oldest = lane.commands[0];
            return Some(self.node(oldest));
        }
        lane.watched_to = None;
        let queue = lane.queue;
        self.close_if_unused(queue);
        None
    }

    /// The last command of a lane.
    pub fn end_of(&self, lane: &Lane<B>) -> Option<Shared<B>> {
        lane.commands.back().map(|&slot| self.node(slot))
    }

    /// The numbers of the commands of each lane that has any.
    pub fn busy_lanes(&self) -> Vec<(LaneKey, Range<u64>)> {
        let lanes = self.lanes.iter();
        let all = lanes.map(|(key, lane)| (LaneKey(key), lane.retired..lane.next_number()));
        all.filter(|(_, numbers)| !numbers.is_empty()).collect()
    }

    /// The command at a position, if it is still there.
    pub fn node_at(&self, at: Position) -> Option<Shared<B>> {
        let lane = self.lanes.get(at.lane.0)?;
        let index = at.number.checked_sub(lane.retired)?;
        Some(self.node(*lane.commands.get(index as usize)?))
    }

    fn node(&self, slot: Slot) -> Shared<B> {
        self.entries[slot.0].node.clone()
    }

    /// Where a command is, for as long as the driver has it.
    #[inline]
    pub fn position(&self, node: &Node<B>) -> Option<Position> {
        let is_handed = node.phase() == Phase::Handed;
        is_handed.then(|| self.entries[node.slot.0].position)?
    }
}
