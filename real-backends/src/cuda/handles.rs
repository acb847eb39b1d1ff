//! Streams, events, buffers and gates, and how each is released.

use super::api::call;
use super::context::{Context, Released, allocate_pinned};
use crate::common::{Extent, HostMemory, Latch, Owned, Owner, Raw, owned_through_context};
use cudarc::driver::sys::{
    CUdeviceptr, CUevent, CUevent_flags, CUgraphExec, CUmemAttach_flags, CUstream, CUstream_flags,
};
use inflight_model::backend::Result;
use inflight_model::{Place, QueueKind};
use parking_lot::Mutex;
use std::{ptr, sync::Arc};

owned_through_context!(Buffer, Gate, Graph);

impl Owned for Queue {
    #[inline]
    fn owner(&self) -> Owner {
        self.context.owner()
    }
}

impl Owned for Event {
    #[inline]
    fn owner(&self) -> Owner {
        self.context.owner()
    }
}

/// `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
const LEGACY: CUstream = ptr::without_provenance_mut(1);
const PER_THREAD: CUstream = ptr::without_provenance_mut(2);

/// A stream, which is non-blocking unless its kind says otherwise.
pub struct Queue {
    pub(super) context: Arc<Context>,
    pub(super) kind: QueueKind,
    pub(super) raw: Raw<CUstream>,
    pub(super) profiling: bool,
    /// Whether it records. Locked for a command's calls, which another thread's must not come between.
    pub(super) is_recording: Mutex<bool>,
}

impl Queue {
    pub(super) fn create(context: &Arc<Context>, profiling: bool, kind: QueueKind) -> Result<Self> {
        context.enter()?;
        let (mut raw, flags) = match kind {
            QueueKind::Legacy => (LEGACY, None),
            QueueKind::PerThread => (PER_THREAD, None),
            QueueKind::Blocking => (ptr::null_mut(), Some(CUstream_flags::CU_STREAM_DEFAULT)),
            _ => (
                ptr::null_mut(),
                Some(CUstream_flags::CU_STREAM_NON_BLOCKING),
            ),
        };
        if let Some(flags) = flags {
            // SAFETY: the driver writes one handle.
            unsafe { call!(cuStreamCreate(&mut raw, flags as u32)) }?;
        }
        Ok(Self {
            context: context.clone(),
            raw: Raw(raw),
            profiling,
            is_recording: Mutex::default(),
            kind,
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if ![LEGACY, PER_THREAD].contains(&self.raw.0) {
            // SAFETY: the handle owns the stream.
            unsafe { self.context.release(Released::Stream(self.raw)) };
        }
    }
}

/// An executable graph.
pub(super) struct Graph {
    context: Arc<Context>,
    pub raw: Raw<CUgraphExec>,
}

impl Graph {
    /// Ends the capture of `queue`. The context is current.
    pub(super) fn captured(queue: &Queue) -> Result<Self> {
        let (mut graph, mut raw) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the driver writes one handle each time, and an executable graph needs no other.
        unsafe {
            call!(cuStreamEndCapture(queue.raw.0, &mut graph))?;
            let made = call!(cuGraphInstantiateWithFlags(&mut raw, graph, 0));
            made.and(call!(cuGraphDestroy(graph)))?;
        }
        Ok(Self {
            context: queue.context.clone(),
            raw: Raw(raw),
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle owns the graph.
        unsafe { self.context.release(Released::Graph(self.raw)) };
    }
}

/// An event recorded behind a command.
pub struct Event {
    context: Arc<Context>,
    pub(super) raw: Raw<CUevent>,
    pub(super) timed: bool,
    /// On a profiling queue, the event in front of the command, which the clock may share.
    pub(super) start: Option<Arc<Event>>,
}

impl Event {
    /// An event that has not been recorded. The context is current.
    #[inline]
    pub(super) fn create(context: &Arc<Context>, timed: bool) -> Result<Self> {
        let flags = if timed {
            CUevent_flags::CU_EVENT_DEFAULT
        } else {
            CUevent_flags::CU_EVENT_DISABLE_TIMING
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuEventCreate(&mut raw, flags as u32)) }?;
        Ok(Self {
            context: context.clone(),
            raw: Raw(raw),
            timed,
            start: None,
        })
    }

    /// A timed event at the present end of `queue`. The context is current.
    pub(super) fn stamp(queue: &Queue) -> Result<Arc<Self>> {
        let event = Self::create(&queue.context, true)?;
        event.record(queue)?;
        Ok(Arc::new(event))
    }

    #[inline]
    pub(super) fn record(&self, queue: &Queue) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(cuEventRecord(self.raw.0, queue.raw.0)) }
    }
}

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle owns the event.
        unsafe { self.context.release(Released::Event(self.raw)) };
    }
}

pub(super) enum Storage {
    Device(CUdeviceptr),
    Host(HostMemory),
}

/// Device memory, or pinned host memory.
pub struct Buffer {
    context: Arc<Context>,
    pub(super) storage: Storage,
    size: usize,
}

impl Buffer {
    pub(super) fn create(context: &Arc<Context>, place: Place, size: usize) -> Result<Self> {
        context.enter()?;
        let storage = match place {
            Place::Device => {
                let mut address = 0;
                // SAFETY: the driver writes one address.
                unsafe { call!(cuMemAlloc_v2(&mut address, size.max(1))) }?;
                Storage::Device(address)
            }
            Place::Host => {
                let start = allocate_pinned(size.max(1))?;
                // SAFETY: the memory is freed only after the buffer is dropped.
                Storage::Host(unsafe { HostMemory::zeroed(start.cast(), size) })
            }
        };
        Ok(Self {
            context: context.clone(),
            storage,
            size,
        })
    }

    /// Managed memory. The context is current.
    pub(super) fn managed(context: &Arc<Context>, size: usize) -> Result<Self> {
        let (mut address, flags) = (0, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL);
        // SAFETY: the driver writes one address.
        unsafe { call!(cuMemAllocManaged(&mut address, size, flags as u32)) }?;
        Ok(Self {
            context: context.clone(),
            storage: Storage::Device(address),
            size,
        })
    }

    /// The device address of the byte at `offset`, or null for host memory.
    #[inline]
    pub(super) fn address(&self, offset: usize) -> CUdeviceptr {
        match self.storage {
            Storage::Device(base) => base + offset as u64,
            Storage::Host(_) => 0,
        }
    }
}

impl Extent for Buffer {
    #[inline]
    fn host(&self) -> Option<&HostMemory> {
        match &self.storage {
            Storage::Device(_) => None,
            Storage::Host(memory) => Some(memory),
        }
    }

    #[inline]
    fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let memory = match &self.storage {
            Storage::Device(address) => Released::DeviceMemory(*address),
            Storage::Host(memory) => Released::HostMemory(Raw(memory.at(0).cast())),
        };
        // SAFETY: the handle owns the memory.
        unsafe { self.context.release(memory) };
    }
}

/// A word of pinned memory that streams wait on and kernels spin on.
pub struct Gate {
    pub(super) context: Arc<Context>,
    pub(super) latch: Arc<Latch>,
}

impl Gate {
    /// The device address of the gate's word, and the value that opens it.
    pub(super) fn watched(&self) -> Result<(CUdeviceptr, u32)> {
        let (flag, mut address) = (self.latch.flag(&self.context.flags)?, 0);
        // SAFETY: the word lies in mapped memory, and the driver writes one address.
        unsafe {
            call!(cuMemHostGetDevicePointer_v2(
                &mut address,
                flag.address().cast(),
                0
            ))
        }?;
        Ok((address, flag.target))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.latch.open(|| Ok(()));
        self.latch.retire(&self.context.flags);
    }
}
