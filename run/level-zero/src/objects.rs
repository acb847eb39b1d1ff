//! The objects that the program holds handles to.

use crate::command::Command;
use crate::entry::{Outcome, Refusal, require};
use crate::event::Pool;
use crate::hardware::Engines;
use crate::module::{BuildLog, Module};
use crate::stream::{Shared, Stream};
use crate::users::Users;
use inflight_intercept::{Handle, Table};
use inflight_level_zero_sys::*;
use inflight_simulator::{Address, Call, Signal, Ticket};
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// A context. They all share the one device and its memory.
pub(crate) struct Context;

/// A command queue, or the one inside an immediate list.
pub(crate) struct Queue {
    pub context: Handle<Context>,
    pub stream: Stream,
    /// How many of its fences are alive.
    pub fences: usize,
}

pub(crate) struct Fence {
    pub queue: Handle<Queue>,
    pub signal: Signal,
    /// The programming guide makes a fence a barrier. DPC++'s adapter adds fences that the program
    /// never asked for, and their order would hide its missing dependencies.
    pub is_barrier: bool,
    /// The commands whose end signals it.
    pub users: Users,
}

pub(crate) enum List {
    Immediate(Handle<Queue>),
    Regular(Recording),
}

/// A regular list, whose commands reach the device only when it is executed.
pub(crate) struct Recording {
    pub group: &'static Engines,
    pub in_order: bool,
    pub is_closed: bool,
    pub commands: Vec<Command>,
    pub executing: Users,
}

/// What Level Zero knows of an allocation and the device does not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Allocated {
    pub kind: ze_memory_type_t,
    pub id: u64,
}

pub(crate) struct Objects {
    pub contexts: Table<Context>,
    pub queues: Table<Queue>,
    pub fences: Table<Fence>,
    pub lists: Table<List>,
    pub pools: Table<Pool>,
    pub modules: Table<Module>,
    pub logs: Table<BuildLog>,
    pub shared: Shared,
    pub allocations: FxHashMap<Address, Allocated>,
}

/// Locks all objects. The lock is never held across a wait or a query.
pub(crate) fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(|| {
        Mutex::new(Objects {
            contexts: Table::of("context"),
            queues: Table::of("command queue"),
            fences: Table::of("fence"),
            lists: Table::of("command list"),
            pools: Table::of("event pool"),
            modules: Table::of("module"),
            logs: Table::of("build log"),
            shared: Shared::new(),
            allocations: FxHashMap::default(),
        })
    });
    OBJECTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Objects {
    /// The queue inside an immediate list.
    pub fn immediate(&mut self, list: Handle<List>) -> Outcome<Handle<Queue>> {
        match self.lists.get(list)? {
            List::Immediate(queue) => Ok(*queue),
            List::Regular(_) => Err(Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                "was given a regular list".into(),
            )),
        }
    }

    pub fn is_idle(&mut self, call: &Call, list: Handle<List>) -> Outcome<bool> {
        Ok(match self.lists.get(list)? {
            List::Immediate(queue) => self.queues.get(*queue)?.stream.is_idle(call),
            List::Regular(recording) => recording.executing.are_finished(call),
        })
    }

    /// Submits the commands of a regular list to `queue`.
    pub fn execute(
        &mut self,
        call: &Call,
        queue: Handle<Queue>,
        list: Handle<List>,
    ) -> Outcome<Vec<Ticket>> {
        let wrong_type = ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE;
        let List::Regular(recording) = self.lists.get(list)? else {
            return Err(Refusal::Misuse(
                wrong_type,
                "was given an immediate list".into(),
            ));
        };
        let stream = &mut self.queues.get(queue)?.stream;
        require(
            recording.is_closed,
            ZE_RESULT_ERROR_INVALID_ARGUMENT,
            "was given a list that is not closed",
        )?;
        require(
            std::ptr::eq(recording.group, stream.group()),
            wrong_type,
            "was given a list of another command queue group",
        )?;
        let mut tickets = Vec::<Ticket>::new();
        for command in &recording.commands {
            let previous = tickets.last().filter(|_| recording.in_order).cloned();
            let ticket = stream.submit(call, &mut self.shared, command, previous)?;
            recording.executing.push(call, ticket.clone());
            tickets.push(ticket);
        }
        Ok(tickets)
    }
}
