//! Command queues and their fences.

use crate::adapter;
use crate::entry::{
    Outcome, check_extensions, check_flags, create, entry, expect, given, require, synchronize,
};
use crate::hardware::{Device, check_device};
use crate::objects::{Context, Fence, List, Queue, objects};
use crate::stream::Stream;
use inflight_intercept::{Handle, In, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::{Awaited, Call, Signal};

/// A command queue, or the one inside an `immediate` list.
pub(super) fn new_queue(
    call: &Call,
    context: Handle<Context>,
    device: Handle<Device>,
    description: Option<&ze_command_queue_desc_t>,
    immediate: bool,
) -> Outcome<Queue> {
    objects().contexts.get(context)?;
    check_device(device)?;
    let (stream, fences) = (Stream::new(call, given(description)?, immediate)?, 0);
    Ok(Queue {
        context,
        stream,
        fences,
    })
}

pub(crate) extern "C" fn zeCommandQueueCreate(
    context: Handle<Context>,
    device: Handle<Device>,
    description: Option<&ze_command_queue_desc_t>,
    out: Out<Handle<Queue>>,
) -> ze_result_t {
    entry("zeCommandQueueCreate", |call| {
        let queue = new_queue(call, context, device, description, false)?;
        create(&mut objects().queues, out, queue)
    })
}

pub(crate) extern "C" fn zeCommandQueueDestroy(queue: Handle<Queue>) -> ze_result_t {
    entry("zeCommandQueueDestroy", |call| {
        let queue = objects().queues.remove(queue)?;
        expect(
            call,
            queue.stream.is_idle(call),
            "destroyed a queue whose commands have not finished",
        );
        expect(
            call,
            queue.fences == 0,
            "destroyed a queue before its fences",
        );
        Ok(())
    })
}

pub(crate) extern "C" fn zeCommandQueueExecuteCommandLists(
    queue: Handle<Queue>,
    count: u32,
    lists: In<Handle<List>>,
    fence: Handle<Fence>,
) -> ze_result_t {
    entry("zeCommandQueueExecuteCommandLists", |call| {
        require(
            count > 0,
            ZE_RESULT_ERROR_INVALID_SIZE,
            "was given no lists",
        )?;
        let mut locked = objects();
        let objects = &mut *locked;
        if let Some(fence) = fence.optional() {
            let is_ours = objects.fences.get(fence)?.queue == queue;
            require(
                is_ours,
                ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                "was given a fence of another queue",
            )?;
        }
        objects
            .queues
            .get(queue)?
            .stream
            .take_turn(call, &objects.shared);
        let mut tickets = Vec::new();
        for &list in lists.array(count as usize)? {
            expect(
                call,
                objects.is_idle(call, list)?,
                "was given a list whose last execution has not finished",
            );
            tickets.append(&mut objects.execute(call, queue, list)?);
        }
        let stream = &objects.queues.get(queue)?.stream;
        if let Some(fence) = fence.optional() {
            let fence = objects.fences.get(fence)?;
            tickets
                .into_iter()
                .for_each(|ticket| fence.users.push(call, ticket));
            stream.signal_fence(call, fence.signal.clone(), fence.is_barrier);
        }
        let drain = stream.after_submit();
        drop(locked);
        drain.wait(call, u64::MAX)
    })
}

pub(crate) extern "C" fn zeCommandQueueSynchronize(
    queue: Handle<Queue>,
    timeout: u64,
) -> ze_result_t {
    entry("zeCommandQueueSynchronize", |call| {
        let drain = objects().queues.get(queue)?.stream.drain();
        drain.wait(call, timeout)
    })
}

pub(crate) extern "C" fn zeFenceCreate(
    queue: Handle<Queue>,
    description: Option<&ze_fence_desc_t>,
    out: Out<Handle<Fence>>,
) -> ze_result_t {
    entry("zeFenceCreate", |call| {
        let &ze_fence_desc_t { pNext, flags, .. } = given(description)?;
        check_extensions(pNext, &[])?;
        check_flags(flags, ZE_FENCE_FLAG_SIGNALED)?;
        out.check()?;
        let mut objects = objects();
        objects.queues.get(queue)?.fences += 1;
        let (signal, users) = (Signal::default(), Default::default());
        if flags == ZE_FENCE_FLAG_SIGNALED {
            call.set(&signal);
        }
        create(
            &mut objects.fences,
            out,
            Fence {
                queue,
                signal,
                is_barrier: !adapter::is_caller(call),
                users,
            },
        )
    })
}

pub(crate) extern "C" fn zeFenceDestroy(fence: Handle<Fence>) -> ze_result_t {
    entry("zeFenceDestroy", |call| {
        let mut objects = objects();
        let fence = objects.fences.remove(fence)?;
        expect(
            call,
            fence.users.are_finished(call),
            "destroyed a fence whose commands have not finished",
        );
        if let Ok(queue) = objects.queues.get(fence.queue) {
            queue.fences -= 1;
        }
        Ok(())
    })
}

fn signal_of(fence: Handle<Fence>) -> Outcome<Signal> {
    Ok(objects().fences.get(fence)?.signal.clone())
}

pub(crate) extern "C" fn zeFenceHostSynchronize(fence: Handle<Fence>, timeout: u64) -> ze_result_t {
    entry("zeFenceHostSynchronize", |call| {
        synchronize(call, Awaited::Signal(&signal_of(fence)?), timeout)
    })
}

pub(crate) extern "C" fn zeFenceQueryStatus(fence: Handle<Fence>) -> ze_result_t {
    entry("zeFenceQueryStatus", |call| {
        synchronize(call, Awaited::Signal(&signal_of(fence)?), 0)
    })
}

pub(crate) extern "C" fn zeFenceReset(fence: Handle<Fence>) -> ze_result_t {
    entry("zeFenceReset", |call| {
        signal_of(fence).map(|signal| call.reset(&signal))
    })
}
