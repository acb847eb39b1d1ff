//! Finding the devices.

use super::api::{self, call};
use crate::Absent;
use cudarc::driver::sys::CUdevice;
use inflight_model::backend::Result;
use std::ffi::{CStr, c_int};

/// Every device with its name, in the driver's order.
pub(super) fn devices() -> Result<Vec<(String, CUdevice)>, Absent> {
    api::load()?;
    let (mut count, mut version) = (0, 0);
    // SAFETY: both pointers are to live integers.
    unsafe {
        call!(cuDeviceGetCount(&mut count))?;
        call!(cuDriverGetVersion(&mut version))?;
    }
    let describe = |ordinal| {
        let (mut device, mut name) = (0, [0u8; 256]);
        // SAFETY: the driver writes one handle, and no more of the name than there is room for.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal))?;
            call!(cuDeviceGetName(
                name.as_mut_ptr().cast(),
                name.len() as c_int - 1,
                device
            ))?;
        }
        let name = CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy();
        Ok((
            format!("{name}, CUDA {}.{}", version / 1000, version % 1000 / 10),
            device,
        ))
    };
    (0..count).map(describe).collect()
}

/// The names of the CUDA devices, by index.
pub(crate) fn names() -> Result<Vec<String>, Absent> {
    Ok(devices()?.into_iter().map(|(name, _)| name).collect())
}
