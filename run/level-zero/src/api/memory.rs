//! Device, host and shared memory.

use crate::adapter;
use crate::entry::{
    Outcome, Refusal, check_extensions, check_flags, entry, expect, given, pointer, put, require,
};
use crate::hardware::{DEVICE, Device, check_device};
use crate::objects::{Allocated, Context, objects};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_model::Order;
use inflight_simulator::{Allocation, Call, Freeing, Placement, Submission, Work};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const PAGE: u64 = 4096;
const RELAXED_LIMITS: [ze_structure_type_t; 2] = [
    ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
    ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXT_DESC,
];

fn allocate(
    call: &Call,
    context: Handle<Context>,
    kind: ze_memory_type_t,
    size: usize,
    alignment: usize,
    out: Out<u64>,
) -> Outcome {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let mut objects = objects();
    objects.contexts.get(context)?;
    out.check()?;
    require(
        size > 0,
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE,
        "was asked for no bytes",
    )?;
    let is_power = alignment.is_power_of_two();
    expect(
        call,
        is_power || alignment == 0,
        "was given an alignment that is not a power of two",
    );
    let (placement, exhausted) = match kind {
        ZE_MEMORY_TYPE_DEVICE => (Placement::Device, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY),
        _ => (Placement::Pinned, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY),
    };
    let start = call
        .allocate(placement, size)
        .ok_or(Refusal::Answer(exhausted))?;
    if is_power && alignment > 1 << 16 {
        call.free(start, Freeing::Immediate)?;
        return Err(Refusal::Lacks(format!("an alignment of {alignment} bytes")));
    }
    let id = NEXT_ID.fetch_add(1, Relaxed);
    objects.allocations.insert(start, Allocated { kind, id });
    put(out, start.0)
}

fn check_on_device(call: &Call, description: Option<&ze_device_mem_alloc_desc_t>) -> Outcome {
    let description = given(description)?;
    check_extensions(description.pNext, &RELAXED_LIMITS)?;
    expect(
        call,
        description.ordinal == 0,
        "named a memory that the device does not have",
    );
    check_flags(description.flags, 0xf)
}

fn check_on_host(description: Option<&ze_host_mem_alloc_desc_t>) -> Outcome {
    let description = given(description)?;
    check_extensions(description.pNext, &RELAXED_LIMITS)?;
    check_flags(description.flags, 0x1f)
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
        check_on_device(call, description)?;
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
        check_on_device(call, on_device)?;
        check_on_host(on_host)?;
        allocate(call, context, ZE_MEMORY_TYPE_SHARED, size, alignment, out)
    })
}

fn free(call: &Call, context: Handle<Context>, start: u64) -> Outcome {
    let (mut objects, start) = (objects(), pointer(start)?);
    objects.contexts.get(context)?;
    call.free(start, Freeing::Immediate)?;
    objects.allocations.remove(&start);
    Ok(())
}

pub(crate) extern "C" fn zeMemFree(context: Handle<Context>, start: u64) -> ze_result_t {
    entry("zeMemFree", |call| free(call, context, start))
}

/// Under either policy the memory outlives the commands that were submitted before the call. SYCL's
/// `free` promises no such thing, whichever policy its adapter uses.
pub(crate) extern "C" fn zeMemFreeExt(
    context: Handle<Context>,
    description: Option<&ze_memory_free_ext_desc_t>,
    start: u64,
) -> ze_result_t {
    static FREES: OnceLock<inflight_model::QueueId> = OnceLock::new();
    entry("zeMemFreeExt", |call| {
        let &ze_memory_free_ext_desc_t {
            pNext, freePolicy, ..
        } = given(description)?;
        check_extensions(pNext, &[])?;
        check_flags(
            freePolicy,
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE
                | ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE,
        )?;
        let address = pointer(start)?;
        if freePolicy == 0
            || adapter::is_caller(call)
            || objects().allocations.remove(&address).is_none()
        {
            return free(call, context, start);
        }
        let mut objects = objects();
        objects.contexts.get(context)?;
        let mut release = Submission::new(call.site(), Work::Release(address));
        release.after = objects
            .queues
            .values()
            .flat_map(|queue| queue.stream.all_work(call))
            .collect();
        let queue =
            FREES.get_or_init(|| call.add_queue(Order::OutOfOrder, "deferred frees".into()));
        // SAFETY: the address is an allocation of the device.
        unsafe { call.submit(*queue, release) };
        Ok(())
    })
}

fn holding(
    call: &Call,
    context: Handle<Context>,
    address: u64,
) -> Outcome<Option<(Allocation, Allocated)>> {
    let mut objects = objects();
    objects.contexts.get(context)?;
    // Runtimes ask about any pointer of the user's, null included.
    let allocation = pointer(address)
        .ok()
        .and_then(|address| call.allocation(address));
    Ok(allocation.and_then(|it| Some((it, *objects.allocations.get(&it.start)?))))
}

pub(crate) extern "C" fn zeMemGetAllocProperties(
    context: Handle<Context>,
    address: u64,
    properties: Option<&mut ze_memory_allocation_properties_t>,
    device: Out<Handle<Device>>,
) -> ze_result_t {
    entry("zeMemGetAllocProperties", |call| {
        let Allocated { kind, id } = holding(call, context, address)?
            .map(|it| it.1)
            .unwrap_or_default();
        let properties = given(properties)?;
        (properties.type_, properties.id, properties.pageSize) = (kind, id, PAGE);
        device.set_if_wanted(match kind {
            ZE_MEMORY_TYPE_DEVICE | ZE_MEMORY_TYPE_SHARED => DEVICE,
            _ => Handle::NULL,
        });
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
fn check_range(
    call: &Call,
    context: Handle<Context>,
    device: Handle<Device>,
    start: u64,
    size: usize,
) -> Outcome {
    objects().contexts.get(context)?;
    check_device(device)?;
    call.check(pointer(start)?, size)?;
    Ok(())
}

pub(crate) extern "C" fn zeContextMakeMemoryResident(
    context: Handle<Context>,
    device: Handle<Device>,
    start: u64,
    size: usize,
) -> ze_result_t {
    entry("zeContextMakeMemoryResident", |call| {
        check_range(call, context, device, start, size)
    })
}

pub(crate) extern "C" fn zeContextEvictMemory(
    context: Handle<Context>,
    device: Handle<Device>,
    start: u64,
    size: usize,
) -> ze_result_t {
    entry("zeContextEvictMemory", |call| {
        check_range(call, context, device, start, size)
    })
}
