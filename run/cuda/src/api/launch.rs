//! Launching kernels.

use crate::{
    entry::Cx,
    error::{Error, Result, require},
    module::Function,
    state::state,
    stream::Stream,
    sys::*,
};
use inflight_intercept::{Handle, In};
use inflight_kernels::{Geometry, Kernel, Launch};
use inflight_simulator::Work;
use smallvec::{SmallVec, smallvec};
use std::ffi::c_uint;

/// The launch attributes that only tune performance.
const HINTS: [u32; 5] = [
    CU_LAUNCH_ATTRIBUTE_IGNORE,
    CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
    CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY,
    CU_LAUNCH_ATTRIBUTE_PRIORITY,
    CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
];

/// A `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: Handle<Stream>,
    attributes: In<Attribute>,
    attribute_count: c_uint,
}

/// A `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: u32,
    value: [u64; 8],
}

/// The parameters of a launch, from whichever of its two lists the program gave.
fn parameters(
    kernel: &Kernel,
    pointers: &In<In<u8>>,
    extra: &In<usize>,
) -> Result<SmallVec<[u8; 256]>> {
    let mut bytes = smallvec![0; kernel.parameter_bytes()];
    if extra.is_null() {
        for (at, parameter) in kernel.parameters().iter().enumerate() {
            bytes[parameter.offset..][..parameter.size]
                .copy_from_slice(pointers.get(at)?.array(parameter.size)?);
        }
        return Ok(bytes);
    }
    require(pointers.is_null())?;
    let (mut buffer, mut size) = (None, 0);
    for at in (0..).step_by(2) {
        match u32::try_from(extra.get(at)?).map_err(|_| Error::InvalidValue)? {
            CU_LAUNCH_PARAM_END_AS_INT => break,
            CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT => {
                buffer = Some(extra.cast::<In<u8>>().get(at + 1)?)
            }
            CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT => {
                size = extra.cast::<In<usize>>().get(at + 1)?.get(0)?
            }
            _ => return Err(Error::InvalidValue),
        }
    }
    let needed = kernel
        .parameters()
        .last()
        .map_or(0, |last| last.offset + last.size);
    if needed > 0 {
        let buffer = buffer
            .filter(|_| size >= needed)
            .ok_or(Error::InvalidValue)?;
        bytes[..needed].copy_from_slice(buffer.array(needed)?);
    }
    Ok(bytes)
}

fn launch(
    cx: &Cx<'_>,
    function: Handle<Function>,
    geometry: Geometry,
    stream: Handle<Stream>,
    pointers: &In<In<u8>>,
    extra: &In<usize>,
) -> Result {
    let mut state = state();
    let context = state.stream(cx, stream)?.context;
    let function = state.functions.get(function)?;
    if ![Handle::NULL, context].contains(&function.context) {
        return Err(Error::InvalidHandle);
    }
    require(geometry.shared_bytes <= function.most_dynamic_shared)?;
    let parameters = parameters(&function.kernel, pointers, extra)?;
    let launch = Launch::new(&function.kernel, geometry, &parameters, &function.variables);
    let launch = launch.map_err(|_| Error::InvalidValue)?;
    let work = Work::launch(
        function.name.clone(),
        launch,
        geometry,
        function.kernel.fence(),
    );
    state.enqueue(cx, stream, work).map(drop)
}

entries! {
    Healthy [cuLaunchKernel, cuLaunchKernel_ptsz] (
        cx,
        function: Handle<Function>,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: Handle<Stream>,
        pointers: In<In<u8>>,
        extra: In<usize>,
    ) {
        let geometry = Geometry {
            grid: [grid_x, grid_y, grid_z],
            block: [block_x, block_y, block_z],
            shared_bytes: shared_bytes as usize,
        };
        launch(cx, function, geometry, stream, &pointers, &extra)?;
    }
    Healthy [cuLaunchKernelEx, cuLaunchKernelEx_ptsz]
    (cx, config: In<Config>, function: Handle<Function>, pointers: In<In<u8>>, extra: In<usize>) {
        let config = config.get(0)?;
        for at in 0..config.attribute_count as usize {
            let Attribute { id, value } = config.attributes.get(at)?;
            // Any other attribute is off if its first word is zero.
            if !HINTS.contains(&id) && value[0] as u32 != 0 {
                return Err(cx.refuse(format_args!("launch attribute {id}")));
            }
        }
        let geometry = Geometry {
            grid: config.grid,
            block: config.block,
            shared_bytes: config.shared_bytes as usize,
        };
        launch(cx, function, geometry, config.stream, &pointers, &extra)?;
    }
}
