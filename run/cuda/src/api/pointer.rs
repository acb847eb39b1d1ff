//! What a program can ask about an address.

use crate::{
    entry::Cx,
    error::{Error, Result},
    memory::NULL,
    state::state,
    sys::*,
};
use inflight_intercept::{Address, In, Out};
use inflight_simulator::Allocation;
use std::ffi::c_uint;

fn live(cx: &Cx<'_>, address: Address) -> Option<Allocation> {
    cx.allocation(address)
        .filter(|allocation| !allocation.is_freed)
}

/// Writes a `CUpointer_attribute`, which is zero for an address that CUDA does not know.
fn attribute(cx: &Cx<'_>, out: &Out<u8>, which: u32, address: Address) -> Result {
    let found = live(cx, address);
    let is_on_host = found.is_some_and(|found| found.placement.is_on_host());
    let start = found.map_or(NULL, |found| found.start);
    let word = |value: u64| Ok(out.cast().set(value)?);
    let int = |value: u32| Ok(out.cast().set(value)?);
    match which {
        CU_POINTER_ATTRIBUTE_CONTEXT => word(
            state()
                .owners
                .get(&start)
                .map_or(0, |owner| owner.context.raw() as u64),
        ),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE if is_on_host => int(CU_MEMORYTYPE_HOST),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => int(found.map_or(0, |_| CU_MEMORYTYPE_DEVICE)),
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => word(found.map_or(0, |_| address.0)),
        CU_POINTER_ATTRIBUTE_HOST_POINTER => word(if is_on_host { address.0 } else { 0 }),
        // No address is used twice.
        CU_POINTER_ATTRIBUTE_BUFFER_ID | CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => word(start.0),
        CU_POINTER_ATTRIBUTE_IS_MANAGED | CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => int(0),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => word(found.map_or(0, |found| found.size as u64)),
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
    Healthy [cuMemGetAddressRange_v2]
    (cx, start: Out<Address>, size: Out<usize>, address: Address) {
        let allocation = live(cx, address).ok_or(Error::NotFound)?;
        start.set_if_wanted(allocation.start);
        size.set_if_wanted(allocation.size);
    }
}
