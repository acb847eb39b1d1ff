//! What a program can ask about an address.

use crate::{
    context::Context,
    device::Device,
    entry::Cx,
    error::{Error, Result, require},
    memory::{NULL, Owner, owner, owners},
    state::state,
    sys::*,
};
use inflight_intercept::{Address, Handle, In, Out};
use inflight_simulator::{Allocation, Placement};
use std::ffi::c_uint;

/// The live allocation at an address, with the addresses that the program knows, and its owner.
fn live(cx: &Cx<'_>, address: Address) -> Option<(Allocation, Owner)> {
    let state = state();
    let found = cx
        .allocation(state.mappings.translate(address))
        .filter(|it| !it.is_freed)?;
    let of_physical = || {
        Some(Owner::new(
            Handle::NULL,
            state.physical.get(&found.start)?.properties.location.device,
        ))
    };
    let owner = owner(found.start).or_else(of_physical)?;
    let (start, size) = (state.mappings.find(address))
        .map_or((found.start, found.size), |(start, it)| (start, it.len));
    Some((
        Allocation {
            start,
            size,
            ..found
        },
        owner,
    ))
}

/// Writes a `CUpointer_attribute`, which is zero for an address that CUDA does not know.
fn attribute(cx: &Cx<'_>, out: &Out<u8>, which: u32, address: Address) -> Result {
    let (found, owner) = live(cx, address).unzip();
    let placement = found.map(|found| found.placement);
    let start = found.map_or(NULL, |found| found.start);
    let word = |value: u64| Ok(out.cast().set(value)?);
    let int = |value: u32| Ok(out.cast().set(value)?);
    match which {
        CU_POINTER_ATTRIBUTE_CONTEXT => word(
            owner
                .map_or(Handle::<Context>::NULL, |owner| owner.context)
                .raw() as u64,
        ),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => int(placement.map_or(0, |placement| match placement {
            Placement::Pinned | Placement::Registered => CU_MEMORYTYPE_HOST,
            _ => CU_MEMORYTYPE_DEVICE,
        })),
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => word(found.map_or(0, |_| address.0)),
        CU_POINTER_ATTRIBUTE_HOST_POINTER => word(
            placement
                .filter(|it| it.is_on_host())
                .map_or(0, |_| address.0),
        ),
        // No address is used twice.
        CU_POINTER_ATTRIBUTE_BUFFER_ID | CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => word(start.0),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => word(found.map_or(0, |found| found.size as u64)),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => int((placement == Some(Placement::Managed)).into()),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => int(owner
            .map_or(Device(CU_DEVICE_INVALID as i32), |owner| owner.device)
            .0 as u32),
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS => int(owner.is_some_and(|owner| owner.syncs).into()),
        CU_POINTER_ATTRIBUTE_MAPPED => int(found.is_some().into()),
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE
        | CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE => int(0),
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            word(owner.map_or(0, |owner| owner.pool.raw() as u64))
        }
        _ => Err(cx.refuse(format_args!("pointer attribute {which}"))),
    }
}

entries! {
    Healthy [cuPointerGetAttribute] (cx, out: Out<u8>, which: u32, address: Address) {
        live(cx, address).ok_or(Error::InvalidValue)?;
        attribute(cx, &out, which, address)?;
    }
    Healthy [cuPointerGetAttributes]
    (cx, count: c_uint, which: In<u32>, outs: In<Out<u8>>, address: Address) {
        for at in 0..count as usize {
            attribute(cx, &outs.get(at)?, which.get(at)?, address)?;
        }
    }
    Healthy [cuPointerSetAttribute] (cx, value: In<u32>, which: u32, address: Address) {
        require(which == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)?;
        let start = live(cx, address).ok_or(Error::InvalidValue)?.0.start;
        owners().get_mut(&start).ok_or(Error::InvalidValue)?.syncs = value.get(0)? != 0;
    }
    Healthy [cuMemGetAddressRange_v2]
    (cx, start: Out<Address>, size: Out<usize>, address: Address) {
        let (allocation, _) = live(cx, address).ok_or(Error::NotFound)?;
        start.set_if_wanted(allocation.start);
        size.set_if_wanted(allocation.size);
    }
}
