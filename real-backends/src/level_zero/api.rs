//! The loader, and the translation of its results.

use crate::Absent;
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Error, Result};
use std::ffi::c_char;
use std::sync::OnceLock;

/// The timeout with which a synchronisation waits until the work is complete or the device is lost.
pub(super) const FOR_EVER: u64 = u64::MAX;

/// The loader, which stays loaded until the process ends.
pub(super) fn loader() -> Result<&'static ze::Loader, Absent> {
    static LOADER: OnceLock<Option<ze::Loader>> = OnceLock::new();
    // SAFETY: a library of this name is Level Zero's loader, which the bindings describe.
    let open = || unsafe { ze::Loader::new(ze::LOADER_NAME) }.ok();
    let loader = LOADER.get_or_init(open).as_ref();
    loader.ok_or_else(|| Absent::NotInstalled(ze::LOADER_NAME.into()))
}

/// Calls a function of the loader, and says whether it answered success or "not ready".
/// The caller supplies the `unsafe` block.
macro_rules! ask {
    ($loader:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::level_zero::api::check_caller().and_then(|()| $crate::level_zero::api::translate(
            stringify!($function),
            $loader.$function.as_ref().ok().map(|function| function($($argument),*)),
        ))
    };
}

/// As [`ask`], for a call that may answer only success.
macro_rules! call {
    ($loader:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::level_zero::api::ask!($loader, $function($($argument),*))
            .and_then(|ready| $crate::level_zero::api::insist(stringify!($function), ready))
    };
}

pub(super) use {ask, call};

#[inline]
pub(super) fn check_caller() -> Result<()> {
    if crate::common::in_host_task() {
        return Err(Error::misuse("a host task may not call Level Zero"));
    }
    Ok(())
}

#[inline]
pub(super) fn translate(call: &'static str, result: Option<ze::ze_result_t>) -> Result<bool> {
    match result {
        Some(ze::ZE_RESULT_SUCCESS) => Ok(true),
        Some(ze::ZE_RESULT_NOT_READY) => Ok(false),
        Some(result) => Err(refusal(call, result)),
        None => Err(Error::Unsupported(format!(
            "{call}, which the installed loader lacks"
        ))),
    }
}

#[inline]
pub(super) fn insist(call: &'static str, ready: bool) -> Result<()> {
    if ready {
        Ok(())
    } else {
        Err(refusal(call, ze::ZE_RESULT_NOT_READY))
    }
}

#[cold]
fn refusal(call: &'static str, result: ze::ze_result_t) -> Error {
    let name = ze::result_name(result).unwrap_or("an unknown result");
    let answer = format!("{name} ({result:#x})");
    match result {
        ze::ZE_RESULT_ERROR_DEVICE_LOST => Error::Failed(format!("{call} answered {answer}")),
        // No allocation here is empty, so an unsupported size is one past the device's limit.
        ze::ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY
        | ze::ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
        | ze::ZE_RESULT_ERROR_UNSUPPORTED_SIZE => Error::out_of_memory(call, &answer),
        _ => Error::Driver { call, answer },
    }
}

/// Whether the driver said that it lacks a feature.
pub(super) fn is_unsupported(error: &Error) -> bool {
    matches!(error, Error::Driver { call, .. } if *error == refusal(call, ze::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE))
}

/// Everything that a counting query lists: it is asked for the count, and then for the items.
pub(super) fn enumerate<T: Copy>(
    blank: T,
    query: impl Fn(&mut u32, *mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let mut count = 0;
    query(&mut count, std::ptr::null_mut())?;
    let mut items = vec![blank; count as usize];
    if count > 0 {
        query(&mut count, items.as_mut_ptr())?;
    }
    items.truncate(count as usize);
    Ok(items)
}

/// The text that a driver wrote into `characters`.
pub(super) fn text(characters: &[c_char]) -> String {
    let bytes = characters.iter().map(|&character| character as u8);
    String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>()).into_owned()
}
