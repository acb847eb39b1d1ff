//! A part of the preloaded library that makes SYCL's `queue::wait` wait.
//!
//! With immediate lists, DPC++'s first adapter returns from it at once if the program has already
//! waited for the queue's last command, although earlier ones of an out-of-order queue may be
//! running. The driver gets no call, so a correct program would be blamed for a race. A barrier in
//! front of the wait gives the queue a new last command, and adds no order of its own.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::{mem::transmute, ptr::null_mut};

type Object = *mut c_void;
type Finish = unsafe extern "C" fn(Object) -> c_int;
type Barrier = unsafe extern "C" fn(Object, u32, Object, Object) -> c_int;

/// `RTLD_LAZY | RTLD_NOLOAD`.
const IF_LOADED: c_int = 0x5;
const RTLD_NEXT: Object = usize::MAX as Object;
const UR_RESULT_ERROR_UNINITIALIZED: c_int = 37;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> Object;
    fn dlsym(library: Object, name: *const c_char) -> Object;
    fn getenv(name: *const c_char) -> *const c_char;
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
#[allow(non_snake_case, dead_code)]
unsafe extern "C" fn urQueueFinish(queue: Object) -> c_int {
    // SAFETY: the names are strings, and the functions have these types in `ur_api.h`.
    unsafe {
        // A program that loads SYCL with `dlopen` keeps it out of the global search.
        let loader = dlopen(c"libur_loader.so.0".as_ptr(), IF_LOADED);
        let find = |name: &CStr| {
            dlsym(
                if loader.is_null() { RTLD_NEXT } else { loader },
                name.as_ptr(),
            )
        };
        let setting = getenv(c"INFLIGHT_SYCL_FULL_WAITS".as_ptr());
        if setting.as_ref() == Some(&(b'1' as c_char))
            && let Some(barrier) =
                transmute::<Object, Option<Barrier>>(find(c"urEnqueueEventsWaitWithBarrier"))
        {
            barrier(queue, 0, null_mut(), null_mut());
        }
        transmute::<Object, Option<Finish>>(find(c"urQueueFinish"))
            .map_or(UR_RESULT_ERROR_UNINITIALIZED, |finish| finish(queue))
    }
}
