//! How to add a missing wait, in the interface that the program uses.

use crate::source::Sites;
use inflight_intercept::{
    Frame,
    channel::{Finding, Waiter},
    python::package_of,
};
use inflight_model::Api;

/// What a program is written in.
pub struct Interface {
    /// What starts the name of one of its packages, libraries or functions.
    names: &'static [&'static str],
    queue_waits: &'static str,
    host_waits: &'static str,
    /// Another cause of a race between two streams.
    note: Option<&'static str>,
}

const fn interface(
    names: &'static [&'static str],
    queue_waits: &'static str,
    host_waits: &'static str,
) -> Interface {
    Interface {
        names,
        queue_waits,
        host_waits,
        note: None,
    }
}

/// Each before those that it may be built on.
static PYTHON: [Interface; 5] = [
    Interface {
        note: Some(
            "if these are two tensors, the caching allocator reused the memory of the first: call \
             `tensor.record_stream(stream)` for each other stream that uses it",
        ),
        ..interface(
            &["torch"],
            "`stream.wait_stream(other)` or `stream.wait_event(event)`",
            "`stream.synchronize()` or `event.synchronize()`",
        )
    },
    Interface {
        note: Some(
            "if these are two arrays, the memory pool reused the memory of the first: keep a \
             reference to it until the other stream has finished",
        ),
        ..interface(
            &["cupy", "cupy_backends"],
            "`stream.wait_event(other.record())`",
            "`stream.synchronize()` or `event.synchronize()`",
        )
    },
    interface(
        &["jax", "jaxlib"],
        "`jax.block_until_ready(array)` before another library uses it",
        "`jax.block_until_ready(array)`",
    ),
    interface(
        &["numba", "numba_cuda"],
        "`event.record(other)`, then `event.wait(stream)`",
        "`stream.synchronize()` or `event.synchronize()`",
    ),
    interface(
        &["cuda"],
        "`stream.wait(other)`, or cuEventRecord and cuStreamWaitEvent",
        "`stream.sync()`, or cuStreamSynchronize",
    ),
];

static NATIVE: [Interface; 3] = [
    interface(
        &["libsycl", "sycl::"],
        "`depends_on` with its event, or one in-order queue",
        "`event.wait()` or `queue.wait()`",
    ),
    interface(
        &["cudarc::"],
        "`stream.join(&other)` or `stream.wait(&event)`",
        "`stream.synchronize()` or `event.synchronize()`",
    ),
    interface(
        &[
            "libcudart",
            "cudaLaunch",
            "cudaMem",
            "cudaGraphLaunch",
            "__cudart",
        ],
        "cudaEventRecord, then cudaStreamWaitEvent",
        "cudaStreamSynchronize or cudaEventSynchronize",
    ),
];

static CUDA: Interface = interface(
    &[],
    "cuEventRecord, then cuStreamWaitEvent",
    "cuStreamSynchronize or cuEventSynchronize",
);
static LEVEL_ZERO: Interface = interface(&[], "an event or a barrier", "an event or a fence");

impl Interface {
    /// The one on a finding's stacks or, in Python, one that its process has loaded.
    pub fn of(finding: &Finding, sites: &mut Sites) -> &'static Self {
        let (mut packages, mut native) = (Vec::new(), Vec::new());
        for frame in finding.stacks.iter().flatten() {
            match frame {
                Frame::Python { file, .. } => packages.extend(package_of(file).map(String::from)),
                Frame::Native { module, address } => native.extend(sites.names(module, *address)),
            }
        }
        let in_python = |packages: &[String]| {
            let is_used = |name: &&str| packages.iter().any(|package| package == name);
            PYTHON.iter().find(|it| it.names.iter().any(is_used))
        };
        let is_called = |start: &&str| native.iter().any(|name| name.starts_with(start));
        (in_python(&packages).or_else(|| in_python(&finding.packages)))
            .or_else(|| NATIVE.iter().find(|it| it.names.iter().any(is_called)))
            .unwrap_or(if finding.api == Api::Cuda {
                &CUDA
            } else {
                &LEVEL_ZERO
            })
    }

    /// The calls that make `waiter` wait, and what else may be the cause.
    pub fn advice(&self, waiter: Waiter) -> (&'static str, Option<&'static str>) {
        match waiter {
            Waiter::Queue => (self.queue_waits, self.note),
            Waiter::Host => (self.host_waits, None),
        }
    }
}
