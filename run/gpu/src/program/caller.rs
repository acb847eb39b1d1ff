//! Whether a call comes from one of NVIDIA's own libraries.

use std::{
    ffi::{CStr, c_int, c_void},
    ops::Range,
    slice,
};

const LIBRARIES: [&str; 8] = [
    "/libcublas",
    "/libcudnn",
    "/libcufft",
    "/libcurand",
    "/libcusolver",
    "/libcusparse",
    "/libcutensor",
    "/libnpp",
];

pub fn is_nvidia_library_on_stack() -> bool {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a loaded library, and `to` is the vector below.
        let (library, path, segments, to) = unsafe {
            let library = &*library;
            let segments = slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
            let to = &mut *to.cast::<Vec<Range<u64>>>();
            (
                library,
                CStr::from_ptr(library.dlpi_name).to_string_lossy(),
                segments,
                to,
            )
        };
        if LIBRARIES.iter().any(|name| path.contains(name)) {
            to.extend(segments.iter().map(|it| {
                let start = library.dlpi_addr + it.p_vaddr;
                start..start + it.p_memsz
            }));
        }
        0
    }
    let (mut code, mut is_found) = (Vec::<Range<u64>>::new(), false);
    // SAFETY: `add` gets the vector that it expects. Only symbolising needs the lock of `backtrace`.
    unsafe {
        libc::dl_iterate_phdr(Some(add), (&raw mut code).cast());
        backtrace::trace_unsynchronized(|frame| {
            is_found = code
                .iter()
                .any(|it| it.contains(&(frame.ip().addr() as u64)));
            !is_found && !code.is_empty()
        });
    }
    is_found
}
