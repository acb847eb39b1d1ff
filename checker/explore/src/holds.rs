//! Which commands cannot finish until a host thread acts, by settling a gate or ending a host task.
//!
//! Every other command is free: the device could finish it at any time.

use inflight_model::CommandId;
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, task::Waker};

#[derive(Default)]
pub(super) struct Holds {
    held: FxHashMap<CommandId, Held>,
    /// The commands whose own gate is shut.
    gated: BTreeSet<CommandId>,
}

#[derive(Default)]
struct Held {
    /// Its shut gate and its held dependencies.
    obstacles: u32,
    is_task: bool,
    dependants: Vec<CommandId>,
    wakers: Vec<Waker>,
}

/// What a change sets going. It is acted on once the run is no longer borrowed.
#[derive(Default)]
#[must_use]
pub(super) struct Released {
    pub tasks: Vec<CommandId>,
    pub wakers: Vec<Waker>,
}

impl Holds {
    /// Adds a new command.
    #[inline]
    pub fn add(
        &mut self,
        command: CommandId,
        dependencies: &[CommandId],
        is_gated: bool,
        is_task: bool,
    ) {
        let mut obstacles = u32::from(is_gated);
        for dependency in dependencies {
            if let Some(held) = self.held.get_mut(dependency) {
                held.dependants.push(command);
                obstacles += 1;
            }
        }
        if is_gated {
            self.gated.insert(command);
        }
        if is_task || obstacles > 0 {
            let held = self.held.entry(command).or_default();
            (held.obstacles, held.is_task) = (obstacles, is_task);
        }
    }

    #[inline]
    pub fn is_free(&self, command: CommandId) -> bool {
        !self.held.contains_key(&command)
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn can_start(&self, command: CommandId) -> bool {
        self.held
            .get(&command)
            .is_none_or(|held| held.obstacles == 0)
    }

    /// The oldest command whose gate is shut, if it is older than `command`.
    pub fn gated_before(&self, command: CommandId) -> Option<CommandId> {
        self.gated.first().copied().filter(|first| *first < command)
    }

    /// Keeps `waker` until the command is free. If it is already, the waker comes back.
    pub fn park(&mut self, command: CommandId, waker: Waker) -> Option<Waker> {
        let Some(held) = self.held.get_mut(&command) else {
            return Some(waker);
        };
        held.wakers.push(waker);
        None
    }

    /// The gate of `commands` has been settled.
    pub fn ungate(&mut self, commands: Vec<CommandId>) -> Released {
        for command in &commands {
            self.gated.remove(command);
        }
        self.lift(commands, Vec::new())
    }

    pub fn end_task(&mut self, task: CommandId) -> Released {
        let ended = self.held.remove(&task).unwrap_or_default();
        self.lift(ended.dependants, ended.wakers)
    }

    /// Takes one obstacle from each of `commands`.
    fn lift(&mut self, mut commands: Vec<CommandId>, mut wakers: Vec<Waker>) -> Released {
        let mut tasks = Vec::new();
        while let Some(command) = commands.pop() {
            let Some(held) = self.held.get_mut(&command) else {
                continue;
            };
            held.obstacles -= 1;
            if held.obstacles == 0 && held.is_task {
                tasks.push(command);
            } else if held.obstacles == 0 {
                commands.append(&mut held.dependants);
                wakers.append(&mut held.wakers);
                self.held.remove(&command);
            }
        }
        tasks.sort_unstable();
        Released { tasks, wakers }
    }
}
