//! Finding the devices of every installed platform.

use super::api::{Called, error};
use crate::Absent;
use cl3::error_codes::{CL_DEVICE_NOT_FOUND, CL_PLATFORM_NOT_FOUND_KHR};
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device};
use opencl3::platform::{Platform, get_platforms};

/// A device that has not been opened.
pub(super) struct Found {
    pub name: String,
    pub platform: Platform,
    pub device: Device,
}

/// The ICD loader's functions.
pub(super) fn loader() -> Result<&'static cl3::OpenCl, Absent> {
    match cl3::load_library() {
        Ok(table) => Ok(table),
        Err(_) => Err(Absent::NotInstalled("the OpenCL loader, libOpenCL,".into())),
    }
}

/// Every device, sorted by name, since loaders list platforms in directory order.
pub(super) fn devices() -> Result<Vec<Found>, Absent> {
    loader()?;
    let platforms = match get_platforms() {
        Err(code) if code.0 == CL_PLATFORM_NOT_FOUND_KHR => Vec::new(),
        other => other.called("clGetPlatformIDs")?,
    };
    let (mut found, mut failure) = (Vec::new(), None);
    for platform in platforms {
        // One broken platform must not hide the devices of the others.
        match devices_of(platform) {
            Ok(devices) => found.extend(devices),
            Err(error) => failure = Some(error),
        }
    }
    found.sort_by(|one, other| one.name.cmp(&other.name));
    match failure {
        Some(error) if found.is_empty() => Err(error),
        _ => Ok(found),
    }
}

fn devices_of(platform: Platform) -> Result<Vec<Found>, Absent> {
    let ids = match platform.get_devices(CL_DEVICE_TYPE_ALL) {
        Ok(ids) => ids,
        Err(code) if code.0 == CL_DEVICE_NOT_FOUND => Vec::new(),
        Err(code) => return Err(error("clGetDeviceIDs", code.0).into()),
    };
    let describe = |id| {
        let device = Device::new(id);
        let name = format!(
            "{} {}, {}",
            platform.name().called("clGetPlatformInfo")?.trim(),
            device.driver_version().called("clGetDeviceInfo")?.trim(),
            device.name().called("clGetDeviceInfo")?.trim(),
        );
        Ok(Found {
            name,
            platform,
            device,
        })
    };
    ids.into_iter().map(describe).collect()
}

/// The names of the OpenCL devices, by index.
pub(crate) fn names() -> Result<Vec<String>, Absent> {
    Ok(devices()?.into_iter().map(|found| found.name).collect())
}
