//! A device, and the handles that it gives out.

use super::{Buffer, HostBuffer, Kernel, Queue, RustKernel, Sources};
use crate::Runtime;
use bytemuck::Pod;
use inflight_model::{
    Api, Backend, Order, QueueOptions,
    backend::{AnyBackend, AnyHandle, Description, Error, KernelData, Result},
};
use std::{fmt, sync::Arc};

/// One device. Clones share it, and so do its queues, events and gates.
///
/// Dropping the last of all those waits for the work that is left, host tasks included, so that a
/// program which just returns loses none. A host task or a panicking thread does not wait.
#[derive(Clone)]
pub struct Device(Arc<Parts>);

struct Parts {
    _drain: Option<Box<dyn Send + Sync>>,
    /// Buffers and kernels share only this, since host tasks keep those.
    backend: AnyBackend,
}

impl Device {
    /// Puts the [`Runtime`] on top of any backend that runs in real time.
    pub fn new(backend: impl Backend) -> Self {
        let runtime = Runtime::new(backend);
        Self::from_parts(Some(runtime.drain_on_drop()), runtime)
    }

    fn from_parts(_drain: Option<Box<dyn Send + Sync>>, backend: impl Backend) -> Self {
        let backend = AnyBackend::new(backend);
        Self(Arc::new(Parts { _drain, backend }))
    }

    /// Uses a backend that already meets the full contract, with nothing in between.
    pub fn unwrapped(backend: impl Backend) -> Result<Self> {
        match backend.describe().contract.api {
            Api::Full => Ok(Self::from_parts(None, backend)),
            api => Err(Error::Misuse(format!(
                "a backend under the {api} contract needs `Device::new`"
            ))),
        }
    }

    /// The device's name, whether it is simulated, and what it can do.
    pub fn describe(&self) -> &Description {
        self.backend().describe()
    }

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
        Ok(Queue::new(
            self.backend().create_queue(options)?,
            self.clone(),
        ))
    }

    /// Device memory for `len` elements, with unspecified contents.
    #[track_caller]
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::allocate(self, len)
    }

    /// Device memory that holds a copy of `elements`.
    #[track_caller]
    pub fn buffer_from<T: Pod>(&self, elements: &[T]) -> Result<Buffer<T>> {
        Buffer::holding(self, elements)
    }

    /// Host memory for `len` elements, with unspecified contents.
    #[track_caller]
    pub fn host_buffer<T: Pod>(&self, len: usize) -> Result<HostBuffer<T>> {
        Buffer::allocate(self, len)
    }

    /// Host memory that holds a copy of `elements`.
    #[track_caller]
    pub fn host_buffer_from<T: Pod>(&self, elements: &[T]) -> Result<HostBuffer<T>> {
        Buffer::holding(self, elements)
    }

    /// A shut gate, for [`Queue::held_by`].
    #[track_caller]
    pub fn gate(&self) -> Result<Gate> {
        let owned = self.own(self.backend().create_gate()?);
        Ok(Gate(Arc::new((owned, self.clone()))))
    }

    /// Compiles the first of `sources` that is in a language of this device.
    pub fn kernel(&self, sources: &Sources) -> Result<Kernel> {
        sources.load(self)
    }

    /// A kernel for simulated devices alone, which is launched without `unsafe`. The closure is
    /// called once for the whole grid.
    pub fn rust_kernel(
        &self,
        body: impl Fn(&mut KernelData) + Send + Sync + 'static,
    ) -> Result<RustKernel> {
        self.kernel(&Sources::new("closure").rust(body))
            .map(RustKernel)
    }

    #[inline]
    pub(super) fn backend(&self) -> &AnyBackend {
        &self.0.backend
    }

    pub(super) fn own(&self, handle: AnyHandle) -> Owned {
        Owned {
            handle,
            backend: self.0.backend.clone(),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device")
            .field(&self.describe().name)
            .finish()
    }
}

/// A backend's handle, which is dropped before its backend can be.
pub(super) struct Owned {
    pub handle: AnyHandle,
    backend: AnyBackend,
}

impl fmt::Debug for Owned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.describe().name.fmt(f)
    }
}

impl Owned {
    #[inline]
    pub fn backend(&self) -> &AnyBackend {
        &self.backend
    }
}

/// Holds commands back until the host opens it. Dropping the last clone opens it too.
#[derive(Clone, Debug)]
pub struct Gate(Arc<(Owned, Device)>);

impl Drop for Gate {
    fn drop(&mut self) {
        let gate = self.owned();
        _ = gate.backend().let_go_of_gate(&gate.handle);
    }
}

impl Gate {
    /// It is dropped, and so opened, before the device waits for its work.
    pub(super) fn owned(&self) -> &Owned {
        &self.0.0
    }

    /// Lets the held commands start. It does nothing to a gate that is open or failed.
    #[track_caller]
    pub fn open(&self) -> Result<()> {
        self.owned().backend().open_gate(&self.owned().handle)
    }

    /// Fails the held commands, and all that depends on them, without running them.
    #[track_caller]
    pub fn fail(&self) -> Result<()> {
        self.owned().backend().fail_gate(&self.owned().handle)
    }
}
