//! Allocating and freeing from the host.

use crate::{
    allocation::{self, ON_DEVICE, free},
    entry::Cx,
    error::{Error, Result, require},
    memory::{NULL, Owner, owner, owners},
    state::state,
    sys::*,
};
use inflight_intercept::{Address, Handle, Out};
use inflight_simulator::{Placement, TOTAL_BYTES};
use std::ffi::c_uint;

const PITCH_ALIGNMENT: usize = 512;
/// With unified addressing all pinned memory is mapped.
const HOST_ALLOC_FLAGS: u32 =
    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
const REGISTER_FLAGS: u32 = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;

/// The owner of what this thread allocates or registers now.
fn new_owner(flags: u32) -> Result<Owner> {
    let mut state = state();
    state.captures.check_unsafe()?;
    let owner = Owner::new(state.current()?, state.context(Handle::NULL)?.device);
    Ok(Owner { flags, ..owner })
}

fn allocate(cx: &Cx<'_>, placement: Placement, size: usize, flags: u32) -> Result<Address> {
    allocation::allocate(cx, placement, size, new_owner(flags)?)
}

fn allocate_pinned(cx: &Cx<'_>, out: &Out<Address>, size: usize, flags: c_uint) -> Result {
    require(flags & !HOST_ALLOC_FLAGS == 0)?;
    out.check()?;
    Ok(out.set(match size {
        0 => NULL,
        _ => allocate(
            cx,
            Placement::Pinned,
            size,
            flags | CU_MEMHOSTALLOC_DEVICEMAP,
        )?,
    })?)
}

/// What the program gave when it pinned the memory at `address`.
fn pinned_flags(cx: &Cx<'_>, address: Address) -> Result<c_uint> {
    let allocation = cx
        .allocation(address)
        .filter(|found| matches!(found.placement, Placement::Pinned | Placement::Registered));
    let flags = allocation.and_then(|found| Some(owner(found.start)?.flags));
    flags.ok_or(Error::InvalidValue)
}

entries! {
    Healthy [cuMemAlloc_v2] (cx, out: Out<Address>, size: usize) {
        require(size > 0)?;
        out.check()?;
        out.set(allocate(cx, Placement::Device, size, 0)?)?;
    }
    Healthy [cuMemAllocPitch_v2]
    (cx, out: Out<Address>, pitch: Out<usize>, width: usize, height: usize, element: c_uint) {
        require(width > 0 && height > 0 && [4, 8, 16].contains(&element))?;
        out.check()?;
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Error::OutOfMemory)?;
        pitch.set(row)?;
        out.set(allocate(cx, Placement::Device, row.saturating_mul(height), 0)?)?;
    }
    Healthy [cuMemAllocManaged] (cx, out: Out<Address>, size: usize, flags: c_uint) {
        require(size > 0 && [CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST].contains(&flags))?;
        out.check()?;
        out.set(allocate(cx, Placement::Managed, size, 0)?)?;
    }
    Healthy [cuMemFree_v2] (cx, address: Address) {
        free(cx, address, &ON_DEVICE)?;
    }
    Healthy [cuMemAllocHost_v2] (cx, out: Out<Address>, size: usize) {
        allocate_pinned(cx, &out, size, 0)?;
    }
    Healthy [cuMemHostAlloc] (cx, out: Out<Address>, size: usize, flags: c_uint) {
        allocate_pinned(cx, &out, size, flags)?;
    }
    Healthy [cuMemFreeHost] (cx, address: Address) {
        free(cx, address, &[Placement::Pinned])?;
    }
    Healthy [cuMemHostRegister_v2] (cx, address: Address, size: usize, flags: c_uint) {
        let is_ours = cx.allocation(address).is_some_and(|it| it.placement != Placement::Registered);
        require(address != NULL && size > 0 && !is_ours)?;
        if flags & !REGISTER_FLAGS != 0 {
            return Err(cx.refuse("registering I/O or read-only memory"));
        }
        let owner = new_owner(flags)?;
        // SAFETY: the header obliges the program to keep the memory until it is unregistered.
        unsafe { cx.register(address, size) }.map_err(|_| Error::AlreadyRegistered)?;
        owners().insert(address, owner);
    }
    Healthy [cuMemHostUnregister] (cx, address: Address) {
        cx.allocation(address).ok_or(Error::NotRegistered)?;
        free(cx, address, &[Placement::Registered])?;
    }
    Healthy [cuMemHostGetDevicePointer_v2]
    (cx, out: Out<Address>, address: Address, flags: c_uint) {
        require(flags == 0)?;
        pinned_flags(cx, address)?;
        out.set(address)?;
    }
    Healthy [cuMemHostGetFlags] (cx, flags: Out<c_uint>, address: Address) {
        flags.set(pinned_flags(cx, address)?)?;
    }
    Healthy [cuMemGetInfo_v2] (cx, free: Out<usize>, total: Out<usize>) {
        state().current()?;
        free.set_if_wanted(cx.free_bytes());
        total.set_if_wanted(TOTAL_BYTES);
    }
}
