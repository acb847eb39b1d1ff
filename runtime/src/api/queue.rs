//! A queue of commands.

use super::{Arg, Buffer, Command, Device, Event, Gate, Kernel, Memory, RustKernel, TaskResult};
use bytemuck::Pod;
use inflight_model::{
    Backend,
    backend::{AnyHandle, AsyncError, Error, Grid, Result},
};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// A queue of commands. Clones share it, and submitting never blocks.
///
/// To give a command more than its operands, start with [`after`](Self::after),
/// [`held_by`](Self::held_by) or [`without_event`](Self::without_event).
#[derive(Clone, Debug)]
pub struct Queue(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    handle: AnyHandle,
    device: Device,
    /// Whether a host task has ever failed. Until then, a wait has no errors to ask for.
    task_failed: Arc<AtomicBool>,
}

impl Queue {
    pub(super) fn new(handle: AnyHandle, device: Device) -> Self {
        let task_failed = Arc::default();
        Self(Arc::new(Parts {
            handle,
            device,
            task_failed,
        }))
    }

    #[inline]
    pub(super) fn handle(&self) -> &AnyHandle {
        &self.0.handle
    }

    pub(super) fn task_failed(&self) -> Arc<AtomicBool> {
        self.0.task_failed.clone()
    }

    /// The queue's device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Starts a command that waits for `events`, which may be of any queue of the device.
    pub fn after<'a>(&'a self, events: impl IntoIterator<Item = &'a Event>) -> Command<'a> {
        Command::new(self).after(events)
    }

    /// Starts a command that waits for `gate` to open.
    pub fn held_by<'a>(&'a self, gate: &'a Gate) -> Command<'a> {
        Command::new(self).held_by(gate)
    }

    /// Starts a command that gives no event, which is cheaper.
    pub fn without_event(&self) -> Command<'_, ()> {
        Command::new(self).without_event()
    }

    /// See [`Command::copy`].
    #[track_caller]
    pub fn copy<T: Pod, M: Memory, N: Memory>(
        &self,
        from: &Buffer<T, M>,
        to: &Buffer<T, N>,
    ) -> Result<Event> {
        Command::new(self).copy(from, to)
    }

    /// See [`Command::fill`].
    #[track_caller]
    pub fn fill<T: Pod>(&self, to: &Buffer<T>, value: T) -> Result<Event> {
        Command::new(self).fill(to, value)
    }

    /// See [`Command::launch`].
    ///
    /// # Safety
    ///
    /// As for [`Command::launch`].
    #[inline]
    #[track_caller]
    #[allow(unsafe_code)]
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, args: &[Arg<'_>]) -> Result<Event> {
        // SAFETY: the caller makes the same promise.
        unsafe { Command::new(self).launch(kernel, grid, args) }
    }

    /// See [`Command::run`].
    #[track_caller]
    pub fn run(&self, kernel: &RustKernel, args: &[Arg<'_>]) -> Result<Event> {
        Command::new(self).run(kernel, args)
    }

    /// See [`Command::host_task`].
    #[track_caller]
    pub fn host_task(&self, body: impl FnOnce() -> TaskResult + Send + 'static) -> Result<Event> {
        Command::new(self).host_task(body)
    }

    /// See [`Command::marker`].
    #[track_caller]
    pub fn marker(&self) -> Result<Event> {
        Command::new(self).marker()
    }

    /// See [`Command::barrier`].
    #[track_caller]
    pub fn barrier(&self) -> Result<Event> {
        Command::new(self).barrier()
    }

    /// Whether every command submitted so far has finished, without blocking. If so, their writes
    /// are visible.
    #[track_caller]
    pub fn is_empty(&self) -> Result<bool> {
        self.device().backend().is_empty(self.handle())
    }

    /// Blocks until every command submitted so far has finished. It is an error if one failed, or
    /// if a host task has left an error that nothing has reported yet.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        self.device().backend().finish(self.handle())?;
        self.report_errors()
    }

    /// The errors and panics of host tasks that nothing has reported yet, without blocking.
    #[track_caller]
    pub fn take_errors(&self) -> Result<Vec<AsyncError>> {
        self.device().backend().take_errors(self.handle())
    }

    #[track_caller]
    pub(super) fn report_errors(&self) -> Result<()> {
        if !self.0.task_failed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let errors: Vec<_> = self.take_errors()?.into_iter().map(|e| e.0).collect();
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::Failed(errors.join("; ")))
        }
    }
}
