//! Typed memory, and ranges of it.

use super::{Arg, owned::Owned};
use bytemuck::Pod;
use inflight_model::{
    Access, Backend, Place, Span,
    backend::{AnyBackend, AnyHandle, Error, Result},
};
use std::{
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

/// Where a [`Buffer`] lives: [`OnDevice`] or [`OnHost`].
pub trait Memory {
    /// The same, as a value.
    const PLACE: Place;
}

/// Memory for kernels, fills and copies.
#[derive(Clone, Copy, Debug)]
pub enum OnDevice {}

/// Memory for host tasks and copies, pinned where the driver can do that.
#[derive(Clone, Copy, Debug)]
pub enum OnHost {}

impl Memory for OnDevice {
    const PLACE: Place = Place::Device;
}

impl Memory for OnHost {
    const PLACE: Place = Place::Host;
}

/// An allocation of `T`s, or a range of one. Clones and [slices](Self::slice) share the memory,
/// which is freed once they are all dropped and no command uses it.
#[derive(Clone, Debug)]
pub struct Buffer<T, M = OnDevice> {
    bytes: Span<Arc<Owned>>,
    len: usize,
    holds: PhantomData<fn() -> (T, M)>,
}

/// A buffer in host memory.
pub type HostBuffer<T> = Buffer<T, OnHost>;

impl<T: Pod, M: Memory> Buffer<T, M> {
    #[track_caller]
    pub(super) fn allocate(backend: &AnyBackend, len: usize) -> Result<Self> {
        let bytes = std::alloc::Layout::array::<T>(len)
            .map_err(|_| Error::Misuse(format!("{len} elements do not fit in memory")))?
            .size();
        let handle = backend.create_buffer(M::PLACE, bytes)?;
        Ok(Self {
            bytes: Span::new(Arc::new(Owned::new(backend, handle)), 0..bytes),
            len,
            holds: PhantomData,
        })
    }

    #[track_caller]
    pub(super) fn holding(backend: &AnyBackend, elements: &[T]) -> Result<Self> {
        let buffer = Self::allocate(backend, elements.len())?;
        buffer.write(elements)?;
        Ok(buffer)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A range of the elements, sharing their memory.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            return Err(Error::Misuse(format!(
                "{start}..{end} is not a range of {} elements",
                self.len
            )));
        }
        let byte = |index| self.bytes.start + index * size_of::<T>();
        Ok(Self {
            bytes: Span::new(self.bytes.buffer.clone(), byte(start)..byte(end)),
            len: end - start,
            holds: PhantomData,
        })
    }

    /// Reads every element now, in no order with any queue: wait for the writers first.
    #[track_caller]
    pub fn read(&self, into: &mut [T]) -> Result<()> {
        self.expect_len(into.len())?;
        let Span { buffer, start, .. } = &self.bytes;
        let into = bytemuck::cast_slice_mut(into);
        buffer.backend().read(&buffer.handle, *start, into)
    }

    /// As [`read`](Self::read), into a new vector.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = bytemuck::try_zeroed_vec(self.len)
            .map_err(|()| Error::out_of_memory("to_vec", "no allocation"))?;
        self.read(&mut elements)?;
        Ok(elements)
    }

    /// Writes every element now, in no order with any queue. Later submissions see the new values.
    #[track_caller]
    pub fn write(&self, from: &[T]) -> Result<()> {
        self.expect_len(from.len())?;
        let Span { buffer, start, .. } = &self.bytes;
        let from = bytemuck::cast_slice(from);
        buffer.backend().write(&buffer.handle, *start, from)
    }

    pub(super) fn expect_len(&self, len: usize) -> Result<()> {
        if len == self.len {
            Ok(())
        } else {
            Err(Error::Misuse(format!(
                "the buffer has {} elements and the other side has {len}",
                self.len
            )))
        }
    }

    pub(super) fn overlaps<N>(&self, other: &Buffer<T, N>) -> bool {
        let named = |span: &Span<Arc<Owned>>| Span::new(Arc::as_ptr(&span.buffer), span.range());
        named(&self.bytes).overlaps(&named(&other.bytes))
    }

    pub(super) fn span(&self) -> Span<&AnyHandle> {
        Span::new(&self.bytes.buffer.handle, self.bytes.range())
    }
}

impl<T: Pod> Buffer<T> {
    /// A pointer argument through which the kernel only reads.
    pub fn reads(&self) -> Arg<'_> {
        Arg::range(self.span(), Access::Read)
    }

    /// A pointer argument through which the kernel writes, and may read.
    pub fn writes(&self) -> Arg<'_> {
        Arg::range(self.span(), Access::Write)
    }

    /// A pointer argument through which the kernel makes only atomic updates.
    pub fn atomics(&self) -> Arg<'_> {
        Arg::range(self.span(), Access::Atomic)
    }
}
