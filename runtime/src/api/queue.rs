//! A queue of commands.

use super::{
    Arg, Buffer, Command, Device, Event, Gate, Kernel, Memory, RustKernel, TaskResult,
    queue_state::QueueState,
};
use bytemuck::Pod;
use inflight_model::{
    Backend, Order, QueueOptions,
    backend::{AsyncError, Grid, Result},
};
use std::sync::Arc;

/// A queue of commands. Clones share it, and submitting never blocks.
///
/// To give a command more than its operands, start with [`after`](Self::after),
/// [`held_by`](Self::held_by) or [`without_event`](Self::without_event).
#[derive(Clone, Debug)]
pub struct Queue(Arc<QueueState>);

impl Device {
    /// A queue in which each command follows the one before it.
    #[track_caller]
    pub fn queue(&self) -> Result<Queue> {
        self.queue_with(QueueOptions::default())
    }

    /// A queue in which only [`Queue::after`] and barriers order commands.
    #[track_caller]
    pub fn out_of_order_queue(&self) -> Result<Queue> {
        self.queue_with(QueueOptions {
            order: Order::OutOfOrder,
            profiling: false,
        })
    }

    /// A queue of either order, perhaps with profiling.
    #[track_caller]
    pub fn queue_with(&self, options: QueueOptions) -> Result<Queue> {
        let handle = self.backend().create_queue(options)?;
        Ok(Queue(QueueState::new(handle, self.clone())))
    }
}

impl Queue {
    /// The queue's device.
    #[inline]
    pub fn device(&self) -> &Device {
        self.0.device()
    }

    /// Starts a command that waits for `events`, which may be of any queue of the device.
    pub fn after<'a>(&'a self, events: impl IntoIterator<Item = &'a Event>) -> Command<'a> {
        Command::new(&self.0).after(events)
    }

    /// Starts a command that waits for `gate` to open.
    pub fn held_by<'a>(&'a self, gate: &'a Gate) -> Command<'a> {
        Command::new(&self.0).held_by(gate)
    }

    /// Starts a command that gives no event, which is cheaper.
    pub fn without_event(&self) -> Command<'_, ()> {
        Command::new(&self.0).without_event()
    }

    /// See [`Command::copy`].
    #[track_caller]
    pub fn copy<T: Pod, M: Memory, N: Memory>(
        &self,
        from: &Buffer<T, M>,
        to: &Buffer<T, N>,
    ) -> Result<Event> {
        Command::new(&self.0).copy(from, to)
    }

    /// See [`Command::fill`].
    #[track_caller]
    pub fn fill<T: Pod>(&self, to: &Buffer<T>, value: T) -> Result<Event> {
        Command::new(&self.0).fill(to, value)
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
        unsafe { Command::new(&self.0).launch(kernel, grid, args) }
    }

    /// See [`Command::run`].
    #[track_caller]
    pub fn run(&self, kernel: &RustKernel, args: &[Arg<'_>]) -> Result<Event> {
        Command::new(&self.0).run(kernel, args)
    }

    /// See [`Command::host_task`].
    #[track_caller]
    pub fn host_task(&self, body: impl FnOnce() -> TaskResult + Send + 'static) -> Result<Event> {
        Command::new(&self.0).host_task(body)
    }

    /// See [`Command::marker`].
    #[track_caller]
    pub fn marker(&self) -> Result<Event> {
        Command::new(&self.0).marker()
    }

    /// See [`Command::barrier`].
    #[track_caller]
    pub fn barrier(&self) -> Result<Event> {
        Command::new(&self.0).barrier()
    }

    /// Whether every command submitted so far has finished, without blocking. If so, their writes
    /// are visible.
    #[track_caller]
    pub fn is_empty(&self) -> Result<bool> {
        self.device().backend().is_empty(self.0.handle())
    }

    /// Blocks until every command submitted so far has finished. It is an error if one failed, or
    /// if a host task has left an error that nothing has reported yet.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        self.device().backend().finish(self.0.handle())?;
        self.0.report_errors()
    }

    /// The errors and panics of host tasks that nothing has reported yet, without blocking.
    #[track_caller]
    pub fn take_errors(&self) -> Result<Vec<AsyncError>> {
        self.device().backend().take_errors(self.0.handle())
    }
}
