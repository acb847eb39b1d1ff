//! What the simulated driver and device claim to be.
//!
//! The device has the identifiers and engines of an Intel Data Center GPU Max 1100, so that runtimes
//! take the paths that they take on one. Its name says that it is simulated.

use crate::entry::{Outcome, Refusal};
use inflight_intercept::Handle;
use inflight_level_zero_sys::*;
use std::sync::LazyLock;

pub(crate) struct Driver;
pub(crate) struct Device;

pub(crate) const DRIVER: Handle<Driver> = Handle::fixed(1);
pub(crate) const DEVICE: Handle<Device> = Handle::fixed(2);
/// Intel's, since DPC++ lists no Level Zero device of another vendor.
pub(crate) const VENDOR_ID: u32 = 0x8086;
pub(crate) const DEVICE_ID: u32 = 0x0bda;
/// 12.60.7, in the layout of Intel's driver.
pub(crate) const IP_VERSION: u32 = 12 << 22 | 60 << 14 | 7;
/// 1.6.33578, likewise. DPC++ turns features off for older drivers.
pub(crate) const DRIVER_VERSION: u32 = 1 << 24 | 6 << 16 | 33578;
pub(crate) const LARGEST_GROUP: u32 = 1024;
pub(crate) const LOCAL_BYTES: u32 = 128 << 10;

/// A command queue group.
pub(crate) struct Engines {
    pub runs_kernels: bool,
    pub count: u32,
    pub longest_pattern: usize,
}

/// The groups, by ordinal.
pub(crate) static GROUPS: [Engines; 2] = [
    Engines {
        runs_kernels: true,
        count: 4,
        longest_pattern: 128,
    },
    Engines {
        runs_kernels: false,
        count: 1,
        longest_pattern: 4,
    },
];

pub(crate) fn group(ordinal: u32) -> Outcome<&'static Engines> {
    let what = "named a group that the device does not have";
    let refusal = || Refusal::Misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, what.into());
    GROUPS.get(ordinal as usize).ok_or_else(refusal)
}

pub(crate) fn check_driver(driver: Handle<Driver>) -> Outcome {
    (driver == DRIVER)
        .then_some(())
        .ok_or_else(|| driver.bad("driver").into())
}

pub(crate) fn check_device(device: Handle<Device>) -> Outcome {
    (device == DEVICE)
        .then_some(())
        .ok_or_else(|| device.bad("device").into())
}

const NEWEST: ze_api_version_t = ZE_API_VERSION_1_17;

/// Holds the version of the API that the driver claims, such as `1.3`. The default is 1.17.
const API_VARIABLE: &str = "INFLIGHT_LEVEL_ZERO_API";

/// The version that [`API_VARIABLE`] asks for, or its text if that names none.
static ASKED: LazyLock<Result<ze_api_version_t, String>> = LazyLock::new(|| {
    let text = std::env::var_os(API_VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(NEWEST);
    }
    let minor = text
        .trim()
        .strip_prefix("1.")
        .and_then(|minor| minor.parse::<u16>().ok());
    let version = minor.map(|minor| ZE_API_VERSION_1_0 + u32::from(minor));
    version
        .filter(|version| *version <= NEWEST)
        .ok_or_else(|| text.into_owned())
});

/// The version of the API that the driver claims.
pub(crate) fn version() -> ze_api_version_t {
    *ASKED.as_ref().unwrap_or(&NEWEST)
}

/// `flags`, if the driver's version has them.
pub(crate) fn since(introduced: ze_api_version_t, flags: u32) -> u32 {
    if version() >= introduced { flags } else { 0 }
}

pub(crate) fn check_version() -> Outcome {
    let refusal = |text| Refusal::Lacks(format!("{API_VARIABLE}={text}, which is not 1.0 to 1.17"));
    ASKED.as_ref().map(drop).map_err(refusal)
}
