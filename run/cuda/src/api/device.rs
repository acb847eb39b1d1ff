//! The driver, its errors and its device.

use crate::{
    device::{CAPABILITY, Device, VERSION, attribute},
    entry::IS_INITIALISED,
    error::{Error, Result, describe, require},
};
use inflight_intercept::{In, Out};
use inflight_simulator::TOTAL_BYTES;
use std::{
    ffi::{c_char, c_int, c_uint, c_void},
    sync::atomic::Ordering::Relaxed,
};

const NAME: &str = "Inflight simulated CUDA device";
const UUID: [u8; 16] = *b"inflight-sim-gpu";
/// How the table that NVRTC asks for begins. It carries on without it.
const NVRTC_PROBE: [u8; 4] = [0xda, 0x91, 0x51, 0xd3];

fn give_text(out: &Out<*const c_char>, text: Option<*const c_char>) -> Result {
    out.set(text.unwrap_or_default())?;
    require(text.is_some())
}

entries! {
    Always [cuGetErrorName] (_, code: u32, out: Out<*const c_char>) {
        give_text(&out, describe(code).map(|(name, _)| name.as_ptr().cast()))?;
    }
    Always [cuGetErrorString] (_, code: u32, out: Out<*const c_char>) {
        give_text(&out, describe(code).map(|(_, text)| text.as_ptr()))?;
    }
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
    Initialised [cuDeviceGetAttribute] (_, value: Out<c_int>, which: u32, device: Device) {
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
