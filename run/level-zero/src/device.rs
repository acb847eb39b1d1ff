//! The one device, and what it says about itself.

use crate::clock;
use crate::driver::{Driver, check_driver, check_not_lost, version};
use crate::entry::{Outcome, entry, given, one_of, put};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::{Call, TOTAL_BYTES};
use std::ffi::c_char;

pub(crate) struct Device;

pub(crate) const DEVICE: Handle<Device> = Handle::fixed(2);
/// The engines of the one command queue group. Queues that share one still overlap, as they may.
pub(crate) const ENGINES: u32 = 4;
/// Intel's, since DPC++ lists no Level Zero device of another vendor. The name tells the truth.
const VENDOR: u32 = 0x8086;
pub(crate) const LONGEST_PATTERN: usize = 128;
pub(crate) const LARGEST_GROUP: u32 = 1024;

pub(crate) fn check_device(device: Handle<Device>) -> Outcome {
    (device == DEVICE)
        .then_some(())
        .ok_or_else(|| device.bad("device").into())
}

fn name<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).map_or(0, |&byte| byte as c_char))
}

/// Replaces a structure of properties, all but the two fields that belong to the program.
macro_rules! describe {
    ($into:expr, $type:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let into: &mut $type = $into;
        #[allow(clippy::needless_update)]
        let described = $type { stype: into.stype, pNext: into.pNext, $($field: $value,)* ..Default::default() };
        *into = described;
        Ok(())
    }};
}

fn about(
    name: &'static str,
    device: Handle<Device>,
    body: impl FnOnce(&Call) -> Outcome,
) -> ze_result_t {
    entry(name, |call| check_device(device).and_then(|()| body(call)))
}

pub(crate) extern "C" fn zeDeviceGet(
    driver: Handle<Driver>,
    count: Option<&mut u32>,
    first: Out<Handle<Device>>,
) -> ze_result_t {
    entry("zeDeviceGet", |_| {
        check_driver(driver)?;
        if one_of(count, Some(()))?.is_some() {
            first.set_if_wanted(DEVICE);
        }
        Ok(())
    })
}

pub(crate) extern "C" fn zeDeviceGetSubDevices(
    device: Handle<Device>,
    count: Out<u32>,
    _: Out<Handle<Device>>,
) -> ze_result_t {
    about("zeDeviceGetSubDevices", device, |_| put(count, 0))
}

pub(crate) extern "C" fn zeDeviceGetRootDevice(
    device: Handle<Device>,
    root: Out<Handle<Device>>,
) -> ze_result_t {
    about("zeDeviceGetRootDevice", device, |_| put(root, Handle::NULL))
}

pub(crate) extern "C" fn zeDeviceGetStatus(device: Handle<Device>) -> ze_result_t {
    about("zeDeviceGetStatus", device, check_not_lost)
}

pub(crate) extern "C" fn zeDeviceGetProperties(
    device: Handle<Device>,
    properties: Option<&mut ze_device_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetProperties", device, |_| {
        let properties = given(properties)?;
        let in_hertz = properties.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2
            && version() >= ZE_API_VERSION_1_2;
        describe!(
            properties,
            ze_device_properties_t {
                type_: ZE_DEVICE_TYPE_GPU,
                vendorId: VENDOR,
                coreClockRate: 1000,
                maxMemAllocSize: TOTAL_BYTES as u64,
                maxHardwareContexts: 1 << 16,
                numThreadsPerEU: 8,
                physicalEUSimdWidth: 8,
                numEUsPerSubslice: 16,
                numSubslicesPerSlice: 1,
                numSlices: 1,
                timerResolution: if in_hertz {
                    clock::TICKS_PER_SECOND
                } else {
                    clock::NANOS_PER_TICK
                },
                timestampValidBits: clock::GLOBAL_BITS,
                kernelTimestampValidBits: clock::KERNEL_BITS,
                uuid: ze_device_uuid_t {
                    id: *b"Inflight device."
                },
                name: name("Inflight simulated GPU"),
            }
        )
    })
}

pub(crate) extern "C" fn zeDeviceGetComputeProperties(
    device: Handle<Device>,
    properties: Option<&mut ze_device_compute_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetComputeProperties", device, |_| {
        describe!(
            given(properties)?,
            ze_device_compute_properties_t {
                maxTotalGroupSize: LARGEST_GROUP,
                maxGroupSizeX: LARGEST_GROUP,
                maxGroupSizeY: LARGEST_GROUP,
                maxGroupSizeZ: LARGEST_GROUP,
                maxGroupCountX: u32::MAX,
                maxGroupCountY: u32::MAX,
                maxGroupCountZ: u32::MAX,
                maxSharedLocalMemory: 1 << 16,
                numSubGroupSizes: 1,
                subGroupSizes: [16, 0, 0, 0, 0, 0, 0, 0],
            }
        )
    })
}

pub(crate) extern "C" fn zeDeviceGetModuleProperties(
    device: Handle<Device>,
    properties: Option<&mut ze_device_module_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetModuleProperties", device, |_| {
        describe!(
            given(properties)?,
            ze_device_module_properties_t {
                spirvVersionSupported: 1 << 16 | 2,
                fp32flags: ZE_DEVICE_FP_FLAG_INF_NAN | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST,
                maxArgumentsSize: 2048,
            }
        )
    })
}

pub(crate) extern "C" fn zeDeviceGetCommandQueueGroupProperties(
    device: Handle<Device>,
    count: Option<&mut u32>,
    first: Option<&mut ze_command_queue_group_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetCommandQueueGroupProperties", device, |_| {
        let Some(first) = one_of(count, first)? else {
            return Ok(());
        };
        describe!(
            first,
            ze_command_queue_group_properties_t {
                flags: ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
                    | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY,
                maxMemoryFillPatternSize: LONGEST_PATTERN,
                numQueues: ENGINES,
            }
        )
    })
}

pub(crate) extern "C" fn zeDeviceGetMemoryProperties(
    device: Handle<Device>,
    count: Option<&mut u32>,
    first: Option<&mut ze_device_memory_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetMemoryProperties", device, |_| {
        let Some(first) = one_of(count, first)? else {
            return Ok(());
        };
        describe!(
            first,
            ze_device_memory_properties_t {
                totalSize: TOTAL_BYTES as u64,
                name: name("simulated"),
            }
        )
    })
}

pub(crate) extern "C" fn zeDeviceGetMemoryAccessProperties(
    device: Handle<Device>,
    properties: Option<&mut ze_device_memory_access_properties_t>,
) -> ze_result_t {
    const ALL: u32 = ZE_MEMORY_ACCESS_CAP_FLAG_RW
        | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC
        | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT
        | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC;
    about("zeDeviceGetMemoryAccessProperties", device, |_| {
        describe!(
            given(properties)?,
            ze_device_memory_access_properties_t {
                hostAllocCapabilities: ALL,
                deviceAllocCapabilities: ALL,
                sharedSingleDeviceAllocCapabilities: ALL,
            }
        )
    })
}

pub(crate) extern "C" fn zeDeviceGetCacheProperties(
    device: Handle<Device>,
    count: Option<&mut u32>,
    first: Option<&mut ze_device_cache_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetCacheProperties", device, |_| {
        let Some(first) = one_of(count, first)? else {
            return Ok(());
        };
        describe!(first, ze_device_cache_properties_t { cacheSize: 1 << 20 })
    })
}

/// Limits of zero say that the device has no images.
pub(crate) extern "C" fn zeDeviceGetImageProperties(
    device: Handle<Device>,
    properties: Option<&mut ze_device_image_properties_t>,
) -> ze_result_t {
    about("zeDeviceGetImageProperties", device, |_| {
        describe!(given(properties)?, ze_device_image_properties_t {})
    })
}

pub(crate) extern "C" fn zeDeviceGetGlobalTimestamps(
    device: Handle<Device>,
    host: Out<u64>,
    ticks: Out<u64>,
) -> ze_result_t {
    about("zeDeviceGetGlobalTimestamps", device, |call| {
        let (on_host, on_device) = clock::pair(call);
        put(host, on_host.0)?;
        put(ticks, on_device)
    })
}
