//! Stands in for [`std::sync::mpsc`].

use super::channel::Channel;
use crate::turns::Timeout;
use std::{
    fmt,
    panic::Location,
    sync::{Arc, mpsc as standard},
    time::Duration,
};

pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

/// A sender's or the receiver's share of a channel that was made inside a search.
struct End<const IS_SENDER: bool>(Option<Arc<Channel>>);

impl<const IS_SENDER: bool> End<IS_SENDER> {
    fn channel(&self) -> Option<&Arc<Channel>> {
        self.0.as_ref().filter(|channel| channel.is_current())
    }
}

impl Clone for End<true> {
    fn clone(&self) -> Self {
        self.0.as_deref().map(Channel::add_sender);
        Self(self.0.clone())
    }
}

impl<const IS_SENDER: bool> Drop for End<IS_SENDER> {
    fn drop(&mut self) {
        if let Some(channel) = self.channel() {
            channel.hang_up(IS_SENDER);
        }
    }
}

impl<const IS_SENDER: bool> fmt::Debug for End<IS_SENDER> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Stands in for [`std::sync::mpsc::Sender`].
#[derive(Debug)]
pub struct Sender<T>(End<true>, standard::Sender<T>);

/// Stands in for [`std::sync::mpsc::SyncSender`].
#[derive(Debug)]
pub struct SyncSender<T>(End<true>, standard::SyncSender<T>);

/// Stands in for [`std::sync::mpsc::Receiver`].
#[derive(Debug)]
pub struct Receiver<T>(End<false>, standard::Receiver<T>);

/// Blocks for each message until every sender has hung up.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

/// A channel with no bound.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (channel, (sender, receiver)) = (Channel::new(None), standard::channel());
    (
        Sender(End(channel.clone()), sender),
        Receiver(End(channel), receiver),
    )
}

/// A channel whose senders block while it holds `bound` messages.
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let channel = Channel::new(Some(bound));
    // In a search, the two sides of a rendezvous have a turn each.
    let (sender, receiver) = standard::sync_channel(bound.max(channel.is_some().into()));
    (
        SyncSender(End(channel.clone()), sender),
        Receiver(End(channel), receiver),
    )
}

impl<T> Sender<T> {
    /// Sends a message, unless the receiver has hung up.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        match self.0.channel().map(|channel| channel.send(true)) {
            Some(Err(_)) => Err(SendError(message)),
            _ => self.1.send(message),
        }
    }
}

impl<T> SyncSender<T> {
    /// Sends a message once there is room, unless the receiver has hung up.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        match self.0.channel().map(|channel| channel.send(true)) {
            Some(Err(_)) => Err(SendError(message)),
            _ => self.1.send(message),
        }
    }

    /// Sends a message if there is room now.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        match self.0.channel().map(|channel| channel.send(false)) {
            Some(Err(TrySendError::Full(()))) => Err(TrySendError::Full(message)),
            Some(Err(TrySendError::Disconnected(()))) => Err(TrySendError::Disconnected(message)),
            _ => self.1.try_send(message),
        }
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
    fn claim(&self, blocks: bool, timeout: Timeout) -> Result<(), RecvTimeoutError> {
        (self.0.channel()).map_or(Ok(()), |channel| channel.receive(blocks, timeout))
    }

    /// Blocks for a message, unless every sender has hung up.
    pub fn recv(&self) -> Result<T, RecvError> {
        self.claim(true, None).map_err(|_| RecvError)?;
        self.1.recv()
    }

    /// As [`recv`](Self::recv), but it may time out.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.claim(true, Some((timeout, Location::caller())))?;
        self.1.recv_timeout(timeout)
    }

    /// Takes a message if one is there now.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.claim(false, None).map_err(|error| match error {
            RecvTimeoutError::Timeout => TryRecvError::Empty,
            RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
        })?;
        self.1.try_recv()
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

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Box<dyn Iterator<Item = T> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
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
