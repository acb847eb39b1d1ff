//! A device, and the handles that it gives out.

use super::{Buffer, HostBuffer, Kernel, RustKernel, Sources, owned::Owned};
use crate::Runtime;
use bytemuck::Pod;
use inflight_model::{
    Api, Backend,
    backend::{AnyBackend, Description, Error, KernelData, Result},
};
use std::{fmt, sync::Arc};

thread_local!(static MADE: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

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
        MADE.set(MADE.get() + 1);
        let backend = AnyBackend::new(backend);
        Self(Arc::new(Parts { _drain, backend }))
    }

    /// How many devices this thread has made, which tells `explore` that a test opened its own.
    #[doc(hidden)]
    pub fn made_on_this_thread() -> u64 {
        MADE.get()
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

    /// Device memory for `len` elements, with unspecified contents.
    #[track_caller]
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::allocate(self.backend(), len)
    }

    /// Device memory that holds a copy of `elements`.
    #[track_caller]
    pub fn buffer_from<T: Pod>(&self, elements: &[T]) -> Result<Buffer<T>> {
        Buffer::holding(self.backend(), elements)
    }

    /// Host memory for `len` elements, with unspecified contents.
    #[track_caller]
    pub fn host_buffer<T: Pod>(&self, len: usize) -> Result<HostBuffer<T>> {
        Buffer::allocate(self.backend(), len)
    }

    /// Host memory that holds a copy of `elements`.
    #[track_caller]
    pub fn host_buffer_from<T: Pod>(&self, elements: &[T]) -> Result<HostBuffer<T>> {
        Buffer::holding(self.backend(), elements)
    }

    /// A closed gate, for [`Queue::held_by`](super::Queue::held_by).
    #[track_caller]
    pub fn gate(&self) -> Result<Gate> {
        let owned = Owned::new(self.backend(), self.backend().create_gate()?);
        Ok(Gate(Arc::new((owned, self.clone()))))
    }

    /// Compiles the first of `sources` that is in a language of this device.
    pub fn kernel(&self, sources: &Sources) -> Result<Kernel> {
        sources.load(self.backend())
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
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device")
            .field(&self.describe().name)
            .finish()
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
