//! A command on its way into a backend.

use super::{Arg, AsyncError, Backend, Grid, Result, Variant, Vouched};
use crate::{Access, Hold, Kind, Route, Span};
use smallvec::SmallVec;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The body of a host task. A backend catches its panic and treats that as an error returned.
pub type HostFn = Box<dyn FnOnce() -> Result<(), AsyncError> + Send>;

/// Runs a host task's body, and turns its panic into an error so that none crosses a C frame.
pub fn run_host_task(body: impl FnOnce() -> Result<(), AsyncError>) -> Result<(), AsyncError> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(AsyncError(text.unwrap_or("the host task panicked").into()))
    })
}

/// The built-in kernel, which computes [`mix`](crate::mix) on device buffers.
#[derive(Clone, Copy, Debug)]
pub struct Mix<B> {
    /// The range read. It does not overlap the output.
    pub input: Option<Span<B>>,
    /// The range written. With none, the kernel is still launched and does nothing.
    pub output: Option<Span<B>>,
    /// What tells this launch from others.
    pub salt: u8,
    /// Whether the kernel faults instead, after any gate inside it has opened.
    pub faults: bool,
}

impl<B> Mix<B> {
    /// A launch that does nothing.
    pub const EMPTY: Self = Self {
        input: None,
        output: None,
        salt: 0,
        faults: false,
    };
}

/// A launch of a user's kernel.
pub struct Launch<'a, B: Backend + ?Sized> {
    /// The kernel.
    pub kernel: &'a B::Kernel,
    /// Its threads.
    pub grid: Grid,
    /// Its arguments, in order.
    pub args: &'a [Arg<'a, &'a B::Buffer>],
    /// The caller's promise that these fit the kernel.
    pub vouched: Vouched<'a>,
}

impl<B: Backend + ?Sized> Launch<'_, B> {
    /// Whether the launch may run device code: it is the one that was vouched for.
    #[inline]
    pub fn is_vouched(&self) -> bool {
        self.vouched.covers(self.kernel, self.grid, self.args)
    }
}

/// What a command does.
pub enum Work<'a, B: Backend + ?Sized> {
    /// The built-in kernel.
    Mix(Mix<&'a B::Buffer>),
    /// A user's kernel.
    Launch(Launch<'a, B>),
    /// A copy between ranges of one length that do not overlap. At least one is on the device.
    Copy {
        /// The source.
        from: Span<&'a B::Buffer>,
        /// The destination.
        to: Span<&'a B::Buffer>,
    },
    /// A fill of a device buffer.
    Fill {
        /// The destination, whose start and length are multiples of the pattern's length.
        to: Span<&'a B::Buffer>,
        /// The bytes to repeat: 1, 2 or 4 of them.
        pattern: &'a [u8],
    },
    /// Host code. Under [`Hold::During`] the backend runs it only once the gate has opened.
    HostTask(HostFn),
    /// See [`Kind::Marker`].
    Marker,
    /// See [`Kind::Barrier`].
    Barrier,
    /// See [`Kind::Blank`]. It has no wait list and no gate.
    Blank,
}

impl<'a, B: Backend + ?Sized> Work<'a, B> {
    /// The kind of command.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Mix(_) | Self::Launch(_) => Kind::Kernel,
            Self::Copy { .. } => Kind::Copy,
            Self::Fill { .. } => Kind::Fill,
            Self::HostTask(_) => Kind::HostTask,
            Self::Marker => Kind::Marker,
            Self::Barrier => Kind::Barrier,
            Self::Blank => Kind::Blank,
        }
    }

    /// Visits each range that the device touches.
    #[inline(always)]
    pub fn for_each_access(&self, mut visit: impl FnMut(Span<&'a B::Buffer>, Access)) {
        let (read, written) = match self {
            Self::Mix(mix) => (mix.input, mix.output),
            Self::Copy { from, to } => (Some(*from), Some(*to)),
            Self::Fill { to, .. } => (None, Some(*to)),
            Self::Launch(launch) => {
                for arg in launch.args {
                    if let Arg::Buffer(span, access) = arg {
                        visit(*span, *access);
                    }
                }
                (None, None)
            }
            Self::HostTask(_) | Self::Marker | Self::Barrier | Self::Blank => (None, None),
        };
        read.into_iter().for_each(|span| visit(span, Access::Read));
        written
            .into_iter()
            .for_each(|span| visit(span, Access::Write));
    }
}

/// Which event a submission asks for.
#[derive(Debug)]
pub enum Event<E> {
    /// None: the API is not asked for one.
    None,
    /// A new one.
    New,
    /// This one, recorded again. Commands that depend on its old recording go on doing so.
    Reuse(E),
}

/// A backend and its queue, and the call to make unless it is `submit`.
type Destination<'a, B> = (
    (&'a B, &'a <B as Backend>::Queue),
    Option<Variant<'a, &'a <B as Backend>::Buffer>>,
);

/// A command, and what it waits for.
pub struct Submission<'a, B: Backend + ?Sized> {
    /// What the command does.
    pub work: Work<'a, B>,
    /// Its wait list, from any queue of the device.
    pub after: &'a [&'a B::Event],
    /// The gate that holds it. Only the built-in kernel and host tasks take [`Hold::During`].
    pub hold: Option<Hold<&'a B::Gate>>,
    /// The event to give it.
    pub event: Event<B::Event>,
    /// The entry point to use, where the API has two.
    pub route: Route,
}

impl<'a, B: Backend + ?Sized> Submission<'a, B> {
    /// `work` with a new event, no wait list and no gate.
    pub fn new(work: Work<'a, B>) -> Self {
        Self {
            work,
            after: &[],
            hold: None,
            event: Event::New,
            route: Route::General,
        }
    }

    /// Submits the same command to a backend that `B` wraps, translating each handle.
    ///
    /// A launch arrives without its [`Vouched`], since `kernel` could give any kernel. To pass on
    /// launches of device code, use [`forward_vouched`](Self::forward_vouched).
    #[track_caller]
    #[allow(unsafe_code)]
    pub fn forward<C: Backend>(
        mut self,
        to: (&C, &C::Queue),
        buffer: impl Fn(&'a B::Buffer) -> Result<&'a C::Buffer>,
        kernel: impl FnOnce(&'a B::Kernel) -> Result<&'a C::Kernel>,
        event: impl Fn(&'a B::Event) -> Result<&'a C::Event>,
        gate: impl FnOnce(&'a B::Gate) -> Result<&'a C::Gate>,
        reused: impl FnOnce(B::Event) -> Result<C::Event>,
    ) -> Result<Option<C::Event>> {
        if let Work::Launch(launch) = &mut self.work {
            launch.vouched = Vouched::for_closure();
        }
        // SAFETY: nothing is vouched for.
        unsafe { self.forward_vouched(to, buffer, kernel, event, gate, reused) }
    }

    /// As [`forward`](Self::forward), and a launch that was vouched for stays so.
    ///
    /// # Safety
    ///
    /// `kernel` and `buffer` must give the kernel and the buffers that the handles stand for.
    #[inline(always)]
    #[track_caller]
    #[allow(unsafe_code)]
    pub unsafe fn forward_vouched<C: Backend>(
        self,
        to: (&C, &C::Queue),
        buffer: impl Fn(&'a B::Buffer) -> Result<&'a C::Buffer>,
        kernel: impl FnOnce(&'a B::Kernel) -> Result<&'a C::Kernel>,
        event: impl Fn(&'a B::Event) -> Result<&'a C::Event>,
        gate: impl FnOnce(&'a B::Gate) -> Result<&'a C::Gate>,
        reused: impl FnOnce(B::Event) -> Result<C::Event>,
    ) -> Result<Option<C::Event>> {
        // SAFETY: the caller's terms.
        unsafe { self.forward_as((to, None), buffer, kernel, event, gate, reused) }
    }

    /// # Safety
    ///
    /// As for [`forward_vouched`](Self::forward_vouched).
    #[inline(always)]
    #[track_caller]
    #[allow(unsafe_code)]
    pub(super) unsafe fn forward_as<C: Backend>(
        self,
        ((backend, queue), variant): Destination<'_, C>,
        buffer: impl Fn(&'a B::Buffer) -> Result<&'a C::Buffer>,
        kernel: impl FnOnce(&'a B::Kernel) -> Result<&'a C::Kernel>,
        event: impl Fn(&'a B::Event) -> Result<&'a C::Event>,
        gate: impl FnOnce(&'a B::Gate) -> Result<&'a C::Gate>,
        reused: impl FnOnce(B::Event) -> Result<C::Event>,
    ) -> Result<Option<C::Event>> {
        let span = |span: Span<&'a B::Buffer>| span.try_map(&buffer);
        let mut args = SmallVec::<[_; 8]>::new();
        let work = match self.work {
            Work::Mix(Mix {
                input,
                output,
                salt,
                faults,
            }) => Work::Mix(Mix {
                input: input.map(span).transpose()?,
                output: output.map(span).transpose()?,
                salt,
                faults,
            }),
            Work::Launch(launch) => {
                for arg in launch.args {
                    args.push(match *arg {
                        Arg::Buffer(range, access) => Arg::Buffer(span(range)?, access),
                        Arg::Value(bytes) => Arg::Value(bytes),
                    });
                }
                let (kernel, grid) = (kernel(launch.kernel)?, launch.grid);
                let vouched = if launch.is_vouched() {
                    // SAFETY: it is the same launch, by the caller's terms.
                    unsafe { Vouched::new(kernel, grid, &args) }
                } else {
                    Vouched::for_closure()
                };
                Work::Launch(Launch {
                    kernel,
                    grid,
                    args: &args,
                    vouched,
                })
            }
            Work::Copy { from, to } => Work::Copy {
                from: span(from)?,
                to: span(to)?,
            },
            Work::Fill { to, pattern } => Work::Fill {
                to: span(to)?,
                pattern,
            },
            Work::HostTask(body) => Work::HostTask(body),
            Work::Marker => Work::Marker,
            Work::Barrier => Work::Barrier,
            Work::Blank => Work::Blank,
        };
        let mut after = SmallVec::<[_; 8]>::new();
        for dependency in self.after {
            after.push(event(dependency)?);
        }
        let submission = Submission {
            work,
            after: &after,
            hold: self.hold.map(|hold| hold.try_map(gate)).transpose()?,
            event: match self.event {
                Event::None => Event::None,
                Event::New => Event::New,
                Event::Reuse(old) => Event::Reuse(reused(old)?),
            },
            route: self.route,
        };
        match variant {
            None => backend.submit(queue, submission),
            Some(variant) => backend.submit_as(queue, submission, variant),
        }
    }
}
