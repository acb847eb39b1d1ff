//! What the ends of a channel share, besides shuttle's channel.

use crate::run::{self, Run};
use shuttle_std::sync::atomic::AtomicBool;
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering},
};

/// Carries the past of an end that is dropped to whoever finds the channel closed.
#[derive(Clone, Debug, Default)]
pub(super) struct End(Arc<AtomicBool>);

impl End {
    pub fn follow_hang_ups(&self) {
        run::try_with(|run| run.threads.keep_turn());
        self.0.load(Ordering::SeqCst);
    }
}

impl Drop for End {
    fn drop(&mut self) {
        if run::try_with(|run| run.threads.is_halted()) == Some(false) {
            run::with(Run::skip_turn_of_unlock);
            self.0.store(true, Ordering::SeqCst);
        }
    }
}

/// One for each `()` in shuttle's channel, which would keep them for as long as a sender lives.
#[derive(Debug)]
pub(super) struct Messages<T>(Arc<Mutex<VecDeque<T>>>);

impl<T> Messages<T> {
    fn lock(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, message: T) {
        self.lock().push_back(message);
    }

    pub fn pop(&self) -> T {
        let message = self.lock().pop_front();
        message.expect("a sender keeps its turn until it has pushed")
    }
}

impl<T> Clone for Messages<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Drops the messages that are left.
#[derive(Debug)]
pub(super) struct Discard<T>(pub Messages<T>);

impl<T> Discard<T> {
    pub fn new() -> Self {
        Self(Messages(Arc::default()))
    }
}

impl<T> Drop for Discard<T> {
    fn drop(&mut self) {
        // Their destructors may give other threads a turn, so the lock is let go first.
        let left = std::mem::take(&mut *self.0.lock());
        drop(left);
    }
}
