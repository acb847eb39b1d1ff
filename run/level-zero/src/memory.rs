//! Device, host and shared memory.

use crate::device::{DEVICE, Device, check_device};
use crate::entry::{Outcome, Refusal, check_description, entry, given, put, require};
use crate::handles::{Context, objects};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::{Address, Allocation, Call, Freeing, Placement};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const PAGE: u64 = 4096;

/// What Level Zero knows of an allocation and the device does not.
#[derive(Clone, Copy)]
pub(crate) struct Allocated {
    kind: ze_memory_type_t,
    id: u64,
}

fn allocate(
    call: &Call,
    context: Handle<Context>,
    kind: ze_memory_type_t,
    size: usize,
    alignment: usize,
    out: Out<u64>,
) -> Outcome {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    out.check()?;
    let mut objects = objects();
    objects.contexts.get(context)?;
    require(
        size > 0,
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE,
        "was asked for no bytes",
    )?;
    require(
        alignment == 0 || alignment.is_power_of_two(),
        ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT,
        "was given an alignment that is not a power of two",
    )?;
    let (placement, exhausted, aligned_to) = match kind {
        ZE_MEMORY_TYPE_DEVICE => (
            Placement::Device,
            ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY,
            1 << 16,
        ),
        _ => (Placement::Pinned, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, PAGE),
    };
    if alignment as u64 > aligned_to {
        return Err(Refusal::Lacks(format!("an alignment of {alignment} bytes")));
    }
    let start = call
        .allocate(placement, size)
        .ok_or(Refusal::Answer(exhausted))?;
    let id = NEXT_ID.fetch_add(1, Relaxed);
    objects.allocations.insert(start.0, Allocated { kind, id });
    put(out, start.0)
}

fn check_on_device(description: Option<&ze_device_mem_alloc_desc_t>) -> Outcome {
    let description = given(description)?;
    check_description(description.pNext, description.flags, 0xf)?;
    require(
        description.ordinal == 0,
        ZE_RESULT_ERROR_INVALID_ARGUMENT,
        "named a memory that the device does not have",
    )
}

fn check_on_host(description: Option<&ze_host_mem_alloc_desc_t>) -> Outcome {
    let description = given(description)?;
    check_description(description.pNext, description.flags, 0x1f)
}

pub(crate) extern "C" fn zeMemAllocDevice(
    context: Handle<Context>,
    description: Option<&ze_device_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    device: Handle<Device>,
    out: Out<u64>,
) -> ze_result_t {
    entry("zeMemAllocDevice", |call| {
        check_device(device)?;
        check_on_device(description)?;
        allocate(call, context, ZE_MEMORY_TYPE_DEVICE, size, alignment, out)
    })
}

pub(crate) extern "C" fn zeMemAllocHost(
    context: Handle<Context>,
    description: Option<&ze_host_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    out: Out<u64>,
) -> ze_result_t {
    entry("zeMemAllocHost", |call| {
        check_on_host(description)?;
        allocate(call, context, ZE_MEMORY_TYPE_HOST, size, alignment, out)
    })
}

pub(crate) extern "C" fn zeMemAllocShared(
    context: Handle<Context>,
    on_device: Option<&ze_device_mem_alloc_desc_t>,
    on_host: Option<&ze_host_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    device: Handle<Device>,
    out: Out<u64>,
) -> ze_result_t {
    entry("zeMemAllocShared", |call| {
        device.optional().map_or(Ok(()), check_device)?;
        check_on_device(on_device)?;
        check_on_host(on_host)?;
        allocate(call, context, ZE_MEMORY_TYPE_SHARED, size, alignment, out)
    })
}

pub(crate) extern "C" fn zeMemFree(context: Handle<Context>, start: u64) -> ze_result_t {
    entry("zeMemFree", |call| {
        let mut objects = objects();
        objects.contexts.get(context)?;
        call.free(pointer(start)?, Freeing::Immediate)?;
        objects.allocations.remove(&start);
        Ok(())
    })
}

/// An address that must not be null.
pub(crate) fn pointer(address: u64) -> Outcome<Address> {
    given((address != 0).then_some(Address(address)))
}

fn holding(
    call: &Call,
    context: Handle<Context>,
    address: u64,
) -> Outcome<Option<(Allocation, Allocated)>> {
    let mut objects = objects();
    objects.contexts.get(context)?;
    let allocation = call.allocation(pointer(address)?).filter(|it| !it.is_freed);
    Ok(allocation.and_then(|it| objects.allocated(it.start).map(|known| (it, known))))
}

pub(crate) extern "C" fn zeMemGetAllocProperties(
    context: Handle<Context>,
    address: u64,
    properties: Option<&mut ze_memory_allocation_properties_t>,
    device: Out<Handle<Device>>,
) -> ze_result_t {
    entry("zeMemGetAllocProperties", |call| {
        let unknown = Allocated {
            kind: ZE_MEMORY_TYPE_UNKNOWN,
            id: 0,
        };
        let Allocated { kind, id } = holding(call, context, address)?.map_or(unknown, |it| it.1);
        let properties = given(properties)?;
        (properties.type_, properties.id, properties.pageSize) = (kind, id, PAGE);
        let owner = match kind {
            ZE_MEMORY_TYPE_DEVICE | ZE_MEMORY_TYPE_SHARED => DEVICE,
            _ => Handle::NULL,
        };
        device.set_if_wanted(owner);
        Ok(())
    })
}

pub(crate) extern "C" fn zeMemGetAddressRange(
    context: Handle<Context>,
    address: u64,
    start: Out<u64>,
    size: Out<usize>,
) -> ze_result_t {
    entry("zeMemGetAddressRange", |call| {
        let unknown = Refusal::Answer(ZE_RESULT_ERROR_ADDRESS_NOT_FOUND);
        let (allocation, _) = holding(call, context, address)?.ok_or(unknown)?;
        start.set_if_wanted(allocation.start.0);
        size.set_if_wanted(allocation.size);
        Ok(())
    })
}

/// All memory is resident, so only the range is checked.
pub(crate) extern "C" fn zeContextMakeMemoryResident(
    context: Handle<Context>,
    device: Handle<Device>,
    start: u64,
    size: usize,
) -> ze_result_t {
    entry("zeContextMakeMemoryResident", |call| {
        objects().contexts.get(context)?;
        check_device(device)?;
        call.check(pointer(start)?, size)?;
        Ok(())
    })
}
