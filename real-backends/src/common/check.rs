//! The checks that keep safe callers from handing a driver a bad range or a foreign handle.

use inflight_model::backend::{Error, Event, Result, Submission, Work};
use inflight_model::{Backend, Place, Span};
use std::sync::Arc;

/// The identity of an opened device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(usize);

impl Owner {
    /// The device whose state is `shared`. Each handle keeps that alive, so the address is unique.
    #[inline]
    pub(crate) fn of<T>(shared: &Arc<T>) -> Self {
        Self(Arc::as_ptr(shared).addr())
    }
}

/// A backend, or a handle that it gave out.
pub(crate) trait Owned {
    /// The device that this belongs to.
    fn owner(&self) -> Owner;

    /// Refuses a handle of another device.
    #[inline]
    fn check_owns(&self, handle: &impl Owned) -> Result<()> {
        if self.owner() == handle.owner() {
            Ok(())
        } else {
            Err(Error::foreign())
        }
    }
}

/// A buffer, as the checks see it.
pub(crate) trait Extent: Owned {
    /// Where it lives.
    fn place(&self) -> Place;
    /// The size that was asked for, in bytes.
    fn size(&self) -> usize;
}

/// Refuses a foreign buffer, and `len` bytes at `offset` that lie outside it.
#[inline]
pub(crate) fn check_access(
    backend: &impl Owned,
    buffer: &impl Extent,
    offset: usize,
    len: usize,
) -> Result<()> {
    backend.check_owns(buffer)?;
    Span::new(buffer, offset..offset.saturating_add(len)).check_fits(buffer.size())
}

/// Refuses whatever [`Backend::submit`] forbids, before any of it reaches the driver.
#[inline]
pub(crate) fn check_submission<B>(
    backend: &B,
    queue: &B::Queue,
    submission: &Submission<'_, B>,
) -> Result<()>
where
    B: Backend<Queue: Owned, Event: Owned, Buffer: Extent, Gate: Owned, Kernel: Owned> + Owned,
{
    backend.check_owns(queue)?;
    for event in submission.after {
        backend.check_owns(*event)?;
    }
    if let Event::Reuse(event) = &submission.event {
        backend.check_owns(event)?;
    }
    if let Some(hold) = submission.hold {
        backend.check_owns(hold.gate())?;
    }
    if let Work::Launch(launch) = &submission.work {
        backend.check_owns(launch.kernel)?;
        if !launch.vouched.covers_device_code() {
            let why = "the launch was vouched for only as a closure's";
            return Err(Error::Misuse(why.into()));
        }
    }
    backend.describe().contract.check_submission(submission)?;
    submission.work.check_operands(|buffer| {
        backend
            .check_owns(buffer)
            .map(|()| (buffer.place(), buffer.size()))
    })
}
