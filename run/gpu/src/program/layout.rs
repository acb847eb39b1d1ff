//! The structs of `cuda.h` that calls and graph nodes are described with.

use super::Arguments;
use crate::trace::{Form, Handle, RawStream, Region, Work};
use std::{ffi::c_void, ops::Range};

/// `CUmemorytype`.
const HOST: u32 = 1;
const ARRAY: u32 = 3;
/// `CU_MEMCPY_SRC_ACCESS_ORDER_STREAM`. Under the others the source may be read during the call.
const IN_STREAM_ORDER: u32 = 1;

/// Half of `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Side2d {
    x: u64,
    y: u64,
    memory: u32,
    host: u64,
    device: u64,
    array: Handle,
    pitch: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Copy2d {
    sides: [Side2d; 2],
    width: u64,
    height: u64,
}

fn address(memory: u32, host: u64, device: u64) -> Option<u64> {
    (memory != ARRAY).then_some(if memory == HOST { host } else { device })
}

impl Copy2d {
    pub fn work(&self, form: Form) -> Work {
        let [from, to] = self.sides.map(|it| {
            let offset = it.y.wrapping_mul(it.pitch).wrapping_add(it.x);
            let start = address(it.memory, it.host, it.device)?.wrapping_add(offset);
            Some(Region::new(start, self.width, [(self.height, it.pitch)]))
        });
        Work::Copy { from, to, form }
    }
}

/// Half of `CUDA_MEMCPY3D`, or of `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Side3d {
    corner: [u64; 3],
    level: u64,
    memory: u32,
    host: u64,
    device: u64,
    array: Handle,
    context: Handle,
    pitch: u64,
    height: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    sides: [Side3d; 2],
    extent: [u64; 3],
}

impl Copy3d {
    pub fn work(&self, form: Form) -> Work {
        let [width, height, depth] = self.extent;
        let [from, to] = self.sides.map(|it| {
            let ([x, y, z], slice) = (it.corner, it.pitch.wrapping_mul(it.height));
            let offsets = [x, y.wrapping_mul(it.pitch), z.wrapping_mul(slice)];
            let base = address(it.memory, it.host, it.device)?;
            let start = offsets.into_iter().fold(base, u64::wrapping_add);
            Some(Region::new(
                start,
                width,
                [(height, it.pitch), (depth, slice)],
            ))
        });
        Work::Copy { from, to, form }
    }
}

/// `CUmemcpyAttributes`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CopyAttributes {
    source_order: u32,
    rest: [u32; 5],
}

impl CopyAttributes {
    pub fn reads_in_order(&self) -> bool {
        self.source_order == IN_STREAM_ORDER
    }
}

/// `CUmemcpy3DOperand`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand {
    kind: u32,
    pointer: u64,
    row: u64,
    layer: u64,
    hint: u64,
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BatchCopy3d {
    sides: [Operand; 2],
    extent: [u64; 3],
    source_order: u32,
    flags: u32,
}

impl BatchCopy3d {
    /// A copy to or from an array is left out, since it counts in elements of that array.
    pub fn work(batch: &[Self]) -> Work {
        const POINTER: u32 = 1;
        let (mut from, mut to) = (Vec::new(), Vec::new());
        for copy in batch
            .iter()
            .filter(|it| it.sides.iter().all(|it| it.kind == POINTER))
        {
            let [width, height, depth] = copy.extent;
            let [source, destination] = copy.sides.map(|it| {
                let (row, layer) = (it.row.max(width), it.layer.max(height));
                Region::new(
                    it.pointer,
                    width,
                    [(height, row), (depth, row.wrapping_mul(layer))],
                )
            });
            from.extend(Some(source).filter(|_| copy.source_order == IN_STREAM_ORDER));
            to.push(destination);
        }
        Work::Batch { from, to }
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Memset {
    pub start: u64,
    pub pitch: u64,
    pub value: u32,
    pub element: u32,
    pub width: u64,
    pub height: u64,
}

impl Memset {
    pub fn work(&self, form: Form) -> Work {
        let width = self.width.saturating_mul(self.element.into());
        let to = Region::new(self.start, width, [(self.height, self.pitch)]);
        Work::Fill { to, form }
    }
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AllocationNode {
    pool: [u64; 13],
    pub size: u64,
    pub start: u64,
}

/// A wait for a value in memory, or a write of one.
#[derive(Clone)]
pub enum ValueOperation {
    Wait(Range<u64>),
    Write(Range<u64>),
}

/// `CUstreamBatchMemOpParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryOperation {
    kind: u32,
    address: u64,
    rest: [u64; 4],
}

impl MemoryOperation {
    pub fn read_all(first: *const Self, count: u32) -> Vec<ValueOperation> {
        let read = |it: &Self| {
            let bytes = |size| it.address..it.address.saturating_add(size);
            match it.kind {
                1 => Some(ValueOperation::Wait(bytes(4))),
                2 => Some(ValueOperation::Write(bytes(4))),
                4 => Some(ValueOperation::Wait(bytes(8))),
                5 => Some(ValueOperation::Write(bytes(8))),
                _ => None,
            }
        };
        Arguments::array(first, count as usize)
            .iter()
            .filter_map(read)
            .collect()
    }
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MemoryOperationsNode {
    context: Handle,
    pub count: u32,
    pub first: *const MemoryOperation,
    flags: u32,
}

/// The grid, the block and the bytes of dynamic shared memory.
pub type Geometry = [u32; 7];

/// `CUDA_KERNEL_NODE_PARAMS`, which also describes any other launch here.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelCall {
    /// A `CUfunction` or a `CUkernel`.
    pub function: Handle,
    pub geometry: Geometry,
    pub parameters: *const *const u8,
    pub extra: *const *const c_void,
    /// Stands in if `function` is null.
    pub kernel: Handle,
    pub context: Handle,
}

impl KernelCall {
    /// The parameters as the kernel gets them. `layout` has the bytes that each one takes.
    pub fn parameter_bytes(&self, layout: &[Range<usize>]) -> Vec<u8> {
        if self.parameters.is_null() {
            return self.packed().to_vec();
        }
        let mut bytes = vec![0; layout.iter().map(|it| it.end).max().unwrap_or(0)];
        for (place, &value) in layout
            .iter()
            .zip(Arguments::array(self.parameters, layout.len()))
        {
            let value = Arguments::array(value, place.len());
            bytes[place.start..][..value.len()].copy_from_slice(value);
        }
        bytes
    }

    /// The buffer that `extra` names.
    fn packed(&self) -> &[u8] {
        const POINTER: usize = 1;
        const SIZE: usize = 2;
        let (mut buffer, mut size, mut next) = (std::ptr::null(), 0, self.extra);
        while let [key] = Arguments::array(next, 1)
            && [POINTER, SIZE].contains(&key.addr())
            && let &[_, value] = Arguments::array(next, 2)
        {
            if key.addr() == POINTER {
                buffer = value.cast();
            } else if let &[bytes] = Arguments::array(value.cast::<usize>(), 1) {
                size = bytes;
            }
            next = next.wrapping_add(2);
        }
        Arguments::array(buffer, size)
    }
}

/// `CUlaunchAttribute`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaunchAttribute {
    id: u32,
    value: [usize; 8],
}

/// `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaunchConfig {
    pub geometry: Geometry,
    pub stream: RawStream,
    attributes: *const LaunchAttribute,
    count: u32,
}

impl LaunchConfig {
    fn attributes(&self) -> impl Iterator<Item = &LaunchAttribute> {
        Arguments::array(self.attributes, self.count as usize).iter()
    }

    /// The events that are recorded while the kernel runs.
    pub fn events(&self) -> Vec<Handle> {
        const PROGRAMMATIC_EVENT: u32 = 7;
        const LAUNCH_COMPLETION_EVENT: u32 = 12;
        (self.attributes())
            .filter(|it| [PROGRAMMATIC_EVENT, LAUNCH_COMPLETION_EVENT].contains(&it.id))
            .map(|it| Handle(it.value[0]))
            .collect()
    }

    /// Whether the kernel may start before the previous one has finished.
    pub fn is_programmatic(&self) -> bool {
        const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
        (self.attributes())
            .any(|it| it.id == PROGRAMMATIC_STREAM_SERIALIZATION && it.value[0] as u32 != 0)
    }
}

/// `CUgraphNodeType`.
pub mod node {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    pub const HOST: u32 = 3;
    pub const GRAPH: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT_EVENT: u32 = 6;
    pub const RECORD_EVENT: u32 = 7;
    pub const ALLOCATE: u32 = 10;
    pub const FREE: u32 = 11;
    pub const MEMORY_OPERATIONS: u32 = 12;
}

// The sizes that `cuda.h` of CUDA 13.0 gives them.
const _: () = {
    assert!(size_of::<Copy2d>() == 128 && size_of::<Copy3d>() == 200);
    assert!(size_of::<BatchCopy3d>() == 112 && size_of::<CopyAttributes>() == 24);
    assert!(size_of::<AllocationNode>() == 120 && size_of::<MemoryOperation>() == 48);
    assert!(size_of::<KernelCall>() == 72 && size_of::<LaunchAttribute>() == 72);
};
