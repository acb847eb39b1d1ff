//! Initialisation, the driver, and contexts.

use crate::entry::{
    Outcome, Refusal, check_description, create, entry, given, last_error, one_of, put, require,
};
use crate::handles::{Context, objects};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::Call;
use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

pub(crate) struct Driver;

const DRIVER: Handle<Driver> = Handle::fixed(1);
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

pub(crate) fn check_driver(driver: Handle<Driver>) -> Outcome {
    (driver == DRIVER)
        .then_some(())
        .ok_or_else(|| driver.bad("driver").into())
}

fn check_version() -> Outcome {
    let refusal = |text| Refusal::Lacks(format!("{API_VARIABLE}={text}, which is not 1.0 to 1.17"));
    ASKED.as_ref().map(drop).map_err(refusal)
}

fn list_driver(count: Option<&mut u32>, first: Out<Handle<Driver>>) -> Outcome {
    if one_of(count, Some(()))?.is_some() {
        first.set_if_wanted(DRIVER);
    }
    Ok(())
}

pub(crate) extern "C" fn zeInit(flags: ze_init_flags_t) -> ze_result_t {
    entry("zeInit", |_| match flags {
        ZE_INIT_FLAG_VPU_ONLY => Err(Refusal::Answer(ZE_RESULT_ERROR_UNINITIALIZED)),
        _ => check_version(),
    })
}

pub(crate) extern "C" fn zeInitDrivers(
    count: Option<&mut u32>,
    first: Out<Handle<Driver>>,
    description: Option<&ze_init_driver_type_desc_t>,
) -> ze_result_t {
    entry("zeInitDrivers", |_| {
        check_version()?;
        if given(description)?.flags & ZE_INIT_DRIVER_TYPE_FLAG_GPU == 0 {
            *given(count)? = 0;
            return Ok(());
        }
        list_driver(count, first)
    })
}

pub(crate) extern "C" fn zeDriverGet(
    count: Option<&mut u32>,
    first: Out<Handle<Driver>>,
) -> ze_result_t {
    entry("zeDriverGet", |_| list_driver(count, first))
}

pub(crate) extern "C" fn zeDriverGetApiVersion(
    driver: Handle<Driver>,
    out: Out<ze_api_version_t>,
) -> ze_result_t {
    entry("zeDriverGetApiVersion", |_| {
        check_driver(driver)?;
        put(out, version())
    })
}

pub(crate) extern "C" fn zeDriverGetProperties(
    driver: Handle<Driver>,
    properties: Option<&mut ze_driver_properties_t>,
) -> ze_result_t {
    entry("zeDriverGetProperties", |_| {
        check_driver(driver)?;
        let properties = given(properties)?;
        properties.uuid.id = *b"Inflight driver.";
        properties.driverVersion = 1;
        Ok(())
    })
}

pub(crate) extern "C" fn zeDriverGetExtensionProperties(
    driver: Handle<Driver>,
    count: Out<u32>,
    _: *mut ze_driver_extension_properties_t,
) -> ze_result_t {
    entry("zeDriverGetExtensionProperties", |_| {
        check_driver(driver)?;
        put(count, 0)
    })
}

/// Programs probe with this, so the answer that there is no such function is no finding.
pub(crate) extern "C" fn zeDriverGetExtensionFunctionAddress(
    driver: Handle<Driver>,
    _name: *const c_char,
    out: Out<*mut c_void>,
) -> ze_result_t {
    entry("zeDriverGetExtensionFunctionAddress", |_| {
        check_driver(driver)?;
        put(out, std::ptr::null_mut())?;
        Err(Refusal::Answer(ZE_RESULT_ERROR_INVALID_ARGUMENT))
    })
}

pub(crate) extern "C" fn zeDriverGetLastErrorDescription(
    driver: Handle<Driver>,
    out: Out<*const c_char>,
) -> ze_result_t {
    entry("zeDriverGetLastErrorDescription", |_| {
        check_driver(driver)?;
        put(out, last_error())
    })
}

pub(crate) extern "C" fn zeContextCreate(
    driver: Handle<Driver>,
    description: Option<&ze_context_desc_t>,
    out: Out<Handle<Context>>,
) -> ze_result_t {
    entry("zeContextCreate", |_| {
        check_driver(driver)?;
        let description = given(description)?;
        check_description(description.pNext, description.flags, 1)?;
        create(&mut objects().contexts, out, Context)
    })
}

pub(crate) extern "C" fn zeContextDestroy(context: Handle<Context>) -> ze_result_t {
    entry("zeContextDestroy", |_| {
        objects().contexts.remove(context)?;
        Ok(())
    })
}

pub(crate) extern "C" fn zeContextGetStatus(context: Handle<Context>) -> ze_result_t {
    entry("zeContextGetStatus", |call| {
        objects().contexts.get(context)?;
        check_not_lost(call)
    })
}

pub(crate) fn check_not_lost(call: &Call) -> Outcome {
    let lost = Refusal::Answer(ZE_RESULT_ERROR_DEVICE_LOST);
    if call.is_lost() { Err(lost) } else { Ok(()) }
}

/// Reports the destruction or reuse of something that the device, or another object, still needs.
pub(crate) fn require_unused(unused: bool, otherwise: &str) -> Outcome {
    require(unused, ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, otherwise)
}
