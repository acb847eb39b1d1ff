//! Stream-ordered memory.

use crate::{
    device::Device,
    entry::Cx,
    error::{Error, Result, require},
    memory::{DEFAULT_POOL, NULL, Pool},
    state::{free, state},
    stream::Stream,
    sys::*,
};
use inflight_intercept::{Address, Handle, In, Out};
use inflight_simulator::{Placement, Work};

const ON_DEVICE: [Placement; 2] = [Placement::Device, Placement::StreamOrdered];

/// The start of a `CUmemPoolProps`.
#[repr(C)]
struct Properties {
    allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    location: Device,
}

fn allocate(cx: &Cx<'_>, out: &Out<Address>, size: usize, stream: Handle<Stream>) -> Result {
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
    (cx, out: Out<Address>, size: usize, stream: Handle<Stream>) {
        allocate(cx, &out, size, stream)?;
    }
    Healthy [cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_ptsz]
    (cx, out: Out<Address>, size: usize, pool: Handle<Pool>, stream: Handle<Stream>) {
        state().pools.get(pool)?;
        allocate(cx, &out, size, stream)?;
    }
    Healthy [cuMemFreeAsync, cuMemFreeAsync_ptsz] (cx, address: Address, stream: Handle<Stream>) {
        let mut state = state();
        let can_be_freed = cx.allocation(address).is_some_and(|allocation| {
            allocation.start == address && !allocation.is_freed && ON_DEVICE.contains(&allocation.placement)
        });
        if !can_be_freed {
            // A free from the host is refused, and reported, for the same reasons.
            drop(state);
            return free(cx, address, &ON_DEVICE);
        }
        state.enqueue(cx, stream, Work::Release(address))?;
        state.owners.remove(&address);
    }
    Initialised [cuDeviceGetDefaultMemPool] (_, pool: Out<Handle<Pool>>, device: Device) {
        device.check()?;
        pool.set(DEFAULT_POOL)?;
    }
    Initialised [cuDeviceGetMemPool] (_, pool: Out<Handle<Pool>>, device: Device) {
        device.check()?;
        pool.set(state().current_pool)?;
    }
    Initialised [cuDeviceSetMemPool] (_, device: Device, pool: Handle<Pool>) {
        device.check()?;
        let mut state = state();
        state.pools.get(pool)?;
        state.current_pool = pool;
    }
    Healthy [cuMemPoolCreate] (cx, out: Out<Handle<Pool>>, properties: In<Properties>) {
        let properties = properties.get(0)?;
        if (properties.allocation_type, properties.handle_types, properties.location_type)
            != (CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, CU_MEM_LOCATION_TYPE_DEVICE)
        {
            return Err(cx.refuse("memory pools that are shared, managed or on the host"));
        }
        properties.location.check()?;
        out.check()?;
        out.set(state().pools.add(Pool::default()))?;
    }
    Healthy [cuMemPoolDestroy] (_, pool: Handle<Pool>) {
        require(pool != DEFAULT_POOL)?;
        let mut state = state();
        state.pools.remove(pool)?;
        if state.current_pool == pool {
            state.current_pool = DEFAULT_POOL;
        }
    }
    Healthy [cuMemPoolTrimTo] (_, pool: Handle<Pool>, _keep: usize) {
        state().pools.get(pool)?;
    }
    Healthy [cuMemPoolSetAttribute] (cx, pool: Handle<Pool>, which: u32, value: In<u8>) {
        let mut state = state();
        let pool = state.pools.get(pool)?;
        match which {
            CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES..=CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES => pool.reuse[which as usize - 1] = value.cast().get(0)?,
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.release_threshold = value.cast().get(0)?,
            _ => return Err(cx.refuse(USAGE)),
        }
    }
    Healthy [cuMemPoolGetAttribute] (cx, pool: Handle<Pool>, which: u32, value: Out<u8>) {
        let mut state = state();
        let pool = state.pools.get(pool)?;
        match which {
            CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES..=CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES => value.cast().set(pool.reuse[which as usize - 1])?,
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => value.cast().set(pool.release_threshold)?,
            _ => return Err(cx.refuse(USAGE)),
        }
    }
}
