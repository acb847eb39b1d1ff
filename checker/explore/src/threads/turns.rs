//! Whose turn it is.

use super::{Company, SUPERVISOR, Thread, Wait};
use crate::{
    channels::Operation,
    footprint::Resource,
    limits::{self, Limit},
    run::Run,
};
use inflight_model::{Access, ThreadId};
use shuttle_engine::scheduler::Task;
use smallvec::SmallVec;
use std::sync::atomic::Ordering;

impl Run {
    /// The current thread is about to unlock a mutex, or to hang up.
    pub fn skip_turn_of_unlock(&mut self) {
        if !self.settings.branching.unlock_turns && !std::thread::panicking() {
            self.threads.keep_turn();
            self.footprint
                .touch(Resource::Synchronisation, Access::Write);
        }
    }

    /// The current thread is spinning, so it lets every other go first.
    pub fn defer_to_others(&mut self) {
        self.cut_a_poll = true;
        self.threads.me().deferring = Some(self.steps);
        let has_spun = std::mem::replace(&mut self.threads.me().has_spun, true);
        self.threads.spinners += u32::from(!has_spun);
    }

    /// What threads are blocked on in the device's calls, or in awaiting its events.
    pub fn waits(&self) -> Vec<Wait> {
        let is_held = |wait: &Wait| !self.holds.is_free(wait.command);
        let awaited = |thread: &Thread| Some(thread.awaits?.wait).filter(is_held);
        let threads = self.threads.all.iter();
        threads
            .filter_map(|thread| thread.wait.or(awaited(thread)))
            .collect()
    }

    fn is_blocked(&self, thread: &Thread) -> bool {
        thread.is_spare
            || thread.operation.as_ref().is_some_and(Operation::is_blocked)
            || thread.wait.is_some_and(|wait| {
                !self.holds.is_free(wait.command)
                    || wait.is_stalled && self.staller(wait.command).is_some()
            })
    }

    /// Ends the current thread's step, and chooses who takes the next.
    pub fn next_thread(&mut self, tasks: &[&Task], is_yielding: bool) -> ThreadId {
        self.signals.alive.store(true, Ordering::Relaxed);
        let current = self.threads.current;
        if self.threads.is_retiring {
            let mut ids = tasks.iter().map(|task| ThreadId::at(task.id().into()));
            let spare = ids.find(|id| self.threads.at(*id).is_spare);
            self.threads.current = spare.unwrap_or(SUPERVISOR);
            return self.threads.current;
        }
        if !self.threads.is_pausing && !is_yielding {
            self.threads.me().spin = None;
        }
        // The supervisor and the main thread are not counted.
        if self.threads.all.len() > limits::THREADS + 2 {
            self.exceed(Limit::Threads);
        }
        if std::mem::take(&mut self.threads.keeps_turn) {
            return current;
        }
        self.reach_turn(tasks, is_yielding);
        let next = match self.candidates(tasks).as_slice() {
            [first, ..]
                if *first == current && (self.threads.in_kernel || std::thread::panicking()) =>
            {
                current
            }
            candidates => {
                self.search.end_step(&std::mem::take(&mut self.footprint));
                // What a host task shares with the program's own lines cannot be seen.
                let is_suspect = |id| self.settings.task_orders && self.threads.task(id).is_some();
                self.search.choose_thread(candidates, is_suspect)
            }
        };
        self.threads.current = next;
        let thread = self.threads.me();
        thread.deferring = None;
        let is_task = !thread.tasks.is_empty();
        if is_task && self.settings.task_orders {
            self.footprint.touch(Resource::Undeclared, Access::Write);
        }
        next
    }

    /// Notes what the current thread's step began with, and what it has stopped before.
    fn reach_turn(&mut self, tasks: &[&Task], is_yielding: bool) {
        if self.settings.branching.faults > 0 {
            self.footprint.touch(Resource::Device, Access::Read);
        }
        // If the operation that began this step was a spawn, it commutes with every other.
        let known = self.threads.all.len();
        let has_spawned = tasks.iter().any(|task| usize::from(task.id()) >= known);
        if self.threads.me().is_synchronising && !has_spawned {
            self.footprint
                .touch(Resource::Synchronisation, Access::Write);
        }
        let is_synchronising = !std::mem::take(&mut self.threads.is_pausing);
        let me = self.threads.me();
        me.is_synchronising = is_synchronising && me.operation.is_none();
        if is_synchronising && self.threads.current != SUPERVISOR {
            self.count_step();
            if self.threads.is_alone() {
                self.threads.company = Company::Shared;
            }
        }
        self.threads.me().yields += u32::from(is_yielding);
        if is_yielding && self.threads.me().yields > self.settings.branching.polls {
            self.defer_to_others();
        }
    }

    /// The threads that may go next, with the current one first. There is always one.
    fn candidates(&mut self, tasks: &[&Task]) -> SmallVec<[ThreadId; 8]> {
        let mut ready = SmallVec::new();
        let mut last_resort = (u64::MAX, SUPERVISOR);
        for task in tasks {
            let id = ThreadId::at(task.id().into());
            self.threads.at(id);
            let thread = &self.threads.all[id.index()];
            if id == SUPERVISOR || self.threads.is_halted() || self.is_blocked(thread) {
                continue;
            }
            // A parked thread may wake for no reason, as after a time-out.
            match thread
                .deferring
                .or((!task.runnable()).then_some(self.steps))
            {
                Some(since) => last_resort = last_resort.min((since, id)),
                None if id == self.threads.current => ready.insert(0, id),
                None => ready.push(id),
            }
        }
        if ready.is_empty() {
            ready.push(last_resort.1);
        }
        ready
    }
}
