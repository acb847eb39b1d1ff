//! The threads that run host tasks.
//!
//! A task has a thread from when it could start. Each thread makes every clock longer, so one that
//! has ended its task waits for another. It knows all that its last task did, so it takes only a
//! task that follows that one anyway.

use super::{
    holds::Released,
    progress::{self, Aim},
    run::{self, Run},
    threads,
};
use inflight_model::{CommandId, Order, ThreadId};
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
        run::with(|run| run.threads.me().is_spare = true);
        release(released);
        threads::pause();
        next = run::with(|run| run.threads.task(run.threads.current)).filter(|next| *next != task);
    }
}

impl Run {
    /// Gives `task`, which the current thread has released, to a spare thread if one may take it.
    fn hand_over(&mut self, task: CommandId) -> bool {
        let mut threads = (0..self.threads.all.len()).map(ThreadId::at);
        let Some(spare) = threads.rfind(|thread| self.may_take(*thread, task)) else {
            return false;
        };
        self.threads.assign(spare, task, self.log.next_row());
        // As a spawn would.
        ExecutionState::with(|state| {
            let clock = state.increment_clock().clone();
            state.get_mut(spare.index().into()).clock.update(&clock);
        });
        true
    }

    fn may_take(&self, thread: ThreadId, task: CommandId) -> bool {
        let is_spare = self.threads.all[thread.index()].is_spare;
        let Some(last) = self.threads.task(thread).filter(|_| is_spare) else {
            return false;
        };
        let (last, queue) = (
            &self.commands[last.index()],
            self.commands[task.index()].queue,
        );
        let dependencies = self.dependencies(task).iter();
        let moments = dependencies.filter_map(|id| self.commands[id.index()].moment.as_ref());
        let mut earlier = self.threads.moment().into_iter().chain(moments);
        last.queue == queue && self.order(queue) == Order::InOrder
            || (last.moment.as_ref()).is_some_and(|end| earlier.any(|moment| end.precedes(moment)))
    }
}
