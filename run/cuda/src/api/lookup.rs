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

/// The CUDA versions from which a name means its `_v2`, its `_v3` and so on. Any other name means
/// its `_v2` if it has one.
const REVISIONS: &[(&str, &[c_int])] = &[
    ("cuCtxCreate", &[0, 11_040, 12_050]),
    ("cuStreamGetCaptureInfo", &[11_030, 12_030]),
    ("cuLaunchHostFunc", &[]),
    ("cuGraphAddDependencies", &[12_030]),
    ("cuGraphRemoveDependencies", &[12_030]),
    ("cuGraphGetEdges", &[12_030]),
    ("cuGraphNodeGetDependencies", &[12_030]),
    ("cuGraphNodeGetDependentNodes", &[12_030]),
    ("cuGraphAddNode", &[12_030]),
    ("cuStreamUpdateCaptureDependencies", &[12_030]),
    ("cuGraphAddKernelNode", &[12_000]),
    ("cuGraphKernelNodeGetParams", &[12_000]),
    ("cuGraphKernelNodeSetParams", &[12_000]),
    ("cuGraphExecKernelNodeSetParams", &[12_000]),
    ("cuGraphExecUpdate", &[12_000]),
    ("cuMemAdvise", &[12_020]),
    ("cuMemcpyBatchAsync", &[13_000]),
    ("cuMemPrefetchAsync", &[12_020]),
    ("cuCtxGetDevice", &[13_000]),
    ("cuCtxSynchronize", &[13_000]),
    ("cuGetProcAddress", &[12_000]),
    ("cuStreamGetCtx", &[12_050]),
    ("cuGraphNodeSetParams", &[]),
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
    let revisions = match REVISIONS.iter().find(|(known, _)| *known == name) {
        Some((_, versions)) => match versions.iter().filter(|since| version >= **since).count() {
            0 => vec![String::new()],
            later => vec![format!("_v{}", later + 1)],
        },
        None => vec!["_v2".into(), String::new()],
    };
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
