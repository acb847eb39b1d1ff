//! What a program can ask about an address.

use crate::{
    entry::{Cx, In, Out},
    error::{Error, Result},
    memory::NULL,
    state::{Handle, state},
};
use inflight_simulator::{Address, Allocation};
use std::ffi::{c_int, c_uint};

fn live(cx: &Cx<'_>, address: Address) -> Option<Allocation> {
    cx.allocation(address)
        .filter(|allocation| !allocation.is_freed)
}

/// Writes a `CUpointer_attribute`, which is zero for an address that CUDA does not know.
fn attribute(cx: &Cx<'_>, out: &Out<u8>, which: c_int, address: Address) -> Result {
    let found = live(cx, address);
    let is_on_host = found.is_some_and(|found| found.placement.is_on_host());
    let start = found.map_or(NULL, |found| found.start);
    let word = |value: u64| out.cast().set(value);
    let int = |value: c_int| out.cast().set(value);
    match which {
        // CONTEXT
        1 => word(
            state()
                .owners
                .get(&start)
                .map_or(Handle::NULL, |owner| owner.context)
                .0 as u64,
        ),
        // MEMORY_TYPE
        2 => int(found.map_or(0, |_| if is_on_host { 1 } else { 2 })),
        // DEVICE_POINTER, HOST_POINTER
        3 => word(found.map_or(0, |_| address.0)),
        4 => word(if is_on_host { address.0 } else { 0 }),
        // BUFFER_ID, RANGE_START_ADDR: no address is used twice.
        7 | 11 => word(start.0),
        // IS_MANAGED, DEVICE_ORDINAL
        8 | 9 => int(0),
        // RANGE_SIZE
        12 => word(found.map_or(0, |found| found.size as u64)),
        _ => Err(cx.refuse(format_args!("pointer attribute {which}"))),
    }
}

entries! {
    Healthy [cuPointerGetAttribute] (cx, out: Out<u8>, which: c_int, address: Address) {
        live(cx, address).ok_or(Error::InvalidValue)?;
        attribute(cx, &out, which, address)?;
    }
    Healthy [cuPointerGetAttributes]
    (cx, count: c_uint, which: In<c_int>, outs: In<Out<u8>>, address: Address) {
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
