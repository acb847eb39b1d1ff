//! Stands in for [`std::sync::mpsc`], without the waits that time out.
//!
//! These are shuttle's channels, except that hanging up synchronises too, as it does in `std`.
//! Like an unlock, it gives no turn to other threads unless a `try_recv` could tell.

use crate::explore::run::{self, Run};
use shuttle_std::sync::{atomic::AtomicBool, mpsc as shuttle};
use std::sync::{Arc, atomic::Ordering};

pub use std::sync::mpsc::{RecvError, SendError, TryRecvError, TrySendError};

/// Stands in for [`std::sync::mpsc::Sender`].
#[derive(Debug)]
pub struct Sender<T>(End, shuttle::Sender<T>);

/// Stands in for [`std::sync::mpsc::SyncSender`].
#[derive(Debug)]
pub struct SyncSender<T>(End, shuttle::SyncSender<T>);

/// Stands in for [`std::sync::mpsc::Receiver`].
#[derive(Debug)]
pub struct Receiver<T>(End, shuttle::Receiver<T>);

/// Blocks for each message until every sender has hung up.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

/// Carries the past of an end that is dropped to whoever finds the channel closed.
#[derive(Clone, Debug)]
struct End(Arc<AtomicBool>);

impl End {
    fn pair() -> (Self, Self) {
        let end = Arc::new(AtomicBool::new(false));
        (Self(end.clone()), Self(end))
    }

    fn follow_hang_ups(&self) {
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

/// A channel with no bound.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let ((near, far), (sender, receiver)) = (End::pair(), shuttle::channel());
    (Sender(near, sender), Receiver(far, receiver))
}

/// A channel whose senders block while it holds `bound` messages.
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let ((near, far), (sender, receiver)) = (End::pair(), shuttle::sync_channel(bound));
    (SyncSender(near, sender), Receiver(far, receiver))
}

impl<T> Sender<T> {
    /// Sends a message, unless the receiver has hung up.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.1
            .send(message)
            .inspect_err(|_| self.0.follow_hang_ups())
    }
}

impl<T> SyncSender<T> {
    /// Sends a message once there is room, unless the receiver has hung up.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.1
            .send(message)
            .inspect_err(|_| self.0.follow_hang_ups())
    }

    /// Sends a message if there is room now.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.1.try_send(message).inspect_err(|error| {
            if matches!(error, TrySendError::Disconnected(_)) {
                self.0.follow_hang_ups();
            }
        })
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<T> Receiver<T> {
    /// Blocks for a message, unless every sender has hung up.
    pub fn recv(&self) -> Result<T, RecvError> {
        self.1.recv().inspect_err(|_| self.0.follow_hang_ups())
    }

    /// Takes a message if one is there now.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.1.try_recv().inspect_err(|error| {
            if *error == TryRecvError::Disconnected {
                run::try_with(|run| run.unlocks_show = true);
                self.0.follow_hang_ups();
            }
        })
    }

    /// Blocks for each message until every sender has hung up.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.recv().ok())
    }

    /// The messages that are there now.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.try_recv().ok())
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}
