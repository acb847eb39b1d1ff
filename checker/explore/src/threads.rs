//! The host threads of a run, and which of them can go on.

use crate::{
    log::{Identity, Label, Row, Site, Wait},
    search::{Loop, Position},
};
use inflight_model::{CommandId, ThreadId};
use inflight_races::Actor;
use smallvec::SmallVec;
use std::time::Duration;

/// Starts the program, and has its next turn only when no other thread can have one.
pub(crate) const SUPERVISOR: ThreadId = ThreadId(0);
/// Runs the program's closure.
pub(crate) const MAIN: ThreadId = ThreadId(1);

/// The loops of one thread at one line are told apart up to this many.
const LOOPS_OF_A_LINE: u32 = 4;

/// What keeps a thread from its next turn.
pub(crate) enum Blocker {
    Device(Wait),
    /// A lock, a channel or the like is not ready. The wait may have a deadline in virtual time.
    Until(Box<dyn Fn() -> bool>, Option<Duration>),
    /// Its access is held, to settle a suspect.
    Held(Identity),
    /// It has ended a host task, and waits for another.
    Spare,
}

/// An event's future that has returned pending.
#[derive(Clone, Copy)]
pub(crate) struct Suspension {
    pub wait: Wait,
    /// The address of the waker's data.
    pub waker: usize,
    /// How far the run had come.
    pub progress: (Row, u64),
}

/// What the executor needs to know of a thread's latest query and await.
#[derive(Clone, Copy, Default)]
pub(crate) struct Awaiting {
    pub suspension: Option<Suspension>,
    /// The branch of the search that gave the query the first result on offer.
    pub branch: Option<usize>,
    /// Whether the query chose running when it could have chosen submitted.
    pub chose_running: bool,
}

/// A line at which a thread polls or yields.
struct Spin {
    it: Loop,
    /// How many commands and accesses the thread had made when it last did.
    made: u32,
    /// The count of polls at which it began to be starved.
    starved_since: Option<u32>,
}

#[derive(Default)]
struct Thread {
    identity: Identity,
    /// Its latest host task, and the row that submitted that.
    task: Option<(CommandId, Row)>,
    blocker: Option<Blocker>,
    awaiting: Awaiting,
    /// Counts of its calls; of the threads, commands and accesses that it made; and of the accesses.
    calls: u32,
    made: u32,
    accesses: u32,
    yields: u32,
    spins: Vec<Spin>,
    /// The step since which it has let others go first, because it is spinning.
    deferring: Option<u64>,
    /// Whether it keeps its turn, because it is being starved.
    is_starved: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// The program has one thread and has not synchronised, so turns can be skipped.
    #[default]
    Alone,
    Shared,
    /// The program is over, and the spare threads are ending.
    Retiring,
    /// The program gets no more turns.
    Halted,
    /// The run is over with threads that will never end.
    Abandoned,
}

/// Why the current thread gives the scheduler a say.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Switch {
    /// It synchronises, yields or ends.
    #[default]
    Synchronise,
    /// It calls the device.
    Pause,
    /// It starts the thread of a host task, and keeps its turn.
    Keep,
}

#[derive(Default)]
pub(crate) struct Threads {
    all: Vec<Thread>,
    current: ThreadId,
    stage: Stage,
    switch: Switch,
    is_in_kernel: bool,
    /// Virtual time, which passes only when a wait times out.
    now: Duration,
}

impl Threads {
    fn at(&mut self, thread: ThreadId) -> &mut Thread {
        if self.all.len() <= thread.index() {
            self.all.resize_with(thread.index() + 1, Thread::default);
        }
        &mut self.all[thread.index()]
    }

    #[inline]
    fn me(&mut self) -> &mut Thread {
        self.at(self.current)
    }

    pub fn current(&self) -> ThreadId {
        self.current
    }

    /// How many there have been, with the supervisor.
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Whether the program has started a thread or a host task.
    pub fn has_several(&self) -> bool {
        self.all.len() > MAIN.index() + 1
    }

    /// The latest host task of `thread`, and the row that submitted that.
    #[inline]
    pub fn task(&self, thread: ThreadId) -> Option<(CommandId, Row)> {
        self.all.get(thread.index())?.task
    }

    /// Who acts now. A host task acts as its command.
    #[inline]
    pub fn actor(&self) -> Actor {
        let task = self.task(self.current);
        task.map_or(Actor::Thread(self.current), |task| Actor::Command(task.0))
    }

    #[inline]
    pub fn stage(&self) -> Stage {
        self.stage
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.stage >= Stage::Halted
    }

    /// Stages only move on.
    pub fn reach(&mut self, stage: Stage) {
        self.stage = self.stage.max(stage);
    }

    pub fn set_switch(&mut self, switch: Switch) -> Switch {
        std::mem::replace(&mut self.switch, switch)
    }

    #[inline]
    pub fn is_in_kernel(&self) -> bool {
        self.is_in_kernel
    }

    #[inline]
    pub fn set_in_kernel(&mut self, is_in_kernel: bool) {
        self.is_in_kernel = is_in_kernel;
    }

    pub fn position(&self, thread: ThreadId) -> Position {
        let thread = self.all.get(thread.index());
        thread.map_or_else(Position::default, |it| (it.identity, it.calls))
    }

    /// The current thread begins a call.
    #[inline]
    pub fn count_call(&mut self) -> Position {
        let me = self.me();
        me.calls += 1;
        (me.identity, me.calls)
    }

    /// The identity of a thread, a command or an access that the current thread makes.
    #[inline]
    pub fn make(&mut self) -> Identity {
        let me = self.me();
        (me.made, me.is_starved) = (me.made + 1, false);
        me.identity.child(me.made)
    }

    /// How often the current thread has read or written a buffer.
    pub fn accesses(&mut self) -> &mut u32 {
        &mut self.me().accesses
    }

    /// Counts a yield or a time-out of the current thread.
    pub fn count_yield(&mut self) -> u32 {
        self.me().yields += 1;
        self.me().yields
    }

    pub fn awaiting(&mut self) -> &mut Awaiting {
        &mut self.me().awaiting
    }

    pub fn add(&mut self, thread: ThreadId, identity: Identity) {
        self.at(thread).identity = identity;
    }

    /// Gives a host task to a new or a spare thread.
    pub fn assign(&mut self, thread: ThreadId, task: CommandId, label: Label) {
        self.reach(Stage::Shared);
        let thread = self.at(thread);
        *thread = Thread {
            identity: label.identity,
            task: Some((task, label.row)),
            deferring: thread.deferring,
            ..Thread::default()
        };
    }

    /// The threads that wait for another host task, each with its last.
    pub fn spares(&self) -> impl DoubleEndedIterator<Item = (ThreadId, CommandId)> {
        (self.all.iter().enumerate()).filter_map(|(at, thread)| {
            match (&thread.blocker, thread.task) {
                (Some(Blocker::Spare), Some((task, _))) => Some((ThreadId::at(at), task)),
                _ => None,
            }
        })
    }

    pub fn block(&mut self, blocker: Option<Blocker>) {
        self.me().blocker = blocker;
    }

    /// The time at which a wait that begins now ends.
    pub fn deadline(&self, timeout: Duration) -> Duration {
        self.now.saturating_add(timeout)
    }

    /// What threads wait for in calls of the device, or else await.
    pub fn waits(&self, is_held: impl Fn(&Wait) -> bool) -> Vec<Wait> {
        let wait = |thread: &Thread| match thread.blocker {
            Some(Blocker::Device(wait)) => Some(wait),
            _ => Some(thread.awaiting.suspension?.wait).filter(&is_held),
        };
        self.all.iter().filter_map(wait).collect()
    }

    /// The current thread is spinning at step `step`, so it lets every other go first.
    pub fn defer(&mut self, step: u64) {
        (self.me().deferring, self.me().is_starved) = (Some(step), false);
    }

    /// The loop in which the current thread spins at `site`, and since which poll it is starved.
    pub fn spin(&mut self, site: Site) -> (Loop, &mut Option<u32>) {
        let Thread { spins, made, .. } = self.me();
        let at = spins.iter().position(|spin| spin.it.0 == site);
        let at = at.unwrap_or_else(|| {
            spins.push(Spin {
                it: (site, 0),
                made: *made,
                starved_since: None,
            });
            spins.len() - 1
        });
        let spin = &mut spins[at];
        if std::mem::replace(&mut spin.made, *made) != *made && spin.starved_since.is_none() {
            spin.it.1 = (spin.it.1 + 1).min(LOOPS_OF_A_LINE - 1);
        }
        (spin.it, &mut spin.starved_since)
    }

    /// The current thread keeps its turn until it blocks or does some work.
    pub fn starve(&mut self) {
        self.me().is_starved = true;
    }

    pub fn is_starved(&mut self) -> bool {
        self.me().is_starved
    }

    /// Those of `runnable` that can go on and are not spinning, with the current one first.
    pub fn ready(
        &mut self,
        runnable: &[ThreadId],
        is_blocked: impl Fn(&Blocker) -> bool,
    ) -> SmallVec<[ThreadId; 8]> {
        let mut ready = SmallVec::new();
        for &id in runnable.iter().filter(|id| **id != SUPERVISOR) {
            let thread = self.at(id);
            if thread.deferring.is_none() && !thread.blocker.as_ref().is_some_and(&is_blocked) {
                ready.insert(if id == self.current { 0 } else { ready.len() }, id);
            }
        }
        ready
    }

    /// The one of `runnable` that has let others go first for longest.
    pub fn spinner(
        &self,
        runnable: &[ThreadId],
        is_blocked: impl Fn(&Blocker) -> bool,
    ) -> Option<ThreadId> {
        let since = |id: &ThreadId| {
            let thread = self.all.get(id.index())?;
            let can_go = !thread.blocker.as_ref().is_some_and(&is_blocked);
            Some((thread.deferring.filter(|_| can_go)?, *id))
        };
        Some(runnable.iter().filter_map(since).min()?.1)
    }

    /// Lets time pass until the next deadline, and gives the thread that times out.
    pub fn time_out(&mut self) -> Option<ThreadId> {
        let deadline = |(at, thread): (usize, &Thread)| match thread.blocker {
            Some(Blocker::Until(_, deadline)) => Some((deadline?, at)),
            _ => None,
        };
        let (deadline, at) = self.all.iter().enumerate().filter_map(deadline).min()?;
        self.now = self.now.max(deadline);
        Some(ThreadId::at(at))
    }

    pub fn switch_to(&mut self, next: ThreadId) {
        if next != self.current {
            self.me().is_starved = false;
        }
        self.current = next;
        self.me().deferring = None;
    }
}
