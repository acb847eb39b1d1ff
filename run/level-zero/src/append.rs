//! The commands that a list takes.

use crate::device::LONGEST_PATTERN;
use crate::entry::{Outcome, Refusal, array, entry, given, require};
use crate::event::Event;
use crate::handles::objects;
use crate::kernel::Kernel;
use crate::list::{self, List};
use crate::memory::pointer;
use crate::stream::{Action, Command};
use inflight_intercept::Handle;
use inflight_level_zero_sys::*;
use std::ffi::c_void;

const NO_EVENT: Handle<Event> = Handle::NULL;

/// The last three arguments of most commands: an event to signal, and an array to wait on.
struct Events(Handle<Event>, u32, *const Handle<Event>);

impl Events {
    fn signal(event: Handle<Event>) -> Self {
        Self(event, 0, std::ptr::null())
    }
}

fn append(
    name: &'static str,
    list: Handle<List>,
    Events(signal, count, waits): Events,
    action: impl FnOnce() -> Outcome<Action>,
) -> ze_result_t {
    entry(name, |call| {
        let command = Command {
            site: call.site(),
            action: action()?,
            // SAFETY: each entry point passes on the program's array and its length.
            waits: unsafe { array(waits, count as usize) }?.to_vec(),
            signal: signal.optional(),
        };
        list::append(call, list, command)
    })
}

pub(crate) unsafe extern "C" fn zeCommandListAppendBarrier(
    list: Handle<List>,
    signal: Handle<Event>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendBarrier",
        list,
        Events(signal, count, waits),
        || Ok(Action::Barrier),
    )
}

pub(crate) unsafe extern "C" fn zeCommandListAppendWaitOnEvents(
    list: Handle<List>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    const NAME: &str = "zeCommandListAppendWaitOnEvents";
    // A barrier with no waits would wait for everything, and this waits for nothing.
    if count == 0 {
        return entry(NAME, |_| Ok(objects().lists.get(list).map(drop)?));
    }
    append(NAME, list, Events(NO_EVENT, count, waits), || {
        Ok(Action::Barrier)
    })
}

/// The specification does not say what the signal follows. Intel's driver has it follow everything.
pub(crate) extern "C" fn zeCommandListAppendSignalEvent(
    list: Handle<List>,
    event: Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendSignalEvent",
        list,
        Events::signal(event),
        || Ok(objects().events.get(event).map(|_| Action::Marker)?),
    )
}

pub(crate) extern "C" fn zeCommandListAppendEventReset(
    list: Handle<List>,
    event: Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendEventReset",
        list,
        Events::signal(NO_EVENT),
        || Ok(objects().events.get(event).map(|_| Action::Reset(event))?),
    )
}

pub(crate) unsafe extern "C" fn zeCommandListAppendWriteGlobalTimestamp(
    list: Handle<List>,
    to: u64,
    signal: Handle<Event>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendWriteGlobalTimestamp",
        list,
        Events(signal, count, waits),
        || {
            require(
                to.is_multiple_of(8),
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                "was given an address that is not aligned to 8 bytes",
            )?;
            Ok(Action::Timestamp(pointer(to)?))
        },
    )
}

pub(crate) unsafe extern "C" fn zeCommandListAppendMemoryCopy(
    list: Handle<List>,
    to: u64,
    from: u64,
    len: usize,
    signal: Handle<Event>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendMemoryCopy",
        list,
        Events(signal, count, waits),
        || {
            let (from, to) = (pointer(from)?, pointer(to)?);
            Ok(Action::Copy { from, to, len })
        },
    )
}

pub(crate) unsafe extern "C" fn zeCommandListAppendMemoryFill(
    list: Handle<List>,
    to: u64,
    pattern: *const u8,
    pattern_len: usize,
    len: usize,
    signal: Handle<Event>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendMemoryFill",
        list,
        Events(signal, count, waits),
        || {
            require(
                pattern_len.is_power_of_two()
                    && pattern_len <= LONGEST_PATTERN
                    && len.is_multiple_of(pattern_len),
                ZE_RESULT_ERROR_INVALID_SIZE,
                "needs a pattern whose size is a power of two, at most 128, that divides the fill's size",
            )?;
            // SAFETY: the program passes a pattern of the size that it says.
            let pattern = unsafe { array(pattern, pattern_len) }?.to_vec();
            Ok(Action::Fill {
                to: pointer(to)?,
                len,
                pattern,
            })
        },
    )
}

/// A prefetch is a hint, and orders nothing.
pub(crate) extern "C" fn zeCommandListAppendMemoryPrefetch(
    list: Handle<List>,
    start: u64,
    _len: usize,
) -> ze_result_t {
    entry("zeCommandListAppendMemoryPrefetch", |_| {
        objects().lists.get(list)?;
        pointer(start).map(drop)
    })
}

pub(crate) unsafe extern "C" fn zeCommandListAppendLaunchKernel(
    list: Handle<List>,
    kernel: Handle<Kernel>,
    groups: Option<&ze_group_count_t>,
    signal: Handle<Event>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendLaunchKernel",
        list,
        Events(signal, count, waits),
        || {
            objects()
                .kernels
                .get(kernel)?
                .launch(given(groups)?)
                .map(Action::Launch)
        },
    )
}

pub(crate) unsafe extern "C" fn zeCommandListAppendHostFunction(
    list: Handle<List>,
    function: Option<unsafe extern "C" fn(usize)>,
    data: usize,
    extensions: *const c_void,
    signal: Handle<Event>,
    count: u32,
    waits: *const Handle<Event>,
) -> ze_result_t {
    append(
        "zeCommandListAppendHostFunction",
        list,
        Events(signal, count, waits),
        || {
            if !extensions.is_null() {
                return Err(Refusal::Lacks("an extension of a host function".into()));
            }
            Ok(Action::Host {
                function: given(function)?,
                data,
            })
        },
    )
}
