//! The devices, which have the limits of compute capability 9.0.

use crate::{
    error::{Error, Result},
    sys::*,
};
use inflight_kernels::limits;
use std::{ffi::c_int, sync::LazyLock};

/// The version of CUDA whose header this follows.
pub const VERSION: c_int = 13_000;
pub const CAPABILITY: [c_int; 2] = [9, 0];
/// What a block may use without asking for more.
pub const DEFAULT_SHARED_BYTES: usize = 48 << 10;
pub const MULTIPROCESSOR_SHARED_BYTES: usize = 228 << 10;
pub const RESERVED_SHARED_BYTES: usize = 1 << 10;
pub const WARP: usize = 32;

/// A `CUdevice`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device(pub c_int);

impl Device {
    /// Two, unless `CUDA_VISIBLE_DEVICES` is set and names fewer.
    pub fn count() -> c_int {
        static COUNT: LazyLock<c_int> = LazyLock::new(|| {
            let list = std::env::var_os("CUDA_VISIBLE_DEVICES");
            if list.is_none_or(|list| list.as_encoded_bytes().contains(&b',')) {
                2
            } else {
                1
            }
        });
        *COUNT
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::count()).map(Self)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn check(self) -> Result {
        (0..Self::count())
            .contains(&self.0)
            .then_some(())
            .ok_or(Error::InvalidDevice)
    }
}

/// A set of devices.
#[derive(Clone, Copy, Default)]
pub struct Devices(u8);

impl Devices {
    pub fn only(device: Device) -> Self {
        Self(1 << device.0)
    }

    pub fn contains(self, device: Device) -> bool {
        self.0 & Self::only(device).0 != 0
    }

    pub fn set(&mut self, device: Device, is_member: bool) {
        self.0 = self.0 & !Self::only(device).0 | u8::from(is_member) << device.0;
    }
}

/// A `CUdevice_attribute`. What is not simulated, such as textures, reads 0.
pub fn attribute(attribute: u32, device: Device) -> Option<usize> {
    let at = |first: u32| (attribute - first) as usize;
    Some(match attribute {
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => limits::BLOCK_THREADS as usize,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => {
            limits::BLOCK[at(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)] as usize
        }
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => {
            limits::GRID[at(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)] as usize
        }
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => DEFAULT_SHARED_BYTES,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => limits::SHARED_BYTES,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => MULTIPROCESSOR_SHARED_BYTES,
        CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK => RESERVED_SHARED_BYTES,
        CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => 64 << 10,
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => device.index(),
        CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE => 30 << 20,
        CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE => 128 << 20,
        CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID => usize::MAX,
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => WARP,
        CU_DEVICE_ATTRIBUTE_MAX_PITCH => i32::MAX as usize,
        CU_DEVICE_ATTRIBUTE_CLOCK_RATE | CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE => 1_000_000,
        CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT | CU_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT => 512,
        CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT => 32,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => limits::MULTIPROCESSORS as usize,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => limits::MULTIPROCESSOR_THREADS,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => limits::MULTIPROCESSOR_BLOCKS,
        CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH => 5120,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => 50 << 20,
        CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT
        | CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO => 2,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => CAPABILITY[0] as usize,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => CAPABILITY[1] as usize,
        CU_DEVICE_ATTRIBUTE_GPU_OVERLAP
        | CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING
        | CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
        | CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS
        | CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR
        | CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS
        | CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH
        | CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT => 1,
        _ if (1..CU_DEVICE_ATTRIBUTE_MAX).contains(&attribute) => 0,
        _ => return None,
    })
}
