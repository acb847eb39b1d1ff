//! Launching kernels.

use crate::{
    entry::Cx,
    error::Result,
    launch::{Description, read_attribute},
    module::Function,
    operation::Operation,
    state::state,
    stream::{AttributeValue, Stream},
};
use inflight_intercept::{Handle, In};
use std::ffi::c_uint;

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
    value: AttributeValue,
}

fn launch(
    cx: &Cx<'_>,
    description: &Description,
    stream: Handle<Stream>,
    is_cooperative: bool,
) -> Result {
    let mut state = state();
    let target = state.target(cx, stream)?;
    let launched = (description.read(cx, &mut state, target.context, is_cooperative))
        .and_then(|kernel| state.perform(cx, target, Operation::Kernel(kernel)));
    if let Err(error) = launched
        && let Some(capture) = state.captures.of(target.id)
    {
        capture.invalidate(error);
    }
    launched.map(drop)
}

entries! {
    Healthy [cuLaunchKernel, cuLaunchKernel_ptsz] (
        cx, function: Handle<Function>, x: c_uint, y: c_uint, z: c_uint, i: c_uint, j: c_uint, k: c_uint,
        shared_bytes: c_uint, stream: Handle<Stream>, pointers: In<In<u8>>, extra: In<usize>,
    ) {
        let (grid, block) = ([x, y, z], [i, j, k]);
        launch(cx, &Description { function, grid, block, shared_bytes, pointers, extra }, stream, false)?;
    }
    Healthy [cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz] (
        cx, function: Handle<Function>, x: c_uint, y: c_uint, z: c_uint, i: c_uint, j: c_uint, k: c_uint,
        shared_bytes: c_uint, stream: Handle<Stream>, pointers: In<In<u8>>,
    ) {
        let (grid, block, extra) = ([x, y, z], [i, j, k], In::NULL);
        launch(cx, &Description { function, grid, block, shared_bytes, pointers, extra }, stream, true)?;
    }
    Healthy [cuLaunchKernelEx, cuLaunchKernelEx_ptsz]
    (cx, config: In<Config>, function: Handle<Function>, pointers: In<In<u8>>, extra: In<usize>) {
        let Config { grid, block, shared_bytes, stream, attributes, attribute_count } = config.get(0)?;
        let mut is_cooperative = false;
        for Attribute { id, value } in attributes.array(attribute_count as usize)? {
            is_cooperative = read_attribute(cx, *id, value[0] as u32)?.unwrap_or(is_cooperative);
        }
        let description = Description { function, grid, block, shared_bytes, pointers, extra };
        launch(cx, &description, stream, is_cooperative)?;
    }
}
