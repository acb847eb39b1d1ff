//! Every unfinished command, and what each one waits for.
//!
//! The graph lives under one lock. It never blocks or runs users' code: what has to be done is
//! noted in its [`Effects`], and done once the lock is released.

use super::{
    clock::DeviceClock,
    effects::Effects,
    jobs::Job,
    lanes::{Lane, Position, window},
    node::{Nodes, Phase, Shared, Slot},
    queues::{QueueKey, QueueState},
    spare::Spare,
    timing::Undated,
    work::DeviceWork,
};
use inflight_model::{
    Backend, Nanos,
    backend::{Description, HostFn},
};
use slab::Slab;
use smallvec::SmallVec;
use std::{collections::VecDeque, task::Waker};

pub struct Graph<B: Backend> {
    pub entries: Slab<Entry<B>>,
    pub queues: Slab<QueueState<B>>,
    pub lanes: Slab<Lane<B>>,
    /// The commands, of all queues, that have not finished.
    pub unfinished: usize,
    /// The finished commands that have no stamps yet, in the order in which they finished.
    pub undated: VecDeque<Undated<B>>,
    /// The most commands that the driver is given in one lane.
    pub window: usize,
    pub clock: DeviceClock,
    pub sweeping: bool,
    pub effects: Effects<B>,
    pub spare: Spare<B>,
    /// The commands whose blocker has moved.
    stirred: VecDeque<Slot>,
}

/// An unfinished node.
pub struct Entry<B: Backend> {
    pub node: Shared<B>,
    /// A gate has none.
    pub queue: Option<QueueKey>,
    pub action: Action<B>,
    /// Its dependencies, which also keeps their native events alive for the driver.
    pub after: Nodes<B>,
    /// How many of those no longer hold it back.
    cleared: usize,
    /// Most commands have none.
    pub waiters: Option<Box<Waiters>>,
    pub position: Option<Position>,
}

/// What waits for a node to change its phase.
#[derive(Default)]
pub struct Waiters {
    /// The commands that it holds back.
    blocked: SmallVec<[Slot; 2]>,
    /// Whether a thread sleeps until it leaves the runtime.
    pub has_sleeper: bool,
    /// These wait for it to finish.
    pub wakers: Vec<Waker>,
}

/// What is done when a command's turn comes.
pub enum Action<B: Backend> {
    Device(Box<DeviceWork<B>>),
    /// A host task, and the gate that holds it once it has started.
    Host(HostFn, Option<Shared<B>>),
    Nothing,
}

impl<B: Backend> Graph<B> {
    pub fn new(driver: &Description) -> Self {
        Self {
            entries: Slab::new(),
            queues: Slab::new(),
            lanes: Slab::new(),
            unfinished: 0,
            undated: VecDeque::new(),
            window: window(&driver.contract),
            clock: DeviceClock::new(driver.stamps_wrap),
            sweeping: false,
            effects: Effects::default(),
            spare: Spare::new(&driver.contract),
            stirred: VecDeque::new(),
        }
    }

    /// Adds a node, with its submit stamp if it has one.
    #[inline]
    pub fn add_node(
        &mut self,
        queue: Option<QueueKey>,
        submit: Option<Nanos>,
        action: Action<B>,
        after: Nodes<B>,
    ) -> Shared<B> {
        let node = self.spare.node(Slot(self.entries.vacant_key()), submit);
        self.entries.insert(Entry {
            node: node.clone(),
            queue,
            action,
            after,
            cleared: 0,
            waiters: None,
            position: None,
        });
        node
    }

    pub fn waiters(&mut self, slot: Slot) -> &mut Waiters {
        self.entries[slot.0].waiters.get_or_insert_default()
    }

    /// Whether nothing holds the command back. If not, it is filed under the first thing that does.
    ///
    /// The driver can order most device work after anything that it has been handed. Every other
    /// dependency has to finish first.
    #[inline]
    pub fn is_clear(&mut self, slot: Slot) -> bool {
        let entry = &mut self.entries[slot.0];
        while let Some(dependency) = entry.after.get(entry.cleared) {
            match dependency.phase() {
                Phase::Handed if entry.is_ordered_by_driver() => entry.cleared += 1,
                Phase::Failed if !entry.node.is_blamed() => _ = entry.inherit_failure(),
                Phase::Complete | Phase::Failed => entry.cleared += 1,
                Phase::Kept | Phase::Handed => {
                    let blocker = dependency.slot;
                    self.waiters(blocker).blocked.push(slot);
                    self.watch(blocker);
                    return false;
                }
            }
        }
        true
    }

    /// Starts a command, or files it under what holds it back.
    pub fn advance(&mut self, slot: Slot) {
        if !self.is_clear(slot) {
            return;
        }
        let entry = &mut self.entries[slot.0];
        match &mut entry.action {
            _ if entry.node.is_blamed() => self.finish(slot),
            Action::Nothing => self.finish(slot),
            Action::Device(_) => self.add_to_backlog(slot),
            Action::Host(_, inside @ Some(_)) => {
                entry.node.set_started();
                entry.after.extend(inside.take());
                self.advance(slot);
            }
            action @ Action::Host(..) => {
                if let Action::Host(body, _) = std::mem::replace(action, Action::Nothing) {
                    let task = Job::Task(entry.node.clone(), body);
                    self.effects.jobs.push(task);
                }
            }
        }
    }

    /// Has the command looked at again before the lock is released.
    pub fn stir(&mut self, slot: Slot) {
        self.stirred.push_back(slot);
    }

    #[inline]
    pub fn is_stirred(&self) -> bool {
        !self.stirred.is_empty()
    }

    /// Advances every command whose blocker has moved.
    pub fn settle(&mut self) {
        while let Some(slot) = self.stirred.pop_front() {
            self.advance(slot);
        }
    }

    /// Tells the commands and threads that wait for a node that its phase has changed.
    pub fn announce(&mut self, waiters: &mut Waiters) {
        self.stirred.extend(waiters.blocked.drain(..));
        self.effects.wake_sleepers |= std::mem::take(&mut waiters.has_sleeper);
    }

    /// Ends a node: as failed if it has been blamed.
    #[inline(always)]
    pub fn finish(&mut self, slot: Slot) {
        let mut entry = self.entries.remove(slot.0);
        entry.node.set_finished();
        if let Some(mut waiters) = entry.waiters {
            self.announce(&mut waiters);
            self.effects.wakers.append(&mut waiters.wakers);
        }
        if let Some(key) = entry.queue {
            self.leave_queue(key);
        }
        match entry.action {
            Action::Device(work) => self.spare.keep_work(work),
            Action::Host(body, _) => self.effects.unrun.push(body),
            Action::Nothing => {}
        }
        while let Some(dependency) = entry.after.pop() {
            self.release(dependency);
        }
        self.release(entry.node);
    }

    /// Lets go of a node. Its event, if nothing else refers to it, is kept or dropped later.
    #[inline]
    pub fn release(&mut self, node: Shared<B>) {
        if let Some(event) = Shared::into_unique(node).and_then(|node| self.spare.keep_node(node)) {
            self.effects.events.push(event);
        }
    }

    /// Has the driver asked from time to time until all is finished, whether or not the user asks.
    #[inline]
    pub fn sweep(&mut self) {
        if self.unfinished > 0 && !std::mem::replace(&mut self.sweeping, true) {
            self.effects.jobs.push(Job::Sweep);
        }
    }
}

impl<B: Backend> Entry<B> {
    #[inline]
    pub fn is_for_driver(&self) -> bool {
        matches!(self.action, Action::Device(_)) && !self.node.is_blamed()
    }

    #[inline]
    fn is_ordered_by_driver(&self) -> bool {
        matches!(&self.action, Action::Device(work) if !work.reads_early) && !self.node.is_blamed()
    }

    /// If a dependency has failed, has the command fail too, and says so.
    #[inline]
    pub fn inherit_failure(&mut self) -> bool {
        let Some(why) = self.after.iter().find_map(|node| node.failure()) else {
            return false;
        };
        self.node.blame(why.clone());
        self.give_up();
        true
    }

    /// The driver will not get the command, so all its dependencies must finish before it ends.
    pub fn give_up(&mut self) {
        self.cleared = 0;
    }
}
