//! A command on its way into a queue.

use super::{Arg, Buffer, Event, Gate, Kernel, Memory, RustKernel, grid, queue_state::QueueState};
use bytemuck::Pod;
use inflight_model::{
    Backend, Hold, Place,
    backend::{
        self, AnyBackend, AnyHandle, AsyncError, Error, Grid, Launch, Result, Submission, Vouched,
        Work,
    },
};
use smallvec::SmallVec;
use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Arc, atomic::Ordering},
};

/// What a host task returns. An error or a panic is reported once, by the next wait on its queue
/// or on one of that queue's events, or by [`take_errors`](super::Queue::take_errors). Its dependants still run.
pub type TaskResult = Result<(), Box<dyn std::error::Error>>;

/// What submitting a [`Command`] gives: an [`Event`], or nothing.
pub trait Receipt: Sized {
    /// Whether the backend is asked for an event.
    #[doc(hidden)]
    const HAS_EVENT: bool;

    /// The receipt, if the backend answered as it was asked to.
    #[doc(hidden)]
    fn from_event(event: Option<Event>) -> Option<Self>;
}

impl Receipt for Event {
    const HAS_EVENT: bool = true;

    fn from_event(event: Option<Event>) -> Option<Self> {
        event
    }
}

impl Receipt for () {
    const HAS_EVENT: bool = false;

    fn from_event(_: Option<Event>) -> Option<Self> {
        Some(())
    }
}

/// A command whose dependencies are being named. Saying what it does submits it.
#[derive(Debug)]
#[must_use = "nothing is submitted until the command is told what to do"]
pub struct Command<'a, R = Event> {
    queue: &'a Arc<QueueState>,
    after: SmallVec<[&'a AnyHandle; 4]>,
    gate: Option<&'a Gate>,
    receipt: PhantomData<fn() -> R>,
}

impl<'a> Command<'a> {
    #[inline]
    pub(super) fn new(queue: &'a Arc<QueueState>) -> Self {
        Self {
            queue,
            after: SmallVec::new(),
            gate: None,
            receipt: PhantomData,
        }
    }

    /// Gives no event, which is cheaper.
    #[inline]
    pub fn without_event(self) -> Command<'a, ()> {
        Command {
            queue: self.queue,
            after: self.after,
            gate: self.gate,
            receipt: PhantomData,
        }
    }
}

impl<'a, R: Receipt> Command<'a, R> {
    /// Also waits for `events`, which may be of any queue of the device.
    pub fn after(mut self, events: impl IntoIterator<Item = &'a Event>) -> Self {
        self.after.extend(events.into_iter().map(Event::handle));
        self
    }

    /// Waits for `gate` to open, in place of any gate named before.
    pub fn held_by(mut self, gate: &'a Gate) -> Self {
        self.gate = Some(gate);
        self
    }

    /// Copies between buffers of one length that do not overlap. At least one is on the device.
    #[track_caller]
    pub fn copy<T: Pod, M: Memory, N: Memory>(
        self,
        from: &Buffer<T, M>,
        to: &Buffer<T, N>,
    ) -> Result<R> {
        to.expect_len(from.len())?;
        if (M::PLACE, N::PLACE) == (Place::Host, Place::Host) {
            return Err(Error::misuse(
                "a copy needs a device buffer on one side; use a host task",
            ));
        }
        if from.overlaps(to) {
            return Err(Error::misuse("the two sides of a copy overlap"));
        }
        let (from, to) = (from.span(), to.span());
        self.submit(Work::Copy { from, to })
    }

    /// Sets every element to `value`, whose bytes must repeat with a period of 1, 2 or 4. That is
    /// so for any value of those sizes, and for zero of any type.
    #[track_caller]
    pub fn fill<T: Pod>(self, to: &Buffer<T>, value: T) -> Result<R> {
        let bytes = bytemuck::bytes_of(&value);
        let pattern = [4, 2, 1].into_iter().find_map(|period| {
            let pattern = bytes.get(..period)?;
            let repeats = bytes.chunks(period).all(|chunk| chunk == pattern);
            repeats.then_some(pattern)
        });
        let Some(pattern) = pattern else {
            return Err(Error::misuse(
                "the bytes of a fill's value must repeat with a period of 1, 2 or 4",
            ));
        };
        let to = to.span();
        self.submit(Work::Fill { to, pattern })
    }

    /// Launches a kernel.
    ///
    /// # Safety
    ///
    /// Nothing can check device code, and on some devices it shares the host's memory. `args`
    /// must match the kernel's parameters in number, order and type, and with this `grid` the
    /// kernel must touch nothing outside their ranges. A backend of your own must have compiled
    /// the source that it was given.
    #[track_caller]
    #[allow(unsafe_code)]
    pub unsafe fn launch(self, kernel: &Kernel, grid: Grid, args: &[Arg<'_>]) -> Result<R> {
        self.launch_as(kernel, grid, args, |launch| {
            // SAFETY: the caller makes the same promise.
            unsafe { Vouched::new(launch.kernel, launch.grid, launch.args) }
        })
    }

    /// Launches a kernel that is a Rust closure, on a grid of one thread.
    #[track_caller]
    pub fn run(self, kernel: &RustKernel, args: &[Arg<'_>]) -> Result<R> {
        self.launch_as(&kernel.0, grid(1, 1), args, |_| Vouched::for_closure())
    }

    #[inline]
    #[track_caller]
    fn launch_as(
        self,
        kernel: &Kernel,
        grid: Grid,
        args: &[Arg<'_>],
        vouch: impl for<'l> FnOnce(&Launch<'l, AnyBackend>) -> Vouched<'l>,
    ) -> Result<R> {
        if grid.groups.contains(&0) || grid.group_size.contains(&0) {
            return Err(Error::misuse("a launch needs at least one thread"));
        }
        let mut unwrapped = SmallVec::<[_; 8]>::new();
        for arg in args {
            unwrapped.push(arg.0);
        }
        let mut launch = Launch {
            kernel: &kernel.0.handle,
            grid,
            args: &unwrapped,
            vouched: Vouched::for_closure(),
        };
        launch.vouched = vouch(&launch);
        self.submit(Work::Launch(launch))
    }

    /// Runs `body` on the host when its turn comes. It may block without stalling other tasks.
    #[track_caller]
    pub fn host_task(self, body: impl FnOnce() -> TaskResult + Send + 'static) -> Result<R> {
        let task_failed = self.queue.task_failed();
        self.submit(Work::HostTask(Box::new(move || {
            let outcome = catch_unwind(AssertUnwindSafe(body));
            if !matches!(outcome, Ok(Ok(()))) {
                // The wait that sees this task complete is ordered after the store.
                task_failed.store(true, Ordering::Relaxed);
            }
            outcome
                .unwrap_or_else(|panic| resume_unwind(panic))
                .map_err(|error| AsyncError(error.to_string()))
        })))
    }

    /// Completes after the events named or, with none, after all earlier work of the queue.
    #[track_caller]
    pub fn marker(self) -> Result<R> {
        self.submit(Work::Marker)
    }

    /// A [marker](Self::marker) that also holds back the later commands of the queue.
    #[track_caller]
    pub fn barrier(self) -> Result<R> {
        self.submit(Work::Barrier)
    }

    #[inline]
    #[track_caller]
    fn submit(&self, work: Work<'_, AnyBackend>) -> Result<R> {
        let (queue, device) = (self.queue, self.queue.device());
        let submission = Submission {
            after: &self.after,
            hold: self.gate.map(|gate| Hold::Before(&gate.owned().handle)),
            event: if R::HAS_EVENT {
                backend::Event::New
            } else {
                backend::Event::None
            },
            ..Submission::new(work)
        };
        let handle = device.backend().submit(queue.handle(), submission)?;
        R::from_event(handle.map(|handle| Event::new(handle, queue.clone()))).ok_or_else(|| {
            Error::Driver {
                call: "submit",
                answer: "no event".into(),
            }
        })
    }
}
