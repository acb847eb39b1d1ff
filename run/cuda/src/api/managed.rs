//! Hints about managed memory. Nothing migrates here, so they only keep their places in streams.

use crate::{
    device::Device,
    entry::Cx,
    error::{Result, require},
    memory::Location,
    operation::Operation,
    state::state,
    stream::Stream,
    sys::*,
};
use inflight_intercept::{Address, Handle};
use inflight_simulator::Placement;

fn check(cx: &Cx<'_>, start: Address, len: usize) -> Result {
    let allocation = cx
        .allocation(start)
        .filter(|it| it.placement == Placement::Managed);
    require(allocation.is_some_and(|it| !it.is_freed && start.offset(len) <= it.bytes().end))
}

fn mark(cx: &Cx<'_>, start: Address, len: usize, stream: Handle<Stream>) -> Result {
    check(cx, start, len)?;
    let mut state = state();
    let target = state.target(cx, stream)?;
    state.perform(cx, target, Operation::Marker).map(drop)
}

entries! {
    // The advice and its location follow.
    Healthy [cuMemAdvise, cuMemAdvise_v2] (cx, start: Address, len: usize) {
        check(cx, start, len)?;
    }
    Healthy [cuMemPrefetchAsync, cuMemPrefetchAsync_ptsz]
    (cx, start: Address, len: usize, device: Device, stream: Handle<Stream>) {
        if device.0 as u32 != CU_DEVICE_CPU {
            device.check()?;
        }
        mark(cx, start, len, stream)?;
    }
    Healthy [cuMemPrefetchAsync_v2, cuMemPrefetchAsync_v2_ptsz]
    (cx, start: Address, len: usize, location: Location, flags: u32, stream: Handle<Stream>) {
        require(flags == 0 && location.kind != CU_MEM_LOCATION_TYPE_INVALID)?;
        if location.kind == CU_MEM_LOCATION_TYPE_DEVICE {
            location.device.check()?;
        }
        mark(cx, start, len, stream)?;
    }
    // The device can use managed memory while the host does, whatever it is attached to.
    Healthy [cuStreamAttachMemAsync, cuStreamAttachMemAsync_ptsz]
    (cx, stream: Handle<Stream>, start: Address, len: usize, flags: u32) {
        require([CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST, CU_MEM_ATTACH_SINGLE].contains(&flags))?;
        mark(cx, start, len, stream)?;
    }
}
