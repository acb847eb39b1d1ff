//! Reserving addresses, creating memory and mapping one to the other.

use crate::{
    allocation::change_access,
    device::Devices,
    entry::Cx,
    error::{Error, Result, require},
    mapping::Mapping,
    memory::{AccessChange, Location, Physical, Properties},
    state::{State, state},
    sys::*,
};
use inflight_intercept::{Address, In, Out};
use inflight_simulator::{Freeing, Placement};
use std::sync::Arc;

const GRANULARITY: usize = 2 << 20;

fn is_whole(size: usize) -> bool {
    size > 0 && size.is_multiple_of(GRANULARITY)
}

fn physical(state: &mut State, handle: Address) -> Result<&mut Physical> {
    state.physical.get_mut(&handle).ok_or(Error::InvalidValue)
}

/// Drops a handle or a mapping. Neither call waits for work that uses the memory.
fn release(cx: &Cx<'_>, state: &mut State, handle: Address) -> Result {
    let memory = physical(state, handle)?;
    memory.references -= 1;
    if memory.references == 0 {
        state.physical.remove(&handle);
        cx.free(handle, Freeing::Immediate)?;
    }
    Ok(())
}

fn mapping(state: &State, address: Address) -> Result<Mapping> {
    Ok(state.mappings.find(address).ok_or(Error::InvalidValue)?.1)
}

entries! {
    Healthy [cuMemGetAllocationGranularity] (_, out: Out<usize>, properties: In<Properties>) {
        properties.get(0)?;
        out.set(GRANULARITY)?;
    }
    // The address that the program would like is only a hint.
    Healthy [cuMemAddressReserve] (_, out: Out<Address>, size: usize, alignment: usize, _hint: Address, flags: u64) {
        require(is_whole(size) && flags == 0 && (alignment == 0 || alignment.is_power_of_two()))?;
        out.check()?;
        let start = Arc::make_mut(&mut state().mappings).reserve(size, alignment.max(GRANULARITY), None);
        out.set(start.ok_or(Error::OutOfMemory)?)?;
    }
    Healthy [cuMemAddressFree] (_, start: Address, size: usize) {
        require(Arc::make_mut(&mut state().mappings).release(start, size))?;
    }
    Healthy [cuMemCreate] (cx, out: Out<Address>, size: usize, properties: In<Properties>, flags: u64) {
        let properties = properties.get(0)?;
        require(is_whole(size) && flags == 0)?;
        if !properties.is_on_device() {
            return Err(cx.refuse("virtual memory on the host"));
        }
        properties.location.device.check()?;
        out.check()?;
        let handle = cx.allocate(Placement::Device, size).ok_or(Error::OutOfMemory)?;
        state().physical.insert(handle, Physical { size, properties, references: 1 });
        out.set(handle)?;
    }
    Healthy [cuMemRelease] (cx, handle: Address) {
        release(cx, &mut state(), handle)?;
    }
    Healthy [cuMemRetainAllocationHandle] (_, out: Out<Address>, address: Address) {
        let mut state = state();
        let handle = mapping(&state, address)?.target;
        out.set(handle)?;
        physical(&mut state, handle)?.references += 1;
    }
    Healthy [cuMemGetAllocationPropertiesFromHandle] (_, out: Out<[u64; 4]>, handle: Address) {
        out.set([0; 4])?;
        out.cast().set(physical(&mut state(), handle)?.properties)?;
    }
    Healthy [cuMemMap] (_, start: Address, len: usize, offset: usize, target: Address, flags: u64) {
        let mut state = state();
        require(is_whole(len) && start.0.is_multiple_of(GRANULARITY as u64) && offset == 0 && flags == 0)?;
        require(state.mappings.is_vacant(start, len))?;
        let memory = physical(&mut state, target)?;
        require(len <= memory.size)?;
        memory.references += 1;
        Arc::make_mut(&mut state.mappings).map(start, Mapping { len, target, access: Devices::default() });
    }
    Healthy [cuMemUnmap] (cx, start: Address, len: usize) {
        let mut state = state();
        require(state.mappings.node_device(start).is_none())?;
        for start in state.mappings.whole(start, len).ok_or(Error::InvalidValue)? {
            let mapping = Arc::make_mut(&mut state.mappings).unmap(start).ok_or(Error::InvalidValue)?;
            release(cx, &mut state, mapping.target)?;
        }
    }
    Healthy [cuMemSetAccess] (_, start: Address, len: usize, changes: In<AccessChange>, count: usize) {
        let mut state = state();
        for start in state.mappings.whole(start, len).ok_or(Error::InvalidValue)? {
            let old = mapping(&state, start)?;
            let access = change_access(old.access, changes.array(count)?)?;
            Arc::make_mut(&mut state.mappings).map(start, Mapping { access, ..old });
        }
    }
    Healthy [cuMemGetAccess] (_, flags: Out<u64>, location: In<Location>, address: Address) {
        let device = location.get(0)?.device;
        device.check()?;
        let has_access = mapping(&state(), address)?.access.contains(device);
        flags.set(if has_access { CU_MEM_ACCESS_FLAGS_PROT_READWRITE.into() } else { 0 })?;
    }
}
