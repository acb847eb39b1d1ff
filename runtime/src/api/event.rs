//! The event of a command.

use super::queue_state::QueueState;
use inflight_model::{
    Backend, Nanos, Status,
    backend::{AnyBackend, AnyHandle, Result},
};
use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

/// One command, to query, wait for, await or depend on. Dropping it cancels nothing.
#[derive(Clone, Debug)]
pub struct Event {
    handle: AnyHandle,
    queue: Arc<QueueState>,
}

impl Event {
    #[inline]
    pub(super) fn new(handle: AnyHandle, queue: Arc<QueueState>) -> Self {
        Self { handle, queue }
    }

    #[inline]
    pub(super) fn handle(&self) -> &AnyHandle {
        &self.handle
    }

    fn backend(&self) -> &AnyBackend {
        self.queue.device().backend()
    }

    /// The command's status, without blocking. It never moves back, polling it is enough to make
    /// the command finish, and once it is complete the command's writes are visible.
    #[track_caller]
    pub fn status(&self) -> Result<Status> {
        self.backend().status(&self.handle)
    }

    /// Blocks until the command has finished. It is an error if the command failed, or if a host
    /// task of its queue has left an error that nothing has reported yet.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        self.backend().wait(&self.handle)?;
        self.queue.report_errors()
    }

    /// Blocks until the command has finished, and tells when it ran. Its queue must profile.
    #[track_caller]
    pub fn profile(&self) -> Result<Profile> {
        let stamps = self.backend().stamps(&self.handle)?;
        Ok(Profile {
            submit: stamps.submit.unwrap_or(stamps.start),
            start: stamps.start,
            end: stamps.end,
            error: stamps.error,
        })
    }
}

/// When a command was submitted, started and ended, in that order, on one clock for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// An instant inside the submitting call.
    pub submit: Nanos,
    /// When the command started.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
    /// How far each instant may be off, which includes any move to keep dependencies in order.
    pub error: Nanos,
}

impl Profile {
    /// How long the command ran.
    pub fn duration(&self) -> Duration {
        (self.end - self.start).into()
    }
}

/// The future of an [`Event`], which ends as [`Event::wait`] does. It works on any executor.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion(Event);

impl Future for Completion {
    type Output = Result<()>;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let event = &self.0;
        if event.status()?.is_finished() {
            return Poll::Ready(event.wait());
        }
        event.backend().notify(&event.handle, context.waker())?;
        Poll::Pending
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion(self)
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion(self.clone())
    }
}
