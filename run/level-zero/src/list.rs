//! Command lists, immediate and regular.

use crate::device::{Device, check_device};
use crate::driver::{require_unused, since};
use crate::entry::{Outcome, Refusal, check_description, create, entry, given, require};
use crate::handles::{Context, objects};
use crate::stream::{Command, Stream, Unfinished};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_simulator::Call;

pub(crate) enum List {
    Immediate(Stream),
    Regular(Recording),
}

/// A regular list, whose commands reach the device only when a queue executes it.
#[derive(Default)]
pub(crate) struct Recording {
    pub in_order: bool,
    pub closed: bool,
    pub commands: Vec<Command>,
    pub executing: Unfinished,
}

impl List {
    fn is_idle(&self, call: &Call) -> bool {
        match self {
            Self::Immediate(stream) => stream.is_idle(call),
            Self::Regular(recording) => recording.executing.is_empty(),
        }
    }
}

/// Records `command` in a regular list, or submits it at once to an immediate one.
pub(crate) fn append(call: &Call, list: Handle<List>, command: Command) -> Outcome {
    let stream = {
        let objects = &mut *objects();
        match objects.lists.get(list)? {
            &mut List::Immediate(stream) => {
                stream.submit(call, &mut objects.events, &command, None)?;
                stream
            }
            List::Regular(recording) => {
                require(
                    !recording.closed,
                    ZE_RESULT_ERROR_INVALID_ARGUMENT,
                    "appended to a closed list",
                )?;
                for &event in command.waits.iter().chain(&command.signal) {
                    objects.events.get(event)?;
                }
                recording.commands.push(command);
                return Ok(());
            }
        }
    };
    stream.settle(call)
}

pub(crate) extern "C" fn zeCommandListCreate(
    context: Handle<Context>,
    device: Handle<Device>,
    description: Option<&ze_command_list_desc_t>,
    out: Out<Handle<List>>,
) -> ze_result_t {
    entry("zeCommandListCreate", |_| {
        let mut objects = objects();
        objects.contexts.get(context)?;
        check_device(device)?;
        let &ze_command_list_desc_t {
            pNext,
            commandQueueGroupOrdinal,
            flags,
            ..
        } = given(description)?;
        check_description(pNext, flags, 0x7 | since(ZE_API_VERSION_1_7, 0x38))?;
        require(
            commandQueueGroupOrdinal == 0,
            ZE_RESULT_ERROR_INVALID_ARGUMENT,
            "named a group that the device does not have",
        )?;
        let in_order = flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0;
        require(
            !in_order || flags & ZE_COMMAND_LIST_FLAG_RELAXED_ORDERING == 0,
            ZE_RESULT_ERROR_INVALID_ARGUMENT,
            "asked for a list that is both in order and relaxed",
        )?;
        create(
            &mut objects.lists,
            out,
            List::Regular(Recording {
                in_order,
                ..Recording::default()
            }),
        )
    })
}

pub(crate) extern "C" fn zeCommandListCreateImmediate(
    context: Handle<Context>,
    device: Handle<Device>,
    description: Option<&ze_command_queue_desc_t>,
    out: Out<Handle<List>>,
) -> ze_result_t {
    entry("zeCommandListCreateImmediate", |call| {
        let mut objects = objects();
        objects.contexts.get(context)?;
        check_device(device)?;
        let stream = Stream::new(call, given(description)?, true)?;
        create(&mut objects.lists, out, List::Immediate(stream))
    })
}

pub(crate) extern "C" fn zeCommandListDestroy(list: Handle<List>) -> ze_result_t {
    entry("zeCommandListDestroy", |call| {
        let check = |list: &List| {
            require_unused(
                list.is_idle(call),
                "destroyed a list whose commands have not finished",
            )
        };
        objects().lists.destroy(list, check).map(drop)
    })
}

pub(crate) extern "C" fn zeCommandListClose(list: Handle<List>) -> ze_result_t {
    entry("zeCommandListClose", |_| {
        if let List::Regular(recording) = objects().lists.get(list)? {
            recording.closed = true;
        }
        Ok(())
    })
}

pub(crate) extern "C" fn zeCommandListReset(list: Handle<List>) -> ze_result_t {
    entry("zeCommandListReset", |call| {
        let mut objects = objects();
        let list = objects.lists.get(list)?;
        require_unused(
            list.is_idle(call),
            "reset a list whose commands have not finished",
        )?;
        if let List::Regular(recording) = list {
            recording.closed = false;
            recording.commands.clear();
            recording.executing = Unfinished::default();
        }
        Ok(())
    })
}

pub(crate) extern "C" fn zeCommandListHostSynchronize(
    list: Handle<List>,
    timeout: u64,
) -> ze_result_t {
    entry("zeCommandListHostSynchronize", |call| {
        let &mut List::Immediate(stream) = objects().lists.get(list)? else {
            return Err(Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                "was given a regular list".into(),
            ));
        };
        stream.synchronize(call, timeout)
    })
}
