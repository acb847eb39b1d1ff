//! The latest schedule that fits the answers so far, which leaves every later answer possible.
//!
//! Nothing finishes until a wait or an answer needs it to.

use super::{
    effects::Job,
    footprint::Resource,
    run::{self, Run},
};
use inflight_model::{Access, CommandId, QueueId};
use smallvec::SmallVec;

/// A command whose dependencies are being finished.
struct Goal {
    command: CommandId,
    /// How many of them are known to be.
    finished: u32,
    aim: Aim,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    /// Only that it could start.
    Ready,
    /// That its effect has taken place.
    Begun,
    Finished,
}

/// Goals, each of which stands in the way of the one before it.
type Trail = SmallVec<[Goal; 8]>;

/// Brings a command that nothing holds as far as `aim`.
pub(super) fn drive(command: CommandId, aim: Aim) {
    drive_with(command, aim, Job::perform);
}

/// Checks the work that nobody waited for. `handle` performs or drops each effect.
pub(super) fn drain(handle: fn(Job)) {
    let mut left: Vec<_> = run::with(|run| {
        let deferred = run.deferred.keys().copied();
        deferred
            .filter(|command| run.holds.is_free(*command))
            .collect()
    });
    left.sort_unstable();
    for command in left {
        drive_with(command, Aim::Finished, handle);
    }
}

fn drive_with(command: CommandId, aim: Aim, handle: fn(Job)) {
    let mut trail = Trail::new();
    trail.push(Goal {
        command,
        finished: 0,
        aim,
    });
    while let Some(job) = run::with(|run| run.pursue(&mut trail)) {
        handle(job);
    }
}

impl Run {
    /// Goes on until every goal is reached, or until a deferred effect is due.
    fn pursue(&mut self, trail: &mut Trail) -> Option<Job> {
        loop {
            let goal = trail.last_mut()?;
            let (id, aim) = (goal.command, goal.aim);
            let command = &self.commands[id.index()];
            let rest = &self.edges[command.edges()][goal.finished as usize..];
            if command.moment.is_some() && aim == Aim::Finished {
                self.finish_begun(id);
                trail.pop();
            } else if let Some(&command) = rest.first() {
                goal.finished += 1;
                trail.push(Goal {
                    command,
                    finished: 0,
                    aim: Aim::Finished,
                });
            } else if aim != Aim::Ready && command.moment.is_none() {
                match (aim == Aim::Finished).then(|| self.overtaker(id)).flatten() {
                    Some(command) => trail.push(Goal {
                        command,
                        finished: 0,
                        aim: Aim::Begun,
                    }),
                    None => return Some(self.begin_deferred(id)),
                }
            } else {
                self.note_progress(command.queue, Access::Read);
                trail.pop();
            }
        }
    }

    /// Finishes a command that has begun. So has all that it depends on, and no effect is due.
    fn finish_begun(&mut self, command: CommandId) {
        let mut left = SmallVec::<[CommandId; 8]>::from_elem(command, 1);
        while let Some(id) = left.pop() {
            let command = &mut self.commands[id.index()];
            let (queue, edges) = (command.queue, command.edges());
            if std::mem::replace(&mut command.is_finished, true) {
                // Finding a command finished depends on the step that finished it.
                self.note_progress(queue, Access::Read);
                continue;
            }
            self.note_progress(queue, Access::Write);
            if self.unordered.has_overtaken {
                self.footprint.touch(Resource::Atomics, Access::Read);
            }
            self.edges[edges].iter().for_each(|id| left.push(*id));
        }
    }

    #[inline]
    fn note_progress(&mut self, queue: QueueId, access: Access) {
        if self.settings.progress_shows {
            self.footprint.touch(Resource::Progress(queue), access);
        }
    }

    /// The newest of the user's commands that `command` stands for and that is not finished.
    pub fn unfinished_part(&self, mut command: CommandId) -> Option<CommandId> {
        let is_pending = |command: &CommandId| !self.commands[command.index()].is_finished;
        while is_pending(&command) && self.commands[command.index()].is_summary {
            command = self
                .dependencies(command)
                .iter()
                .copied()
                .rfind(is_pending)?;
        }
        Some(command).filter(is_pending)
    }
}
