//! Event pools and events.

use crate::clock::{KERNEL_BITS, keep_up, ticks};
use crate::device::{Device, check_device};
use crate::driver::require_unused;
use crate::entry::{
    Outcome, Refusal, array, check_description, create, entry, given, put, require, synchronize,
};
use crate::handles::{Context, objects};
use crate::stream::Unfinished;
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::{Awaited, Call, Signal};
use rustc_hash::FxHashSet;

const TIMESTAMPS: u32 =
    ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP;

pub(crate) struct Pool {
    flags: ze_event_pool_flags_t,
    count: u32,
    /// The indices that have an event.
    taken: FxHashSet<u32>,
}

pub(crate) struct Event {
    pub signal: Signal,
    /// The commands that wait on it, signal it or reset it.
    pub users: Unfinished,
    pub has_stamps: bool,
    pool: Handle<Pool>,
    index: u32,
}

pub(crate) unsafe extern "C" fn zeEventPoolCreate(
    context: Handle<Context>,
    description: Option<&ze_event_pool_desc_t>,
    device_count: u32,
    devices: *const Handle<Device>,
    out: Out<Handle<Pool>>,
) -> ze_result_t {
    entry("zeEventPoolCreate", |_| {
        let mut objects = objects();
        objects.contexts.get(context)?;
        // SAFETY: the program passes as many devices as it says.
        let devices = unsafe { array(devices, device_count as usize) }?;
        devices.iter().copied().try_for_each(check_device)?;
        let &ze_event_pool_desc_t {
            pNext,
            flags,
            count,
            ..
        } = given(description)?;
        check_description(pNext, flags, 0xf)?;
        require(
            count > 0,
            ZE_RESULT_ERROR_INVALID_SIZE,
            "was asked for no events",
        )?;
        let taken = FxHashSet::default();
        create(
            &mut objects.pools,
            out,
            Pool {
                flags,
                count,
                taken,
            },
        )
    })
}

pub(crate) extern "C" fn zeEventPoolDestroy(pool: Handle<Pool>) -> ze_result_t {
    entry("zeEventPoolDestroy", |_| {
        let check = |pool: &Pool| {
            require_unused(pool.taken.is_empty(), "destroyed a pool before its events")
        };
        objects().pools.destroy(pool, check).map(drop)
    })
}

pub(crate) extern "C" fn zeEventCreate(
    pool: Handle<Pool>,
    description: Option<&ze_event_desc_t>,
    out: Out<Handle<Event>>,
) -> ze_result_t {
    entry("zeEventCreate", |_| {
        let &ze_event_desc_t {
            pNext,
            index,
            signal,
            wait,
            ..
        } = given(description)?;
        check_description(pNext, signal | wait, 0x7)?;
        out.check()?;
        let mut objects = objects();
        let home = objects.pools.get(pool)?;
        require(
            index < home.count,
            ZE_RESULT_ERROR_INVALID_ARGUMENT,
            "was given an index past the end of its pool",
        )?;
        require_unused(
            home.taken.insert(index),
            "was given an index that another event of the pool has",
        )?;
        let has_stamps = home.flags & TIMESTAMPS != 0;
        let (signal, users) = (Signal::default(), Unfinished::default());
        create(
            &mut objects.events,
            out,
            Event {
                signal,
                users,
                has_stamps,
                pool,
                index,
            },
        )
    })
}

pub(crate) extern "C" fn zeEventDestroy(event: Handle<Event>) -> ze_result_t {
    entry("zeEventDestroy", |_| {
        let mut objects = objects();
        let what = "destroyed an event that an unfinished command refers to";
        let event = objects
            .events
            .destroy(event, |event| require_unused(event.users.is_empty(), what))?;
        objects.pools.get(event.pool)?.taken.remove(&event.index);
        Ok(())
    })
}

fn signal_of(event: Handle<Event>) -> Outcome<Signal> {
    Ok(objects().events.get(event)?.signal.clone())
}

pub(crate) extern "C" fn zeEventHostSignal(event: Handle<Event>) -> ze_result_t {
    entry("zeEventHostSignal", |call| {
        let signal = signal_of(event)?;
        keep_up(call);
        call.set(&signal);
        Ok(())
    })
}

pub(crate) extern "C" fn zeEventHostReset(event: Handle<Event>) -> ze_result_t {
    entry("zeEventHostReset", |call| {
        signal_of(event).map(|signal| call.reset(&signal))
    })
}

fn await_event(call: &Call, event: Handle<Event>, timeout: u64) -> Outcome<Signal> {
    let signal = signal_of(event)?;
    synchronize(call, Awaited::Signal(&signal), timeout)?;
    Ok(signal)
}

pub(crate) extern "C" fn zeEventHostSynchronize(event: Handle<Event>, timeout: u64) -> ze_result_t {
    entry("zeEventHostSynchronize", |call| {
        await_event(call, event, timeout).map(drop)
    })
}

pub(crate) extern "C" fn zeEventQueryStatus(event: Handle<Event>) -> ze_result_t {
    entry("zeEventQueryStatus", |call| {
        await_event(call, event, 0).map(drop)
    })
}

pub(crate) extern "C" fn zeEventQueryKernelTimestamp(
    event: Handle<Event>,
    out: Out<ze_kernel_timestamp_result_t>,
) -> ze_result_t {
    entry("zeEventQueryKernelTimestamp", |call| {
        if !objects().events.get(event)?.has_stamps {
            let what = "was given an event from a pool without timestamps";
            return Err(Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                what.into(),
            ));
        }
        // The stamps of an event that the host signalled are undefined.
        let stamps = await_event(call, event, 0)?
            .setter()
            .and_then(|setter| setter.stamps());
        let [start, end] = stamps.map_or_else(|| [call.now(); 2], |it| [it.start, it.end]);
        let global = ze_kernel_timestamp_data_t {
            kernelStart: ticks(start, KERNEL_BITS),
            kernelEnd: ticks(end, KERNEL_BITS),
        };
        put(
            out,
            ze_kernel_timestamp_result_t {
                global,
                context: global,
            },
        )
    })
}
