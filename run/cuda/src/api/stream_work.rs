//! Host functions, and waits for and writes of values in memory.

use crate::{
    entry::Cx,
    error::{Error, Result, require},
    kernel,
    state::state,
    stream::Stream,
    sys::*,
};
use inflight_intercept::{Address, Handle};
use inflight_simulator::{Condition, Submission, Work};
use std::ffi::c_uint;

/// The program's `void *`, which it lets another thread use.
type UserData = usize;
type HostFn = Option<unsafe extern "C" fn(UserData)>;
type Callback = Option<unsafe extern "C" fn(Handle<Stream>, u32, UserData)>;

fn check_word(cx: &Cx<'_>, address: Address, size: usize) -> Result {
    require(address.0.is_multiple_of(size as u64) && cx.is_device_address(address))?;
    cx.check(address, size)?;
    Ok(())
}

fn wait_value(
    cx: &Cx<'_>,
    stream: Handle<Stream>,
    address: Address,
    size: usize,
    value: u64,
    flags: c_uint,
) -> Result {
    if flags & CU_STREAM_WAIT_VALUE_FLUSH != 0 {
        return Err(Error::NotSupported);
    }
    check_word(cx, address, size)?;
    // With the word in the top bits, one test serves both sizes.
    let shift = 64 - 8 * size;
    let test: fn(u64, u64) -> bool = match flags {
        CU_STREAM_WAIT_VALUE_GEQ => |word, value| word.wrapping_sub(value) as i64 >= 0,
        CU_STREAM_WAIT_VALUE_EQ => |word, value| word == value,
        CU_STREAM_WAIT_VALUE_AND => |word, value| word & value != 0,
        CU_STREAM_WAIT_VALUE_NOR if size == 4 => |word, value| !(word | value) >> 32 != 0,
        CU_STREAM_WAIT_VALUE_NOR => |word, value| !(word | value) != 0,
        _ => return Err(Error::InvalidValue),
    };
    let test = Box::new(move |word: u64| test(word << shift, value << shift));
    let mut wait = Submission::new(cx.site(), Work::Marker);
    wait.until.push(Condition::Word {
        address,
        size,
        test,
    });
    // SAFETY: the address was checked.
    unsafe { state().submit(cx, stream, wait) }.map(drop)
}

fn write_value(
    cx: &Cx<'_>,
    stream: Handle<Stream>,
    to: Address,
    size: usize,
    value: u64,
    flags: c_uint,
) -> Result {
    require(flags & !CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER == 0)?;
    check_word(cx, to, size)?;
    state()
        .enqueue(
            cx,
            stream,
            Work::Store {
                to,
                size,
                value,
                has_barrier: flags == 0,
            },
        )
        .map(drop)
}

entries! {
    Healthy [cuLaunchHostFunc, cuLaunchHostFunc_ptsz]
    (cx, stream: Handle<Stream>, function: HostFn, data: UserData) {
        let function = function.ok_or(Error::InvalidValue)?;
        // SAFETY: the program asked for this call.
        let call = move || unsafe { function(data) };
        state().enqueue(cx, stream, Work::Host(Box::new(call)))?;
    }
    Healthy [cuStreamAddCallback, cuStreamAddCallback_ptsz]
    (cx, stream: Handle<Stream>, callback: Callback, data: UserData, flags: c_uint) {
        let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        let call = move |is_lost: bool| {
            let status = if is_lost { kernel::fault().code() } else { 0 };
            // SAFETY: the program asked for this call.
            unsafe { callback(stream, status, data) }
        };
        state().enqueue(cx, stream, Work::Callback(Box::new(call)))?;
    }
    Healthy [cuStreamWaitValue32, cuStreamWaitValue32_ptsz, cuStreamWaitValue32_v2, cuStreamWaitValue32_v2_ptsz]
    (cx, stream: Handle<Stream>, address: Address, value: u32, flags: c_uint) {
        wait_value(cx, stream, address, 4, value.into(), flags)?;
    }
    Healthy [cuStreamWaitValue64, cuStreamWaitValue64_ptsz, cuStreamWaitValue64_v2, cuStreamWaitValue64_v2_ptsz]
    (cx, stream: Handle<Stream>, address: Address, value: u64, flags: c_uint) {
        wait_value(cx, stream, address, 8, value, flags)?;
    }
    Healthy [cuStreamWriteValue32, cuStreamWriteValue32_ptsz, cuStreamWriteValue32_v2, cuStreamWriteValue32_v2_ptsz]
    (cx, stream: Handle<Stream>, address: Address, value: u32, flags: c_uint) {
        write_value(cx, stream, address, 4, value.into(), flags)?;
    }
    Healthy [cuStreamWriteValue64, cuStreamWriteValue64_ptsz, cuStreamWriteValue64_v2, cuStreamWriteValue64_v2_ptsz]
    (cx, stream: Handle<Stream>, address: Address, value: u64, flags: c_uint) {
        write_value(cx, stream, address, 8, value, flags)?;
    }
}
