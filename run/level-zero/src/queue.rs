//! Command queues and their fences.

use crate::device::{Device, check_device};
use crate::driver::require_unused;
use crate::entry::{
    Outcome, Refusal, array, check_description, create, entry, given, require, synchronize,
};
use crate::handles::{Context, Objects, objects};
use crate::list::List;
use crate::stream::{Stream, Unfinished};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::{Awaited, Call, Signal};

pub(crate) struct Queue {
    stream: Stream,
    fences: usize,
}

pub(crate) struct Fence {
    signal: Signal,
    queue: Handle<Queue>,
    signallers: Unfinished,
}

pub(crate) extern "C" fn zeCommandQueueCreate(
    context: Handle<Context>,
    device: Handle<Device>,
    description: Option<&ze_command_queue_desc_t>,
    out: Out<Handle<Queue>>,
) -> ze_result_t {
    entry("zeCommandQueueCreate", |call| {
        let mut objects = objects();
        objects.contexts.get(context)?;
        check_device(device)?;
        let stream = Stream::new(call, given(description)?, false)?;
        create(&mut objects.queues, out, Queue { stream, fences: 0 })
    })
}

pub(crate) extern "C" fn zeCommandQueueDestroy(queue: Handle<Queue>) -> ze_result_t {
    entry("zeCommandQueueDestroy", |call| {
        let check = |queue: &Queue| {
            require_unused(
                queue.stream.is_idle(call),
                "destroyed a queue whose commands have not finished",
            )?;
            require_unused(queue.fences == 0, "destroyed a queue before its fences")
        };
        objects().queues.destroy(queue, check).map(drop)
    })
}

fn execute(call: &Call, objects: &mut Objects, stream: Stream, list: Handle<List>) -> Outcome {
    let List::Regular(recording) = objects.lists.get(list)? else {
        return Err(Refusal::Misuse(
            ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE,
            "was given an immediate list".into(),
        ));
    };
    require(
        recording.closed,
        ZE_RESULT_ERROR_INVALID_ARGUMENT,
        "was given a list that is not closed",
    )?;
    require_unused(
        recording.executing.is_empty(),
        "was given a list whose last execution has not finished",
    )?;
    recording.executing = Unfinished::default();
    let mut previous = None;
    for command in &recording.commands {
        let ticket = stream.submit(call, &mut objects.events, command, previous)?;
        previous = recording.in_order.then(|| ticket.clone());
        recording.executing.push(ticket);
    }
    Ok(())
}

pub(crate) unsafe extern "C" fn zeCommandQueueExecuteCommandLists(
    queue: Handle<Queue>,
    count: u32,
    lists: *const Handle<List>,
    fence: Handle<Fence>,
) -> ze_result_t {
    entry("zeCommandQueueExecuteCommandLists", |call| {
        require(
            count > 0,
            ZE_RESULT_ERROR_INVALID_SIZE,
            "was given no lists",
        )?;
        // SAFETY: the program passes as many lists as it says.
        let lists = unsafe { array(lists, count as usize) }?;
        let mut objects = objects();
        let stream = objects.queues.get(queue)?.stream;
        if let Some(fence) = fence.optional() {
            let is_ours = objects.fences.get(fence)?.queue == queue;
            require(
                is_ours,
                ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                "was given a fence of another queue",
            )?;
        }
        for &list in lists {
            execute(call, &mut objects, stream, list)?;
        }
        if let Some(fence) = fence.optional() {
            let fence = objects.fences.get(fence)?;
            fence
                .signallers
                .push(stream.signal_fence(call, fence.signal.clone()));
        }
        drop(objects);
        stream.settle(call)
    })
}

pub(crate) extern "C" fn zeCommandQueueSynchronize(
    queue: Handle<Queue>,
    timeout: u64,
) -> ze_result_t {
    entry("zeCommandQueueSynchronize", |call| {
        let stream = objects().queues.get(queue)?.stream;
        stream.synchronize(call, timeout)
    })
}

pub(crate) extern "C" fn zeFenceCreate(
    queue: Handle<Queue>,
    description: Option<&ze_fence_desc_t>,
    out: Out<Handle<Fence>>,
) -> ze_result_t {
    entry("zeFenceCreate", |call| {
        let &ze_fence_desc_t { pNext, flags, .. } = given(description)?;
        check_description(pNext, flags, ZE_FENCE_FLAG_SIGNALED)?;
        out.check()?;
        let mut objects = objects();
        objects.queues.get(queue)?.fences += 1;
        let (signal, signallers) = (Signal::default(), Unfinished::default());
        if flags == ZE_FENCE_FLAG_SIGNALED {
            call.set(&signal);
        }
        create(
            &mut objects.fences,
            out,
            Fence {
                signal,
                queue,
                signallers,
            },
        )
    })
}

pub(crate) extern "C" fn zeFenceDestroy(fence: Handle<Fence>) -> ze_result_t {
    entry("zeFenceDestroy", |_| {
        let mut objects = objects();
        let what = "destroyed a fence that its queue has yet to signal";
        let fence = objects.fences.destroy(fence, |fence| {
            require_unused(fence.signallers.is_empty(), what)
        })?;
        objects.queues.get(fence.queue)?.fences -= 1;
        Ok(())
    })
}

fn await_fence(call: &Call, fence: Handle<Fence>, timeout: u64) -> Outcome {
    let signal = objects().fences.get(fence)?.signal.clone();
    synchronize(call, Awaited::Signal(&signal), timeout)
}

pub(crate) extern "C" fn zeFenceHostSynchronize(fence: Handle<Fence>, timeout: u64) -> ze_result_t {
    entry("zeFenceHostSynchronize", |call| {
        await_fence(call, fence, timeout)
    })
}

pub(crate) extern "C" fn zeFenceQueryStatus(fence: Handle<Fence>) -> ze_result_t {
    entry("zeFenceQueryStatus", |call| await_fence(call, fence, 0))
}

pub(crate) extern "C" fn zeFenceReset(fence: Handle<Fence>) -> ze_result_t {
    entry("zeFenceReset", |call| {
        call.reset(&objects().fences.get(fence)?.signal);
        Ok(())
    })
}
