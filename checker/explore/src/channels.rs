//! What the sends and receives of an unbounded channel depend on.
//!
//! A `recv` gets the same message whether it is called before or after that was sent. So it has its
//! turn only once it can return, and then follows that one send and conflicts with nothing. Threads
//! that only pass messages along are then decided in a few runs.

use super::{
    footprint::Resource,
    run::{self, Run},
};
use inflight_model::Access;
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

#[derive(Clone, Debug)]
pub(super) struct Channel {
    id: u32,
    senders: Weak<()>,
    /// The step that sent each message which is still there.
    messages: Arc<Mutex<VecDeque<usize>>>,
}

/// A call of shuttle's whose turn conflicts with nothing by itself.
pub(super) enum Operation {
    Send,
    Receive(Channel),
}

impl Operation {
    pub fn is_blocked(&self) -> bool {
        matches!(self, Self::Receive(it) if it.messages().is_empty() && it.senders.strong_count() > 0)
    }

    fn perform<T>(self, call: impl FnOnce() -> T) -> T {
        run::try_with(|run| run.threads.me().operation = Some(self));
        let result = call();
        run::try_with(|run| run.threads.me().operation = None);
        result
    }
}

impl Channel {
    /// A channel that is open for as long as `senders` has an owner.
    pub fn new(senders: &Arc<()>) -> Self {
        let number = |run: &mut Run| {
            run.channels += 1;
            run.channels
        };
        Self {
            id: run::try_with(number).unwrap_or(0),
            senders: Arc::downgrade(senders),
            messages: Arc::default(),
        }
    }

    fn messages(&self) -> MutexGuard<'_, VecDeque<usize>> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send<E>(&self, send: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let sent = Operation::Send.perform(send);
        run::try_with(|run| {
            run.footprint.touch(Resource::Sends(self.id), Access::Write);
            // So that it conflicts with a hang-up and with a `try_recv`.
            run.footprint.touch(Resource::Synchronisation, Access::Read);
            self.messages()
                .extend(sent.is_ok().then(|| run.search.step()));
        });
        sent
    }

    pub fn receive<T>(&self, receive: impl FnOnce() -> T) -> T {
        let received = Operation::Receive(self.clone()).perform(receive);
        run::try_with(|run| match self.take_message() {
            Some(sent) => run.search.follow(run.threads.current, sent),
            // It follows every hang-up.
            None => run.footprint.touch(Resource::Synchronisation, Access::Read),
        });
        received
    }

    /// The step that sent the message which has just been received, if one has.
    pub fn take_message(&self) -> Option<usize> {
        self.messages().pop_front()
    }
}
