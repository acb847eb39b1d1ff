//! A backend chosen at run time.

use super::{
    AsyncError, Backend, Callback, Description, Error, KernelSource, Recording, Result, Submission,
    Variant,
};
use crate::{Nanos, Place, QueueKind, QueueOptions, Stamps, Status};
use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Waker,
};

/// A queue, event, buffer, gate or kernel of an [`AnyBackend`], which any other refuses. Clones
/// share it.
#[derive(Clone, Debug)]
pub struct AnyHandle {
    handle: Arc<dyn Any + Send + Sync>,
    owner: Owner,
}

/// Tells one [`AnyBackend`] from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Owner(u64);

impl Owner {
    #[inline]
    fn erase(self, handle: impl Any + Send + Sync) -> AnyHandle {
        AnyHandle {
            handle: Arc::new(handle),
            owner: self,
        }
    }

    #[inline]
    fn get<T: Any>(self, erased: &AnyHandle) -> Result<&T> {
        let handle = erased.handle.downcast_ref();
        handle
            .filter(|_| erased.owner == self)
            .ok_or_else(Error::foreign)
    }

    #[inline(always)]
    #[track_caller]
    #[allow(unsafe_code)]
    fn forward<B: Backend>(
        self,
        backend: &B,
        queue: &AnyHandle,
        submission: Submission<'_, AnyBackend>,
        variant: Option<Variant<'_, &B::Buffer>>,
    ) -> Result<Option<AnyHandle>> {
        let to = ((backend, self.get(queue)?), variant);
        // SAFETY: each handle is translated to the one that it holds.
        let event = unsafe {
            submission.forward_as(
                to,
                |it| self.get(it),
                |it| self.get(it),
                |it| self.get(it),
                |it| self.get(it),
                |it| self.take(it),
            )
        }?;
        Ok(event.map(|it| self.erase(it)))
    }

    fn take<T: Any + Send + Sync>(self, erased: AnyHandle) -> Result<T> {
        self.get::<T>(&erased)?;
        let handle = erased.handle.downcast().ok().and_then(Arc::into_inner);
        handle.ok_or_else(|| Error::Misuse("an event with clones cannot be recorded again".into()))
    }
}

/// Any backend, with its handle types erased. Clones share the device.
#[derive(Clone)]
pub struct AnyBackend(Arc<dyn Erased>);

impl AnyBackend {
    /// Erases the types of `backend`.
    pub fn new(backend: impl Backend) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Typed(
            backend,
            Owner(OWNERS.fetch_add(1, Relaxed)),
        )))
    }
}

struct Typed<B>(B, Owner);

/// States each method once: its erased signature, and how the typed backend answers it.
macro_rules! erase {
    ($backend:ident, $owner:ident; $(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        trait Erased: Send + Sync {
            $(#[track_caller] fn $name(&self, $($arg: $type),*) -> $result;)*
        }

        impl<B: Backend> Erased for Typed<B> {
            $(fn $name(&self, $($arg: $type),*) -> $result {
                #[allow(unused_variables, reason = "some methods take no handle")]
                let ($backend, $owner) = (&self.0, self.1);
                $body
            })*
        }

        impl Backend for AnyBackend {
            type Queue = AnyHandle;
            type Event = AnyHandle;
            type Buffer = AnyHandle;
            type Gate = AnyHandle;
            type Kernel = AnyHandle;

            $(#[inline] fn $name(&self, $($arg: $type),*) -> $result {
                self.0.$name($($arg),*)
            })*
        }
    };
}

erase! {
    backend, owner;
    fn describe() -> &Description { backend.describe() }
    fn create_queue(options: QueueOptions) -> Result<AnyHandle> { backend.create_queue(options).map(|it| owner.erase(it)) }
    fn create_buffer(place: Place, bytes: usize) -> Result<AnyHandle> {
        backend.create_buffer(place, bytes).map(|it| owner.erase(it))
    }
    fn read(buffer: &AnyHandle, offset: usize, into: &mut [u8]) -> Result<()> {
        backend.read(owner.get(buffer)?, offset, into)
    }
    fn write(buffer: &AnyHandle, offset: usize, from: &[u8]) -> Result<()> {
        backend.write(owner.get(buffer)?, offset, from)
    }
    fn create_gate() -> Result<AnyHandle> { backend.create_gate().map(|it| owner.erase(it)) }
    fn open_gate(gate: &AnyHandle) -> Result<()> { backend.open_gate(owner.get(gate)?) }
    fn fail_gate(gate: &AnyHandle) -> Result<()> { backend.fail_gate(owner.get(gate)?) }
    fn load_kernel(source: &KernelSource, entry: &str) -> Result<AnyHandle> {
        backend.load_kernel(source, entry).map(|it| owner.erase(it))
    }
    fn submit(queue: &AnyHandle, submission: Submission<'_, AnyBackend>) -> Result<Option<AnyHandle>> {
        owner.forward(backend, queue, submission, None)
    }
    fn submit_as(queue: &AnyHandle, submission: Submission<'_, AnyBackend>, variant: Variant<'_, &AnyHandle>) -> Result<Option<AnyHandle>> {
        owner.forward(backend, queue, submission, Some(variant.try_map(|it| owner.get(it))?))
    }
    fn create_queue_as(options: QueueOptions, kind: QueueKind) -> Result<AnyHandle> {
        backend.create_queue_as(options, kind).map(|it| owner.erase(it))
    }
    fn on_finish(event: &AnyHandle, callback: Callback) -> Result<()> { backend.on_finish(owner.get(event)?, callback) }
    fn on_open(gate: &AnyHandle, callback: Callback, releases: bool) -> Result<()> { backend.on_open(owner.get(gate)?, callback, releases) }
    fn begin_recording(queue: &AnyHandle) -> Result<()> { backend.begin_recording(owner.get(queue)?) }
    fn end_recording(queue: &AnyHandle) -> Result<Recording> { backend.end_recording(owner.get(queue)?) }
    fn flush(queue: &AnyHandle) -> Result<()> { backend.flush(owner.get(queue)?) }
    fn wait(event: &AnyHandle) -> Result<()> { backend.wait(owner.get(event)?) }
    fn finish(queue: &AnyHandle) -> Result<()> { backend.finish(owner.get(queue)?) }
    fn status(event: &AnyHandle) -> Result<Status> { backend.status(owner.get(event)?) }
    fn is_empty(queue: &AnyHandle) -> Result<bool> { backend.is_empty(owner.get(queue)?) }
    fn stamps(event: &AnyHandle) -> Result<Stamps> { backend.stamps(owner.get(event)?) }
    fn device_time() -> Result<Option<Nanos>> { backend.device_time() }
    fn take_errors(queue: &AnyHandle) -> Result<Vec<AsyncError>> { backend.take_errors(owner.get(queue)?) }
    fn notify(event: &AnyHandle, waker: &Waker) -> Result<()> { backend.notify(owner.get(event)?, waker) }
    fn let_go_of_gate(gate: &AnyHandle) -> Result<()> { backend.let_go_of_gate(owner.get(gate)?) }
    fn virtual_now() -> Option<Nanos> { backend.virtual_now() }
    fn open_gate_at(gate: &AnyHandle, when: Nanos) -> Result<()> { backend.open_gate_at(owner.get(gate)?, when) }
    fn sleep(duration: Nanos) -> Result<()> { backend.sleep(duration) }
}
