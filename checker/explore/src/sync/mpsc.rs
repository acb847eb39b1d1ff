//! Stands in for [`std::sync::mpsc`], without the waits that time out.
//!
//! These are shuttle's channels, except that, as in `std`, hanging up synchronises too, and a
//! receiver that hangs up drops the messages that are left.

mod end;

use crate::{channels::Channel, run};
use end::{Discard, End, Messages};
use shuttle_std::sync::mpsc as shuttle;
use std::{cell::Cell, marker::PhantomData, sync::Arc};

pub use std::sync::mpsc::{RecvError, SendError, TryRecvError, TrySendError};

/// Stands in for [`std::sync::mpsc::Sender`].
#[derive(Debug)]
pub struct Sender<T> {
    end: End,
    sender: shuttle::Sender<()>,
    messages: Messages<T>,
    channel: Channel,
    /// Dropped after `sender`, which has a turn before it hangs up.
    open: Arc<()>,
}

/// Stands in for [`std::sync::mpsc::SyncSender`].
#[derive(Debug)]
pub struct SyncSender<T> {
    end: End,
    sender: shuttle::SyncSender<()>,
    messages: Messages<T>,
}

/// Stands in for [`std::sync::mpsc::Receiver`].
#[derive(Debug)]
pub struct Receiver<T> {
    end: End,
    receiver: shuttle::Receiver<()>,
    /// Dropped after `receiver`, when no more can come.
    messages: Discard<T>,
    unbounded: Option<Channel>,
    /// As in `std`, one thread at a time receives, and the search relies on that.
    not_sync: PhantomData<Cell<()>>,
}

/// Blocks for each message until every sender has hung up.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

/// A channel with no bound.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let ((sender, receiver), open) = (shuttle::channel(), Arc::new(()));
    let channel = Channel::new(&open);
    let receiver = Receiver::new(receiver, Some(channel.clone()));
    let sender = Sender {
        end: receiver.end.clone(),
        sender,
        messages: receiver.messages.0.clone(),
        channel,
        open,
    };
    (sender, receiver)
}

/// A channel whose senders block while it holds `bound` messages.
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let (sender, receiver) = shuttle::sync_channel(bound);
    let receiver = Receiver::new(receiver, None);
    let sender = SyncSender {
        end: receiver.end.clone(),
        sender,
        messages: receiver.messages.0.clone(),
    };
    (sender, receiver)
}

impl<T> Sender<T> {
    /// Sends a message, unless the receiver has hung up.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        if self.channel.send(|| self.sender.send(())).is_err() {
            self.end.follow_hang_ups();
            return Err(SendError(message));
        }
        self.messages.push(message);
        Ok(())
    }
}

impl<T> SyncSender<T> {
    /// Sends a message once there is room, unless the receiver has hung up.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        if self.sender.send(()).is_err() {
            self.end.follow_hang_ups();
            return Err(SendError(message));
        }
        self.messages.push(message);
        Ok(())
    }

    /// Sends a message if there is room now.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        match self.sender.try_send(()) {
            Ok(()) => self.messages.push(message),
            Err(TrySendError::Full(())) => return Err(TrySendError::Full(message)),
            Err(TrySendError::Disconnected(())) => {
                self.end.follow_hang_ups();
                return Err(TrySendError::Disconnected(message));
            }
        }
        Ok(())
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self {
            end: self.end.clone(),
            sender: self.sender.clone(),
            messages: self.messages.clone(),
            channel: self.channel.clone(),
            open: self.open.clone(),
        }
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        Self {
            end: self.end.clone(),
            sender: self.sender.clone(),
            messages: self.messages.clone(),
        }
    }
}

impl<T> Receiver<T> {
    fn new(receiver: shuttle::Receiver<()>, unbounded: Option<Channel>) -> Self {
        Self {
            end: End::default(),
            receiver,
            messages: Discard::new(),
            unbounded,
            not_sync: PhantomData,
        }
    }

    /// Blocks for a message, unless every sender has hung up.
    pub fn recv(&self) -> Result<T, RecvError> {
        let received = match &self.unbounded {
            Some(channel) => channel.receive(|| self.receiver.recv()),
            None => self.receiver.recv(),
        };
        received.inspect_err(|_| self.end.follow_hang_ups())?;
        Ok(self.messages.0.pop())
    }

    /// Takes a message if one is there now.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.receiver.try_recv().inspect_err(|error| {
            if *error == TryRecvError::Disconnected {
                run::try_with(|run| run.unlocks_show = true);
                self.end.follow_hang_ups();
            }
        })?;
        self.unbounded.as_ref().and_then(Channel::take_message);
        Ok(self.messages.0.pop())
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
