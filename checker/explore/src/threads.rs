//! Host threads on shuttle's engine, and what each has synchronised with.

mod turns;

use super::{
    channels::Operation,
    executor::Suspension,
    log::Row,
    loops::Spin,
    run::{self, Run},
};
use inflight_model::{CommandId, ThreadId};
use inflight_races::VectorClock;
use shuttle_engine::runtime::{execution::ExecutionState, thread::switch};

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
    pub moment: Option<VectorClock>,
    /// Its moments, each with the count that another thread's clock must reach to follow it.
    published: Vec<(u32, VectorClock)>,
    /// Shuttle's clock when it was last looked at.
    seen: Vec<u32>,
    /// The host tasks that it has been given, each with the first row that can be that task's.
    tasks: Vec<(Row, CommandId)>,
    /// Whether it waits to be given another.
    pub is_spare: bool,
    pub spin: Option<Spin>,
    pub wait: Option<Wait>,
    /// What it is doing with an unbounded channel.
    pub operation: Option<Operation>,
    /// Its latest await. Its executor does the blocking.
    pub awaits: Option<Suspension>,
    /// The branch of the search that gave its latest query the first answer on offer.
    pub answered_at: Option<usize>,
    /// Whether its latest query chose running when it could have chosen submitted.
    pub chose_running: bool,
    /// How often it has read or written a buffer.
    pub touches: u32,
    /// Whether it is paused before an operation of shuttle's that may conflict with any other.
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
    pub fn moment(&self) -> Option<&VectorClock> {
        self.all.get(self.current.index())?.moment.as_ref()
    }

    pub fn task(&self, thread: ThreadId) -> Option<CommandId> {
        Some(self.all.get(thread.index())?.tasks.last()?.1)
    }

    /// The host task that `thread` was running at `row`.
    pub fn task_at(&self, thread: ThreadId, row: Row) -> Option<CommandId> {
        let tasks = &self.all.get(thread.index())?.tasks;
        let begun = tasks.partition_point(|task| task.0 <= row);
        tasks[..begun].last().map(|task| task.1)
    }

    pub fn assign(&mut self, thread: ThreadId, task: CommandId, from: Row) {
        if self.is_alone() {
            self.company = Company::Shared;
        }
        let thread = self.at(thread);
        thread.tasks.push((from, task));
        (thread.is_spare, thread.yields, thread.spin) = (false, 0, None);
    }

    /// Whether the program has started a thread or a host task.
    pub fn has_several(&self) -> bool {
        self.all.len() > MAIN.index() + 1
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
    pub fn learn(&mut self, moments: &[VectorClock]) {
        let now = self.threads.moment();
        let is_known = |moment: &VectorClock| now.is_some_and(|now| moment.precedes(now));
        if !moments.iter().all(is_known) {
            self.advance_thread(moments);
        }
    }

    /// Gives the current thread a new moment, after `moments`.
    pub fn advance_thread(&mut self, moments: &[VectorClock]) -> VectorClock {
        let moment = self.allocator.next(self.threads.moment(), moments);
        let id = self.threads.current.index();
        // Shuttle does not tick at a thread's end, so a join would otherwise miss its last moments.
        let count = ExecutionState::with(|state| state.increment_clock().get(id));
        let thread = self.threads.me();
        thread.published.push((count, moment.clone()));
        thread.moment.insert(moment).clone()
    }
}
