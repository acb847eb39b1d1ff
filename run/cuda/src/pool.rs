//! Stream-ordered memory. It is never reused, so pools differ only in the settings they hold.

use crate::{
    device::Device,
    entry::{Cx, In, Out, require},
    error::{Error, Result},
    memory::{self, NULL},
    state::{Handle, state},
};
use inflight_simulator::{Address, Placement, Work};
use std::ffi::c_int;

const ON_DEVICE: [Placement; 2] = [Placement::Device, Placement::StreamOrdered];

pub struct Pool {
    /// The three `REUSE` attributes.
    reuse: [c_int; 3],
    release_threshold: u64,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            reuse: [1; 3],
            release_threshold: 0,
        }
    }
}

/// The start of a `CUmemPoolProps`.
#[repr(C)]
struct Properties {
    allocation_type: c_int,
    handle_types: c_int,
    location_type: c_int,
    location: Device,
}

fn allocate(cx: &Cx<'_>, out: &Out<Address>, size: usize, stream: Handle) -> Result {
    let mut state = state();
    state.stream(cx, stream)?;
    out.set(NULL)?;
    if size > 0 {
        let address = cx
            .allocate(Placement::StreamOrdered, size)
            .ok_or(Error::OutOfMemory)?;
        state.enqueue(cx, stream, Work::Allocate(address))?;
        out.set(address)?;
    }
    Ok(())
}

const USAGE: &str = "the usage figures of a memory pool";

entries! {
    Healthy [cuMemAllocAsync, cuMemAllocAsync_ptsz]
    (cx, out: Out<Address>, size: usize, stream: Handle) {
        allocate(cx, &out, size, stream)?;
    }
    Healthy [cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_ptsz]
    (cx, out: Out<Address>, size: usize, pool: Handle, stream: Handle) {
        state().pools.get(cx, pool)?;
        allocate(cx, &out, size, stream)?;
    }
    Healthy [cuMemFreeAsync, cuMemFreeAsync_ptsz] (cx, address: Address, stream: Handle) {
        let mut state = state();
        let can_be_freed = cx.allocation(address).is_some_and(|allocation| {
            allocation.start == address && !allocation.is_freed && ON_DEVICE.contains(&allocation.placement)
        });
        if !can_be_freed {
            // A free from the host is refused, and reported, for the same reasons.
            drop(state);
            return memory::free(cx, address, &ON_DEVICE);
        }
        state.enqueue(cx, stream, Work::Release(address))?;
        state.owners.remove(&address);
    }
    Initialised [cuDeviceGetDefaultMemPool] (_, pool: Out<Handle>, device: Device) {
        device.check()?;
        pool.set(Handle::DEFAULT_POOL)?;
    }
    Initialised [cuDeviceGetMemPool] (_, pool: Out<Handle>, device: Device) {
        device.check()?;
        pool.set(state().current_pool)?;
    }
    Initialised [cuDeviceSetMemPool] (cx, device: Device, pool: Handle) {
        device.check()?;
        let mut state = state();
        state.pools.get(cx, pool)?;
        state.current_pool = pool;
    }
    Healthy [cuMemPoolCreate] (cx, out: Out<Handle>, properties: In<Properties>) {
        let properties = properties.get(0)?;
        if (properties.allocation_type, properties.handle_types, properties.location_type) != (1, 0, 1) {
            return Err(cx.refuse("memory pools that are shared, managed or on the host"));
        }
        properties.location.check()?;
        let mut state = state();
        let handle = state.new_handle();
        out.set(handle)?;
        state.pools.live.insert(handle, Pool::default());
    }
    Healthy [cuMemPoolDestroy] (cx, pool: Handle) {
        require(pool != Handle::DEFAULT_POOL)?;
        let mut state = state();
        state.pools.take(cx, pool)?;
        if state.current_pool == pool {
            state.current_pool = Handle::DEFAULT_POOL;
        }
    }
    Healthy [cuMemPoolTrimTo] (cx, pool: Handle, _keep: usize) {
        state().pools.get(cx, pool)?;
    }
    Healthy [cuMemPoolSetAttribute] (cx, pool: Handle, which: c_int, value: In<u8>) {
        let mut state = state();
        let pool = state.pools.get(cx, pool)?;
        match which {
            1..=3 => pool.reuse[which as usize - 1] = value.cast().get(0)?,
            4 => pool.release_threshold = value.cast().get(0)?,
            _ => return Err(cx.refuse(USAGE)),
        }
    }
    Healthy [cuMemPoolGetAttribute] (cx, pool: Handle, which: c_int, value: Out<u8>) {
        let mut state = state();
        let pool = state.pools.get(cx, pool)?;
        match which {
            1..=3 => value.cast().set(pool.reuse[which as usize - 1])?,
            4 => value.cast().set(pool.release_threshold)?,
            _ => return Err(cx.refuse(USAGE)),
        }
    }
}
