//! `cuGetProcAddress`, which finds this library's own exports.

use crate::{
    device,
    error::{Error, Result, require},
    sys::*,
};
use inflight_intercept::{In, Out};
use std::{
    ffi::{CString, c_int, c_void},
    mem::MaybeUninit,
};

const PER_THREAD_STREAM: u64 = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM as u64;

/// The CUDA version from which a name means a later symbol, where the two differ in their
/// parameters. Any other name means its `_v2` if it has one.
const REVISIONS: [(&str, c_int, &str); 11] = [
    ("cuCtxCreate", 12_050, "_v4"),
    ("cuCtxCreate", 11_040, "_v3"),
    ("cuCtxCreate", 0, "_v2"),
    ("cuCtxGetDevice", 13_000, "_v2"),
    ("cuCtxGetDevice", 0, ""),
    ("cuCtxSynchronize", 13_000, "_v2"),
    ("cuCtxSynchronize", 0, ""),
    ("cuGetProcAddress", 12_000, "_v2"),
    ("cuGetProcAddress", 0, ""),
    ("cuStreamGetCtx", 12_050, "_v2"),
    ("cuStreamGetCtx", 0, ""),
];

fn export(symbol: String) -> Option<*mut c_void> {
    let symbol = CString::new(symbol).ok()?;
    let mut library = MaybeUninit::uninit();
    // SAFETY: `dladdr` fills `library` if it succeeds, and this library is loaded, for good.
    let address = unsafe {
        if libc::dladdr(export as *const c_void, library.as_mut_ptr()) == 0 {
            return None;
        }
        let handle = libc::dlopen(
            library.assume_init().dli_fname,
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        (!handle.is_null()).then(|| libc::dlsym(handle, symbol.as_ptr()))?
    };
    (!address.is_null()).then_some(address)
}

fn find(name: &In<u8>, version: c_int, flags: u64) -> Result<Option<*mut c_void>> {
    require(version <= device::VERSION && flags <= PER_THREAD_STREAM)?;
    let name = name.text()?.to_string_lossy();
    let revision = REVISIONS
        .iter()
        .find(|(known, since, _)| *known == name && version >= *since);
    let revisions = revision.map_or(vec!["_v2", ""], |(_, _, suffix)| vec![suffix]);
    let streams = if flags == PER_THREAD_STREAM {
        &["_ptsz", "_ptds", ""][..]
    } else {
        &[""]
    };
    let name = &name;
    let symbols = revisions.iter().flat_map(|revision| {
        streams
            .iter()
            .map(move |stream| format!("{name}{revision}{stream}"))
    });
    Ok(symbols
        .filter(|symbol| symbol.starts_with("cu"))
        .find_map(export))
}

entries! {
    Always [cuGetProcAddress] (_, name: In<u8>, out: Out<*mut c_void>, version: c_int, flags: u64) {
        let found = find(&name, version, flags)?;
        out.set(found.unwrap_or_default())?;
        found.ok_or(Error::NotFound)?;
    }
    Always [cuGetProcAddress_v2]
    (_, name: In<u8>, out: Out<*mut c_void>, version: c_int, flags: u64, status: Out<u32>) {
        let found = find(&name, version, flags)?;
        out.set(found.unwrap_or_default())?;
        status.set_if_wanted(found.map_or(CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, |_| CU_GET_PROC_ADDRESS_SUCCESS));
    }
}
