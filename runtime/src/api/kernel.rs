//! Users' kernels and their arguments.

use super::owned::Owned;
use bytemuck::Pod;
use inflight_model::{
    Access, Backend, Span,
    backend::{self, AnyBackend, AnyHandle, Error, Grid, KernelData, KernelSource, Result, SpirV},
};
use std::sync::Arc;

/// One kernel written in several languages, so that a program runs unchanged on every device.
#[derive(Clone)]
#[must_use]
pub struct Sources {
    entry: String,
    sources: Vec<KernelSource>,
}

impl Sources {
    /// The kernel whose function is called `entry`, with no code yet.
    pub fn new(entry: impl Into<String>) -> Self {
        Self {
            entry: entry.into(),
            sources: Vec::new(),
        }
    }

    /// Adds PTX, for CUDA.
    pub fn ptx(self, text: impl Into<String>) -> Self {
        self.with(KernelSource::Ptx(text.into()))
    }

    /// Adds OpenCL C.
    pub fn opencl_c(self, text: impl Into<String>) -> Self {
        self.with(KernelSource::OpenClC(text.into()))
    }

    /// Adds a SPIR-V module of the OpenCL flavour, for Level Zero and OpenCL.
    ///
    /// # Safety
    ///
    /// `module` must be valid SPIR-V, since drivers do not validate it.
    ///
    /// ```compile_fail,E0133
    /// inflight_runtime::Sources::new("k").spirv([0]);
    /// ```
    #[allow(unsafe_code)]
    pub unsafe fn spirv(self, module: impl Into<Vec<u8>>) -> Self {
        // SAFETY: the caller makes the same promise.
        self.with(KernelSource::SpirV(unsafe { SpirV::new(module) }))
    }

    /// Adds a closure, for simulated devices. It is called once for the whole grid.
    pub fn rust(self, body: impl Fn(&mut KernelData) + Send + Sync + 'static) -> Self {
        self.with(KernelSource::Closure(Arc::new(body)))
    }

    fn with(mut self, source: KernelSource) -> Self {
        self.sources.push(source);
        self
    }

    pub(super) fn load(&self, backend: &AnyBackend) -> Result<Kernel> {
        for source in &self.sources {
            match backend.load_kernel(source, &self.entry) {
                Err(Error::Unsupported(_)) => {}
                loaded => return Ok(Kernel(Arc::new(Owned::new(backend, loaded?)))),
            }
        }
        let languages: Vec<_> = self.sources.iter().map(KernelSource::language).collect();
        Err(Error::Unsupported(format!(
            "any source of the kernel `{}`, which has [{}]",
            self.entry,
            languages.join(", ")
        )))
    }
}

/// A compiled kernel, for [`Queue::launch`](super::Queue::launch).
#[derive(Clone, Debug)]
pub struct Kernel(pub(super) Arc<Owned>);

/// A kernel that is a Rust closure, for [`Queue::run`](super::Queue::run).
#[derive(Clone, Debug)]
pub struct RustKernel(pub(super) Kernel);

/// An argument of a launch: a [value](Self::value), or a buffer's
/// [`reads`](super::Buffer::reads), [`writes`](super::Buffer::writes) or
/// [`atomics`](super::Buffer::atomics).
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a>(pub(super) backend::Arg<'a, &'a AnyHandle>);

impl<'a> Arg<'a> {
    /// A value, copied when the launch is submitted.
    pub fn value<T: Pod>(value: &'a T) -> Self {
        Self(backend::Arg::Value(bytemuck::bytes_of(value)))
    }

    #[inline]
    pub(super) fn range(span: Span<&'a AnyHandle>, access: Access) -> Self {
        Self(backend::Arg::Buffer(span, access))
    }
}

/// The smallest one-dimensional grid that has `threads` threads in groups of `group_size`.
#[inline]
pub fn grid(threads: u32, group_size: u32) -> Grid {
    Grid {
        groups: [threads.div_ceil(group_size.max(1)), 1, 1],
        group_size: [group_size, 1, 1],
    }
}
