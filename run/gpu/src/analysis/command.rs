//! A submitted command, for as long as something can name it.

use inflight_model::{CommandId, QueueId};
use inflight_races::Actor;
use std::{
    sync::{Arc, mpsc},
    time::Instant,
};

struct Shared {
    id: CommandId,
    queue: QueueId,
    held_until: Option<Instant>,
    unnamed: mpsc::Sender<CommandId>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // The receiver goes first when the whole analysis is dropped.
        let _ = self.unnamed.send(self.id);
    }
}

#[derive(Clone)]
pub struct Command(Arc<Shared>);

impl Command {
    pub fn id(&self) -> CommandId {
        self.0.id
    }

    pub fn actor(&self) -> Actor {
        Actor::Command(self.0.id)
    }

    pub fn queue(&self) -> QueueId {
        self.0.queue
    }

    /// Until when the program may not learn that it has finished, since it is or follows a suspect.
    pub fn held_until(&self) -> Option<Instant> {
        self.0.held_until
    }
}

/// Numbers commands, and tells which of them have been dropped.
pub struct Numbering {
    next: CommandId,
    unnamed: (mpsc::Sender<CommandId>, mpsc::Receiver<CommandId>),
}

impl Numbering {
    pub fn new() -> Self {
        Self {
            next: CommandId(0),
            unnamed: mpsc::channel(),
        }
    }

    pub fn next(&self) -> CommandId {
        self.next
    }

    /// The next command, unless the numbers have run out.
    pub fn issue(&mut self, queue: QueueId, held_until: Option<Instant>) -> Option<Command> {
        let id = self.next;
        self.next = CommandId(id.0.checked_add(1)?);
        Some(Command(Arc::new(Shared {
            id,
            queue,
            held_until,
            unnamed: self.unnamed.0.clone(),
        })))
    }

    pub fn take_unnamed(&self) -> Option<CommandId> {
        self.unnamed.1.try_recv().ok()
    }
}
