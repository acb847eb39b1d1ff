//! The driver and the graph together, and the handing of commands from one to the other.

use super::{
    clock::Clock,
    graph::{Action, Graph},
    jobs::{Garbage, Job},
    lanes::Ticket,
    node::reason,
    pool::Pool,
    sync::{Condvar, Mutex, MutexGuard},
};
use inflight_model::{
    Backend, Contract, Flushing, Order, QueueOptions, Rule,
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
    pub moved: Condvar,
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

    #[inline(never)]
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
            let waited = self.driver.wait(&event);
            waited.map_err(|error| Error::Failed(reason(error).to_string()))?;
        }
        Ok(event)
    }
}
