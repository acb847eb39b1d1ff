//! The driver and its one device, which has the limits of compute capability 9.0.

use crate::{
    entry::{IS_INITIALISED, In, Out, require},
    error::{Error, Result},
};
use inflight_kernels::limits;
use inflight_simulator::TOTAL_BYTES;
use std::{
    ffi::{c_int, c_uint, c_void},
    sync::atomic::Ordering::Relaxed,
};

/// The version of CUDA whose header this follows.
pub const VERSION: c_int = 13_000;
pub const CAPABILITY: [c_int; 2] = [9, 0];
/// What a block may use without asking for more.
pub const DEFAULT_SHARED_BYTES: usize = 48 << 10;
pub const MULTIPROCESSOR_SHARED_BYTES: usize = 228 << 10;
pub const RESERVED_SHARED_BYTES: usize = 1 << 10;
pub const WARP: usize = 32;

const NAME: &str = "Inflight simulated CUDA device";
const UUID: [u8; 16] = *b"inflight-sim-gpu";
/// How the table that NVRTC asks for begins. It carries on without it.
const NVRTC_PROBE: [u8; 4] = [0xda, 0x91, 0x51, 0xd3];

/// A `CUdevice`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Device(c_int);

impl Device {
    pub const ONLY: Self = Self(0);

    pub fn check(self) -> Result {
        (self.0 == 0).then_some(()).ok_or(Error::InvalidDevice)
    }
}

/// A `CUdevice_attribute`. What is not simulated, such as textures or managed memory, reads 0.
fn attribute(attribute: c_int) -> Option<usize> {
    let at = |first: c_int| (attribute - first) as usize;
    Some(match attribute {
        1 => limits::BLOCK_THREADS as usize,
        2..=4 => limits::BLOCK[at(2)] as usize,
        5..=7 => limits::GRID[at(5)] as usize,
        8 => DEFAULT_SHARED_BYTES,
        9 => 64 << 10, // TOTAL_CONSTANT_MEMORY
        10 => WARP,
        11 => i32::MAX as usize, // MAX_PITCH
        12 | 82 => 64 << 10,     // registers of a block and of a multiprocessor
        13 | 36 => 1_000_000,    // the two clocks, in kHz
        14 | 30 => 512,          // TEXTURE_ALIGNMENT, SURFACE_ALIGNMENT
        16 => limits::MULTIPROCESSORS as usize,
        37 => 5120,     // GLOBAL_MEMORY_BUS_WIDTH
        38 => 50 << 20, // L2_CACHE_SIZE
        39 => limits::MULTIPROCESSOR_THREADS,
        40 | 87 => 2, // ASYNC_ENGINE_COUNT, SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
        51 => 32,     // TEXTURE_PITCH_ALIGNMENT
        75 | 76 => CAPABILITY[at(75)] as usize,
        81 => MULTIPROCESSOR_SHARED_BYTES,
        97 => limits::SHARED_BYTES,
        106 => limits::MULTIPROCESSOR_BLOCKS,
        111 => RESERVED_SHARED_BYTES,
        // Overlap, mapped memory, concurrent kernels, unified addressing, priorities, L1 caches.
        15 | 19 | 31 | 41 | 78..=80 => 1,
        // Registered memory, pools, 64-bit and NOR waits, one memory synchronisation domain.
        91 | 99 | 115 | 122 | 123 | 126 => 1,
        _ if (1..=147).contains(&attribute) => 0,
        _ => return None,
    })
}

entries! {
    Always [cuInit] (cx, flags: c_uint) {
        require(flags == 0)?;
        if cx.is_in_forked_child() {
            return Err(Error::NotInitialized);
        }
        IS_INITIALISED.store(true, Relaxed);
    }
    Always [cuDriverGetVersion] (_, version: Out<c_int>) {
        version.set(VERSION)?;
    }
    Always [cuGetExportTable] (cx, table: Out<*const c_void>, id: In<[u8; 4]>) {
        table.set(std::ptr::null())?;
        if id.get(0)? != NVRTC_PROBE {
            cx.unsupported("the CUDA runtime library, or another that needs NVIDIA's private interfaces");
        }
        return Err(Error::NotSupported);
    }
    Initialised [cuDeviceGetCount] (_, count: Out<c_int>) {
        count.set(1)?;
    }
    Initialised [cuDeviceGet] (_, device: Out<Device>, ordinal: Device) {
        ordinal.check()?;
        device.set(ordinal)?;
    }
    Initialised [cuDeviceGetName] (_, name: Out<u8>, room: c_int, device: Device) {
        device.check()?;
        name.check()?;
        require(room > 0)?;
        name.set_text(NAME, room as usize);
    }
    Initialised [cuDeviceGetPCIBusId] (_, id: Out<u8>, room: c_int, device: Device) {
        device.check()?;
        id.check()?;
        require(room > 0)?;
        id.set_text("0000:00:00.0", room as usize);
    }
    Initialised [cuDeviceGetUuid, cuDeviceGetUuid_v2] (_, uuid: Out<[u8; 16]>, device: Device) {
        device.check()?;
        uuid.set(UUID)?;
    }
    Initialised [cuDeviceTotalMem_v2] (_, bytes: Out<usize>, device: Device) {
        device.check()?;
        bytes.set(TOTAL_BYTES)?;
    }
    Initialised [cuDeviceGetAttribute] (_, value: Out<c_int>, which: c_int, device: Device) {
        device.check()?;
        value.set(attribute(which).ok_or(Error::InvalidValue)? as c_int)?;
    }
    Initialised [cuDeviceComputeCapability]
    (_, major: Out<c_int>, minor: Out<c_int>, device: Device) {
        device.check()?;
        major.set(CAPABILITY[0])?;
        minor.set(CAPABILITY[1])?;
    }
    Initialised [cuDeviceCanAccessPeer] (_, can: Out<c_int>, device: Device, peer: Device) {
        device.check().and(peer.check())?;
        can.set(0)?;
    }
    // No profiler is attached, and then these do nothing.
    Initialised [cuProfilerStart, cuProfilerStop] (_) {}
}
