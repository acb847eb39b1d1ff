//! The driver and the graph together: handing commands over, and learning that they have ended.

use super::{
    clock::{Clock, Reading},
    graph::{Action, Graph},
    jobs::{Garbage, Job},
    lanes::{Position, Ticket},
    node::{Node, Outcome, Phase, Shared, reason},
    pool::Pool,
    sync::{Condvar, Mutex, MutexGuard},
};
use inflight_model::{
    Backend, Contract, Flushing, Order, QueueOptions, Rule, Status,
    backend::{Error, Result},
};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

/// What the handles and the threads of one runtime share.
pub struct Core<B: Backend> {
    pub graph: Mutex<Graph<B>>,
    pub garbage: Mutex<Garbage>,
    /// Held while garbage is released, so that a thread which needs the memory can wait for it.
    pub releasing: Mutex<()>,
    /// Signalled when an awaited command leaves the runtime.
    moved: Condvar,
    /// Signalled to end the sweeper's pause.
    pub closing: Condvar,
    pub pool: Arc<Pool>,
    pub clock: Clock,
    /// The driver's contract.
    pub contract: Contract,
    /// Last, so that it outlives every handle in the graph.
    pub driver: B,
}

/// Who hands a command over, which decides who hears of a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Submitter {
    User,
    Runtime,
}

impl<B: Backend> Core<B> {
    pub fn new(driver: B) -> Self {
        let description = driver.describe();
        Self {
            graph: Mutex::new(Graph::new(description)),
            garbage: Mutex::default(),
            releasing: Mutex::default(),
            moved: Condvar::default(),
            closing: Condvar::default(),
            pool: Arc::default(),
            clock: Clock::start(),
            contract: description.contract,
            driver,
        }
    }

    /// Changes the graph, and then does what that has made due.
    #[inline]
    pub fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut Graph<B>) -> R) -> R {
        let mut graph = self.graph.lock();
        let result = change(&mut graph);
        self.unlock(graph);
        result
    }

    /// Releases the graph, and does what its changes have made due.
    #[inline(always)]
    pub fn unlock(self: &Arc<Self>, graph: MutexGuard<'_, Graph<B>>) {
        if graph.is_stirred() || graph.effects.any() {
            self.perform(graph);
        }
    }

    /// As [`update`](Self::update), for a job that is ending: its thread takes over one new job,
    /// which saves waking another.
    pub fn update_last(self: &Arc<Self>, change: impl FnOnce(&mut Graph<B>)) -> Option<Job<B>> {
        self.update(|graph| {
            change(graph);
            graph.settle();
            graph.effects.jobs.pop()
        })
    }

    #[cold]
    fn perform(self: &Arc<Self>, mut graph: MutexGuard<'_, Graph<B>>) {
        graph.settle();
        let effects = std::mem::take(&mut graph.effects);
        drop(graph);
        if effects.wake_sleepers {
            self.moved.notify_all();
        }
        effects.jobs.into_iter().for_each(|job| self.spawn(job));
        // Users' wakers and destructors must not take one of the runtime's jobs with them.
        for waker in effects.wakers {
            drop(catch_unwind(AssertUnwindSafe(|| waker.wake())));
        }
        for body in effects.unrun {
            drop(catch_unwind(AssertUnwindSafe(|| drop(body))));
        }
    }

    #[cold]
    pub fn create_lane(&self, profiling: bool) -> Result<B::Queue> {
        self.driver.create_queue(QueueOptions {
            order: Order::InOrder,
            profiling: profiling && self.contract.has(inflight_model::Feature::Stamps),
        })
    }

    /// Submits and flushes a command. A refusal fails it, unless the user can be told instead.
    #[inline(always)]
    pub fn hand_over(self: &Arc<Self>, mut ticket: Ticket<B>, by: Submitter) -> Result<()> {
        match self.submit(&mut ticket) {
            Ok(event) => {
                let mut graph = self.graph.lock();
                let probe = graph.return_ticket(ticket, Some(event));
                self.unlock(graph);
                if let Some(node) = probe {
                    self.poll(&node);
                }
                Ok(())
            }
            Err(refusal) => self.withdraw(ticket, refusal, by),
        }
    }

    #[cold]
    fn withdraw(self: &Arc<Self>, ticket: Ticket<B>, refusal: Error, by: Submitter) -> Result<()> {
        let (doom, answer) = if by == Submitter::User && !matches!(refusal, Error::Failed(_)) {
            (None, Err(refusal))
        } else {
            (Some(reason(refusal)), Ok(()))
        };
        self.update(|graph| {
            let slot = ticket.slot;
            graph.return_ticket(ticket, None);
            // Later commands may already follow it, so it keeps its place in the order.
            let entry = &mut graph.entries[slot.0];
            entry.action = Action::Nothing;
            doom.into_iter().for_each(|why| entry.node.blame(why));
            entry.give_up();
            graph.stir(slot);
        });
        answer
    }

    #[inline]
    fn submit(&self, ticket: &mut Ticket<B>) -> Result<B::Event> {
        let lane = match &mut ticket.native {
            Some(lane) => lane,
            unmade => unmade.insert(Box::new(self.create_lane(ticket.profiling)?)),
        };
        let event = ticket.work.submit(&self.driver, lane)?;
        if ticket.profiling && self.contract.promises(Rule::SubmitInCall) {
            ticket.work.handed.1 = self.clock.now();
        }
        // Flushing at once is what lets polls end and other lanes wait for this command.
        if self.contract.flushing != Flushing::AtSubmit && self.driver.flush(lane).is_err() {
            // The driver has the command all the same. A wait flushes too, and tells its fate.
            drop(self.driver.wait(&event));
        }
        Ok(event)
    }

    /// Brings a command's status up to date, without blocking.
    pub fn poll(self: &Arc<Self>, node: &Node<B>) {
        if let Some(outcome) = self.ask(node) {
            self.conclude(node, outcome);
        }
    }

    /// How a command that the driver has ended, if it has.
    #[inline]
    fn ask(&self, node: &Node<B>) -> Option<Outcome> {
        let event = (node.phase() == Phase::Handed).then(|| node.native())??;
        match self.driver.status(event) {
            Ok(Status::Submitted) => None,
            Ok(Status::Running) => {
                if self.contract.shows_running {
                    node.set_started();
                }
                None
            }
            Ok(Status::Complete) if self.contract.status_publishes => Some(Ok(())),
            // This wait returns at once. It makes the writes visible, or tells what went wrong.
            Ok(Status::Complete) => Some(self.driver.wait(event).map_err(reason)),
            Ok(Status::Failed) => {
                let why = self.driver.wait(event).err();
                Some(Err(why.map_or("the driver gave no reason".into(), reason)))
            }
            Err(error) => Some(Err(reason(error))),
        }
    }

    /// Blocks until a command has finished.
    #[inline]
    pub fn wait(self: &Arc<Self>, node: &Node<B>) {
        if node.phase() == Phase::Kept {
            let mut graph = self.graph.lock();
            while node.phase() == Phase::Kept {
                graph.waiters(node.slot).has_sleeper = true;
                graph = self.moved.wait(graph);
            }
        }
        if node.phase() == Phase::Handed
            && let Some(event) = node.native()
        {
            self.conclude(node, self.driver.wait(event).map_err(reason));
        }
    }

    /// Waits for the latest first, since each answer settles all that is before it in its lane.
    pub fn wait_all(self: &Arc<Self>, nodes: &[Shared<B>]) {
        nodes.iter().rev().for_each(|node| self.wait(node));
    }

    /// Records the driver's answer about a command, and so about all that ended before it.
    #[inline(never)]
    fn conclude(self: &Arc<Self>, node: &Node<B>, outcome: Outcome) {
        // Only where a fault loses the whole device does success vouch for the earlier commands.
        if outcome.is_err() || !self.contract.promises(Rule::StickyFault) {
            let earlier = self.graph.lock().ended_before(node);
            for earlier in earlier {
                if let Some(event) = earlier.native()
                    && self.driver.status(event) != Ok(Status::Complete)
                    && let Err(failure) = self.driver.wait(event)
                {
                    earlier.blame(reason(failure));
                }
            }
        }
        if let Err(why) = outcome {
            node.blame(why);
        }
        self.update(|graph| graph.retire(node, &self.clock));
    }

    /// Brings every command that the driver has up to date.
    pub fn poll_all(self: &Arc<Self>) {
        let busy = self.graph.lock().busy_lanes();
        for (lane, mut unknown) in busy {
            // The finished commands are a prefix of the lane, so bisection finds them.
            while !unknown.is_empty() {
                let number = unknown.start.midpoint(unknown.end);
                let node = self.graph.lock().node_at(Position { lane, number });
                node.iter().for_each(|node| self.poll(node));
                match node.is_none_or(|node| node.is_finished()) {
                    true => unknown.start = number + 1,
                    false => unknown.end = number,
                }
            }
        }
    }

    /// Reads the device's clock, unless each command's own submit stamp does that.
    pub fn read_clock(&self) {
        if self.contract.promises(Rule::SubmitInCall) {
            return;
        }
        let before = self.clock.now();
        if let Ok(Some(device)) = self.driver.device_time() {
            let after = self.clock.now();
            self.graph.lock().clock.reading = Some(Reading {
                device,
                before,
                after,
            });
        }
    }
}
