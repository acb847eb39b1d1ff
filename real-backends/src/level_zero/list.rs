//! Command lists, command queues and fences.

use super::api::{ask, call};
use super::context::{Context, Native};
use inflight_level_zero_sys as ze;
use inflight_model::backend::Result;
use std::sync::Arc;

pub(super) type List = Native<ze::_ze_command_list_handle_t>;
pub(super) type CommandQueue = Native<ze::_ze_command_queue_handle_t>;

fn queue_description(ordinal: u32, index: u32, flags: u32) -> ze::ze_command_queue_desc_t {
    // The header wants index 0, but Intel's own runtime picks other engines with this flag.
    let flags = match index {
        0 => flags,
        _ => flags | ze::ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY,
    };
    ze::ze_command_queue_desc_t {
        stype: ze::ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
        ordinal,
        index,
        flags,
        mode: ze::ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
        priority: ze::ZE_COMMAND_QUEUE_PRIORITY_NORMAL,
        ..Default::default()
    }
}

/// An immediate list on one engine of a group.
pub(super) fn immediate_list(
    context: &Arc<Context>,
    ordinal: u32,
    index: u32,
    flags: ze::ze_command_queue_flags_t,
) -> Result<List> {
    let description = queue_description(ordinal, index, flags);
    // SAFETY: the context and its device are live, and the pointers are to locals.
    let list = Native::new(context, |into| unsafe {
        call!(
            context.loader(),
            zeCommandListCreateImmediate(context.raw(), context.device(), &description, into)
        )
    })?;
    // This changes nothing. Without it the loader's check of handle lifetimes, where that is on,
    // takes the list for closed and refuses every append.
    // SAFETY: the list is new.
    unsafe { call!(context.loader(), zeCommandListReset(list.raw())) }?;
    Ok(list)
}

/// A command queue on one compute engine.
pub(super) fn command_queue(context: &Arc<Context>, index: u32) -> Result<CommandQueue> {
    let description = queue_description(context.found.compute.ordinal, index, 0);
    // SAFETY: the context and its device are live, and the pointers are to locals.
    Native::new(context, |into| unsafe {
        call!(
            context.loader(),
            zeCommandQueueCreate(context.raw(), context.device(), &description, into)
        )
    })
}

/// A regular list, and the fence that tells when it may be filled again.
pub(super) struct Batch {
    pub list: List,
    fence: Native<ze::_ze_fence_handle_t>,
}

impl Batch {
    /// An empty batch, which must be dropped before `queue`.
    pub(super) fn new(queue: &CommandQueue, flags: ze::ze_command_list_flags_t) -> Result<Self> {
        let (context, loader) = (&queue.context, queue.loader());
        let list = ze::ze_command_list_desc_t {
            stype: ze::ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
            commandQueueGroupOrdinal: context.found.compute.ordinal,
            flags,
            ..Default::default()
        };
        let fence = ze::ze_fence_desc_t {
            stype: ze::ZE_STRUCTURE_TYPE_FENCE_DESC,
            ..Default::default()
        };
        Ok(Self {
            // SAFETY: the context and its device are live, and the pointers are to locals.
            list: Native::new(context, |into| unsafe {
                call!(
                    loader,
                    zeCommandListCreate(context.raw(), context.device(), &list, into)
                )
            })?,
            // SAFETY: the queue is live, and the pointers are to locals.
            fence: Native::new(context, |into| unsafe {
                call!(loader, zeFenceCreate(queue.raw(), &fence, into))
            })?,
        })
    }

    /// Closes the list and hands it to the queue that it was made for.
    pub(super) fn execute(&mut self, queue: &CommandQueue) -> Result<()> {
        self.close()?;
        self.execute_closed(queue, self.fence.raw())
    }

    pub(super) fn close(&mut self) -> Result<()> {
        // SAFETY: the list is live, and no other thread has it.
        unsafe { call!(self.list.loader(), zeCommandListClose(self.list.raw())) }
    }

    /// Executes a list that is closed and idle. `fence` may be null.
    pub(super) fn execute_closed(
        &self,
        queue: &CommandQueue,
        fence: ze::ze_fence_handle_t,
    ) -> Result<()> {
        let mut list = self.list.raw();
        // SAFETY: the handles are live and belong together.
        unsafe {
            call!(
                queue.loader(),
                zeCommandQueueExecuteCommandLists(queue.raw(), 1, &mut list, fence)
            )
        }
    }

    pub(super) fn is_finished(&self) -> Result<bool> {
        // SAFETY: the fence is live.
        unsafe { ask!(self.fence.loader(), zeFenceQueryStatus(self.fence.raw())) }
    }

    /// Empties a batch that has finished.
    pub(super) fn reset(&mut self) -> Result<()> {
        // SAFETY: the handles are live, and neither the device nor another thread has them.
        unsafe {
            call!(self.list.loader(), zeCommandListReset(self.list.raw()))?;
            call!(self.fence.loader(), zeFenceReset(self.fence.raw()))
        }
    }
}
