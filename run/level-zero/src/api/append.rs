//! The commands that a list takes.

use super::event::{settable, stamped};
use crate::command::{Action, Command, Pitched, STAMP_BYTES};
use crate::entry::{Outcome, check_extensions, entry, expect, given, pointer, require};
use crate::event::Event;
use crate::hardware::{Device, Engines, check_device};
use crate::module::Kernel;
use crate::objects::{Context, List, objects};
use inflight_intercept::{Handle, In};
use inflight_level_zero_sys::*;
use inflight_simulator::Call;
use std::ffi::c_void;

/// Records `command` in a regular list, or submits it at once to an immediate one.
fn append(call: &Call, list: Handle<List>, command: Command) -> Outcome {
    let mut locked = objects();
    let objects = &mut *locked;
    match objects.lists.get(list)? {
        List::Immediate(queue) => {
            let stream = &mut objects.queues.get(*queue)?.stream;
            check_engines(stream.group(), &command.action)?;
            stream.submit(call, &mut objects.shared, &command, None)?;
            let drain = stream.after_submit();
            drop(locked);
            drain.wait(call, u64::MAX)
        }
        List::Regular(recording) => {
            require(
                !recording.is_closed,
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                "appended to a closed list",
            )?;
            check_engines(recording.group, &command.action)?;
            for &event in command.waits.iter().chain(&command.signal) {
                objects.shared.events.get(event)?;
            }
            recording.commands.push(command);
            Ok(())
        }
    }
}

fn check_engines(group: &Engines, action: &Action) -> Outcome {
    match action {
        Action::Launch(..) => require(
            group.runs_kernels,
            ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE,
            "was given a list of a copy-only group",
        ),
        Action::Fill { pattern, .. } => require(
            pattern.len() <= group.longest_pattern,
            ZE_RESULT_ERROR_INVALID_SIZE,
            "was given a longer pattern than the list's group allows",
        ),
        _ => Ok(()),
    }
}

/// Defines entry points that take a list, their own parameters, an event to signal and events to
/// wait on. The body gives the action.
macro_rules! commands {
    ($($name:ident($call:pat $(, $parameter:ident: $type:ty)*) $body:block)*) => {$(
        pub(crate) extern "C" fn $name(
            list: Handle<List>,
            $($parameter: $type,)*
            signal: Handle<Event>,
            count: u32,
            waits: In<Handle<Event>>,
        ) -> ze_result_t {
            entry(stringify!($name), |call| {
                let $call = call;
                let (action, waits) = ($body, waits.array(count as usize)?.to_vec());
                append(call, list, Command { site: call.site(), action, waits, signal: signal.optional() })
            })
        }
    )*};
}

commands! {
    zeCommandListAppendBarrier(_) { Action::Barrier }

    zeCommandListAppendMemoryRangesBarrier(_, _count: u32, _sizes: In<usize>, _starts: In<u64>) {
        Action::Barrier
    }

    zeCommandListAppendWriteGlobalTimestamp(_, to: u64) {
        let what = "was given an address that is not aligned to 8 bytes";
        require(to.is_multiple_of(8), ZE_RESULT_ERROR_INVALID_ARGUMENT, what)?;
        Action::Timestamp(pointer(to)?)
    }

    zeCommandListAppendQueryKernelTimestamps(
        _, total: u32, events: In<Handle<Event>>, to: u64, offsets: In<usize>
    ) {
        let (start, mut queries) = (pointer(to)?, Vec::new());
        for (at, &event) in events.array(total as usize)?.iter().enumerate() {
            stamped(event)?;
            queries.push((event, start.offset(offsets.get(at).unwrap_or(at * STAMP_BYTES))));
        }
        if queries.is_empty() { Action::Nothing } else { Action::KernelTimestamps(queries) }
    }

    zeCommandListAppendMemoryCopy(_, to: u64, from: u64, len: usize) {
        Action::Copy { from: pointer(from)?, to: pointer(to)?, len }
    }

    zeCommandListAppendMemoryCopyFromContext(_, to: u64, context: Handle<Context>, from: u64, len: usize) {
        objects().contexts.get(context)?;
        Action::Copy { from: pointer(from)?, to: pointer(to)?, len }
    }

    zeCommandListAppendMemoryCopyRegion(
        _,
        to: u64, to_region: Option<&ze_copy_region_t>, to_row: u32, to_slice: u32,
        from: u64, from_region: Option<&ze_copy_region_t>, from_row: u32, from_slice: u32
    ) {
        let (to, extent) = region(to, given(to_region)?, [to_row, to_slice])?;
        let (from, same) = region(from, given(from_region)?, [from_row, from_slice])?;
        require(extent == same, ZE_RESULT_ERROR_INVALID_ARGUMENT, "was given regions of two sizes")?;
        if extent.contains(&0) { Action::Nothing } else { Action::CopyRegion { from, to, extent } }
    }

    zeCommandListAppendMemoryFill(call, to: u64, pattern: In<u8>, size: usize, len: usize) {
        let what = "needs a pattern whose size is a power of two that divides the fill's size";
        require(size.is_power_of_two() && len.is_multiple_of(size), ZE_RESULT_ERROR_INVALID_SIZE, what)?;
        let what = "was given an address that is not aligned to the pattern's size";
        expect(call, to.is_multiple_of(size as u64), what);
        Action::Fill { to: pointer(to)?, len, pattern: pattern.array(size)?.to_vec() }
    }

    zeCommandListAppendLaunchKernel(_, kernel: Handle<Kernel>, groups: Option<&ze_group_count_t>) {
        let &ze_group_count_t { groupCountX, groupCountY, groupCountZ } = given(groups)?;
        let grid = [groupCountX, groupCountY, groupCountZ];
        Action::Launch(kernel, objects().shared.kernels.get(kernel)?.invoke(grid)?)
    }

    zeCommandListAppendHostFunction(
        _, function: Option<unsafe extern "C" fn(usize)>, data: usize, extensions: *const c_void
    ) {
        check_extensions(extensions, &[])?;
        Action::Host { function: given(function)?, data }
    }
}

/// One side of a region's copy, and its extent. A depth of zero means two dimensions.
fn region(
    start: u64,
    region: &ze_copy_region_t,
    pitches: [u32; 2],
) -> Outcome<(Pitched, [usize; 3])> {
    let &ze_copy_region_t {
        originX,
        originY,
        originZ,
        width,
        height,
        depth,
    } = region;
    let (start, pitches) = (pointer(start)?, pitches.map(|pitch| pitch as usize));
    let origin = [originX, originY, if depth == 0 { 0 } else { originZ }];
    let start = Pitched { start, pitches }.at(origin.map(|it| it as usize));
    Ok((
        Pitched { start, pitches },
        [width, height, depth.max(1)].map(|it| it as usize),
    ))
}

fn append_alone(
    call: &Call,
    list: Handle<List>,
    action: Action,
    waits: &[Handle<Event>],
    signal: Option<Handle<Event>>,
) -> Outcome {
    let (site, waits) = (call.site(), waits.to_vec());
    append(
        call,
        list,
        Command {
            site,
            action,
            waits,
            signal,
        },
    )
}

pub(crate) extern "C" fn zeCommandListAppendWaitOnEvents(
    list: Handle<List>,
    count: u32,
    waits: In<Handle<Event>>,
) -> ze_result_t {
    entry("zeCommandListAppendWaitOnEvents", |call| {
        // A barrier with no waits would wait for everything, and this waits for nothing.
        let action = if count == 0 {
            Action::Nothing
        } else {
            Action::Barrier
        };
        append_alone(call, list, action, waits.array(count as usize)?, None)
    })
}

pub(crate) extern "C" fn zeCommandListAppendSignalEvent(
    list: Handle<List>,
    event: Handle<Event>,
) -> ze_result_t {
    entry("zeCommandListAppendSignalEvent", |call| {
        let follows_all = objects().shared.events.get(event)?.signal_follows_all();
        let action = if follows_all {
            Action::Marker
        } else {
            Action::Nothing
        };
        append_alone(call, list, action, &[], Some(event))
    })
}

pub(crate) extern "C" fn zeCommandListAppendEventReset(
    list: Handle<List>,
    event: Handle<Event>,
) -> ze_result_t {
    entry("zeCommandListAppendEventReset", |call| {
        settable(event)?;
        append_alone(call, list, Action::Reset(event), &[], None)
    })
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

/// So is advice.
pub(crate) extern "C" fn zeCommandListAppendMemAdvise(
    list: Handle<List>,
    device: Handle<Device>,
    start: u64,
    _len: usize,
    advice: ze_memory_advice_t,
) -> ze_result_t {
    entry("zeCommandListAppendMemAdvise", |_| {
        objects().lists.get(list)?;
        check_device(device)?;
        let is_defined = advice <= ZE_MEMORY_ADVICE_CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION;
        require(
            is_defined,
            ZE_RESULT_ERROR_INVALID_ENUMERATION,
            "was given unknown advice",
        )?;
        pointer(start).map(drop)
    })
}
