//! The threads that run host tasks.
//!
//! A task has a thread from when it could start. Each thread makes every clock longer, so a queue
//! keeps one for its next task. That thread knows all that its last task did, so it takes only a
//! task that follows that one anyway.

use super::{
    holds::Released,
    progress::{self, Aim},
    run::{self, Run},
    threads,
};
use inflight_model::{CommandId, Order};
use shuttle_engine::runtime::execution::ExecutionState;
use std::task::Waker;

/// Starts the host tasks that can now start, and wakes the futures that can now end.
pub(super) fn release(Released { tasks, wakers }: Released) {
    wakers.into_iter().for_each(Waker::wake);
    for &task in &tasks {
        if !run::with(|run| run.threads.is_halted() || run.hand_over(task)) {
            threads::spawn(Some(task), move || work(task));
        }
    }
    // A task may overtake the program's own next lines. One that has ended has no more lines.
    if !tasks.is_empty() && run::with(|run| run.threads.task(run.threads.current).is_none()) {
        threads::pause();
    }
}

fn work(first: CommandId) {
    let mut next = Some(first);
    while let Some(task) = next {
        progress::drive(task, Aim::Ready);
        let job = run::with(|run| {
            let job = run.begin_deferred(task);
            run.follow(task);
            job
        });
        let mut released = job.perform_task();
        // A waker is the user's code, which may need turns.
        released.wakers.drain(..).for_each(Waker::wake);
        let stays = run::with(|run| run.stand_by(task));
        release(released);
        if !stays {
            return;
        }
        threads::pause();
        next = run::with(|run| run.threads.task(run.threads.current)).filter(|next| *next != task);
    }
}

impl Run {
    /// The current thread has ended `task`. It stays for the next unless its queue has one that does.
    fn stand_by(&mut self, task: CommandId) -> bool {
        let spare = &mut self.queues[self.commands[task.index()].queue.index()].spare_thread;
        let stays = *spare.get_or_insert(self.threads.current) == self.threads.current;
        self.threads.me().is_spare = stays;
        stays
    }

    /// Gives `task` to the spare thread of its queue, if there is one that may take it.
    fn hand_over(&mut self, task: CommandId) -> bool {
        let queue = self.commands[task.index()].queue;
        let Some(spare) = self.queues[queue.index()].spare_thread else {
            return false;
        };
        let follows = self.order(queue) == Order::InOrder || {
            let ended = self.threads.all[spare.index()].moment.as_ref();
            let dependencies = self.dependencies(task).iter();
            let dependencies =
                dependencies.filter_map(|id| self.commands[id.index()].moment.as_ref());
            let mut earlier = dependencies.chain(self.threads.moment());
            earlier.any(|moment| ended.is_some_and(|ended| ended.precedes(moment)))
        };
        if follows {
            self.queues[queue.index()].spare_thread = None;
            self.threads.assign(spare, task, self.log.next_row());
            // As a spawn would.
            ExecutionState::with(|state| {
                let clock = state.increment_clock().clone();
                state.get_mut(spare.index().into()).clock.update(&clock);
            });
        }
        follows
    }
}
