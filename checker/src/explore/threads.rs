//! Host threads on shuttle's engine: whose turn it is, and what each has synchronised with.

use super::{
    executor::Suspension,
    footprint::Resource,
    limits::{self, Limit},
    log::Row,
    loops::Spin,
    run::{self, Run},
};
use inflight_model::{Access, CommandId, ThreadId, happens_before::Moment};
use shuttle_engine::{
    runtime::{execution::ExecutionState, thread::switch},
    scheduler::Task,
};
use smallvec::SmallVec;
use std::sync::atomic::Ordering;

/// Starts the program, and has its next turn only when no other thread can have one.
pub(super) const SUPERVISOR: ThreadId = ThreadId(0);
/// Runs the program's closure.
pub(super) const MAIN: ThreadId = ThreadId(1);

/// What a thread blocks on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub row: Row,
    pub command: CommandId,
    /// Whether the device is letting an unrelated held command stall it.
    pub is_stalled: bool,
}

#[derive(Default)]
pub(super) struct Thread {
    pub moment: Option<Moment>,
    /// Its moments, each with the count that another thread's clock must reach to follow it.
    published: Vec<(u32, Moment)>,
    /// Shuttle's clock when it was last looked at.
    seen: Vec<u32>,
    /// The host tasks that it has been given, each with the first row that can be that task's.
    tasks: Vec<(Row, CommandId)>,
    /// Whether it waits to be given another.
    pub is_spare: bool,
    pub spin: Option<Spin>,
    pub wait: Option<Wait>,
    /// Its latest await. Its executor does the blocking.
    pub awaits: Option<Suspension>,
    /// The branch of the search that gave its latest query the first answer on offer.
    pub answered_at: Option<usize>,
    /// Whether its latest query chose running when it could have chosen submitted.
    pub chose_running: bool,
    /// How often it has read or written a buffer.
    pub touches: u32,
    /// Whether it is paused before one of shuttle's operations, rather than one of the device's.
    is_synchronising: bool,
    yields: u32,
    /// The step since which it has let others go first, because it is spinning.
    deferring: Option<u64>,
    has_spun: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Company {
    /// The program has one thread and has not synchronised, so turns can be skipped.
    #[default]
    Alone,
    Shared,
    /// The program gets no more turns.
    Halted,
}

#[derive(Default)]
pub(super) struct Threads {
    pub all: Vec<Thread>,
    pub current: ThreadId,
    pub in_kernel: bool,
    /// Whether the run is over with threads that will never end.
    pub is_abandoned: bool,
    /// Whether the program is over, and the spare threads are ending.
    pub is_retiring: bool,
    /// How many threads have let others go first.
    spinners: u32,
    company: Company,
    is_pausing: bool,
    /// Whether the next of shuttle's scheduling points is passed over.
    keeps_turn: bool,
}

impl Threads {
    fn at(&mut self, thread: ThreadId) -> &mut Thread {
        if self.all.len() <= thread.index() {
            self.all.resize_with(thread.index() + 1, Thread::default);
        }
        &mut self.all[thread.index()]
    }

    pub fn me(&mut self) -> &mut Thread {
        self.at(self.current)
    }

    /// The current thread's moment, unless it has yet to touch or learn anything.
    #[inline]
    pub fn moment(&self) -> Option<&Moment> {
        self.all.get(self.current.index())?.moment.as_ref()
    }

    pub fn task(&self, thread: ThreadId) -> Option<CommandId> {
        Some(self.all.get(thread.index())?.tasks.last()?.1)
    }

    /// The host task that `thread` was running at `row`.
    pub fn task_at(&self, thread: ThreadId, row: Row) -> Option<CommandId> {
        let tasks = &self.all.get(thread.index())?.tasks;
        Some(
            tasks[..tasks.partition_point(|task| task.0 <= row)]
                .last()?
                .1,
        )
    }

    pub fn assign(&mut self, thread: ThreadId, task: CommandId, from: Row) {
        if self.is_alone() {
            self.company = Company::Shared;
        }
        let thread = self.at(thread);
        thread.tasks.push((from, task));
        (thread.is_spare, thread.yields, thread.spin) = (false, 0, None);
    }

    pub fn has_another_spun(&mut self) -> bool {
        self.spinners > u32::from(self.me().has_spun)
    }

    #[inline]
    pub fn is_alone(&self) -> bool {
        self.company == Company::Alone
    }

    pub fn is_halted(&self) -> bool {
        self.company == Company::Halted
    }

    /// Passes over the next of shuttle's scheduling points.
    pub fn keep_turn(&mut self) {
        self.keeps_turn = !self.is_halted();
    }

    pub fn halt(&mut self) {
        self.company = Company::Halted;
    }
}

/// Lets another thread have a turn, with no synchronisation.
pub(super) fn pause() {
    run::with(|run| run.threads.is_pausing = true);
    switch();
}

/// Starts a thread, for the program's closure or for a host task.
pub(super) fn spawn(task: Option<CommandId>, body: impl FnOnce() + Send + 'static) {
    run::with(|run| run.threads.keeps_turn = true);
    let id = shuttle_std::thread::spawn(body).thread().id();
    run::with(|run| {
        let id = ThreadId::at(id.into());
        match task {
            Some(task) => run.threads.assign(id, task, run.log.next_row()),
            None => _ = run.threads.at(id),
        }
    });
}

impl Run {
    /// Takes in what the current thread has learned through locks, channels, joins and atomics.
    pub fn synchronise(&mut self) {
        let threads = &mut self.threads;
        let mut seen = std::mem::take(&mut threads.me().seen);
        let mut learned = Vec::new();
        ExecutionState::with(|state| {
            let clock: &[u32] = &state.current().clock;
            seen.resize(clock.len(), 0);
            for (other, (seen, &count)) in threads.all.iter().zip(seen.iter_mut().zip(clock)) {
                if std::mem::replace(seen, count) < count {
                    let known = other.published.partition_point(|entry| entry.0 <= count);
                    learned.extend(other.published[..known].last().map(|entry| entry.1.clone()));
                }
            }
        });
        threads.me().seen = seen;
        self.learn(&learned);
    }

    /// Puts the current thread after `moments`.
    pub fn learn(&mut self, moments: &[Moment]) {
        let now = self.threads.moment();
        let is_known = |moment: &Moment| now.is_some_and(|now| moment.precedes(now));
        if !moments.iter().all(is_known) {
            self.advance_thread(moments);
        }
    }

    /// Gives the current thread a new moment, after `moments`.
    pub fn advance_thread(&mut self, moments: &[Moment]) -> Moment {
        let moment = self.causality.next(self.threads.moment(), moments);
        let id = self.threads.current.index();
        // Shuttle does not tick at a thread's end, so a join would otherwise miss its last moments.
        let count = ExecutionState::with(|state| state.increment_clock().get(id));
        let thread = self.threads.me();
        thread.published.push((count, moment.clone()));
        thread.moment.insert(moment).clone()
    }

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
        self.threads.me().is_synchronising = is_synchronising;
        if is_synchronising && current != SUPERVISOR {
            self.count_step();
            if self.threads.is_alone() {
                self.threads.company = Company::Shared;
            }
        }
        self.threads.me().yields += u32::from(is_yielding);
        if is_yielding && self.threads.me().yields > self.settings.branching.polls {
            self.defer_to_others();
        }

        let next = match self.candidates(tasks).as_slice() {
            [first, ..]
                if *first == current && (self.threads.in_kernel || std::thread::panicking()) =>
            {
                current
            }
            candidates => {
                if !self.settings.progress_shows {
                    self.footprint.forget_progress();
                }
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
