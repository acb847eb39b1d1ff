//! One run: its parts, and the rules that involve several of them.
//!
//! All the threads of a program are coroutines on one real thread, so the run is a thread-local.
//! It is never borrowed across a switch of threads or a call of the user's code.

use crate::{
    device::Device,
    errors::Errors,
    findings::{Finding, Findings},
    holding::Holding,
    limits::Limit,
    log::{Call, Entry, Label, Log, Row, Site, Wait},
    memory::Memory,
    outcome::Unfinished,
    polls::Polls,
    search::{Resource, Search},
    settings::Settings,
    threads::{Stage, Threads},
    watchdog::Shared,
};
use inflight_model::{Access, Span};
use inflight_races::{Actor, Event, SignalId};
use rustc_hash::FxHashMap;
use std::{
    any::Any,
    cell::RefCell,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
};

/// A run that is over its budget takes this many more steps, in fair turns, in case a race that
/// has kept it spinning then shows.
const GRACE_STEPS: u64 = 1_000;

thread_local! {
    static RUN: RefCell<Option<Box<Run>>> = const { RefCell::new(None) };
}

/// Acts on this thread's run, if it has one that is not borrowed.
#[inline]
pub(crate) fn try_with<T>(act: impl FnOnce(&mut Run) -> T) -> Option<T> {
    let acted = RUN.try_with(|run| run.try_borrow_mut().ok()?.as_deref_mut().map(act));
    acted.ok().flatten()
}

/// Acts on this thread's run, for callers that are inside one.
#[inline]
pub(crate) fn with<T>(act: impl FnOnce(&mut Run) -> T) -> T {
    try_with(act).expect("a run is in progress")
}

/// Whether this thread is inside `explore`.
pub(crate) fn is_inside() -> bool {
    try_with(|_| ()).is_some()
}

pub(crate) fn replace(run: Option<Box<Run>>) -> Option<Box<Run>> {
    RUN.replace(run)
}

/// Ties a device, a channel or a waker to the run that made it.
#[derive(Clone)]
pub(crate) struct RunId {
    shared: Arc<Shared>,
    number: u64,
    thread: std::thread::ThreadId,
}

impl RunId {
    pub fn number(&self) -> u64 {
        self.number
    }

    #[inline]
    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    #[inline]
    pub fn is_of(&self, run: &Run) -> bool {
        Arc::ptr_eq(&self.shared, &run.id.shared) && self.number == run.id.number
    }

    /// Whether its run goes on here. Any other real thread is one that the search cannot follow.
    pub fn is_current(&self) -> bool {
        let is_current = try_with(|run| self.is_of(run)) == Some(true);
        if !is_current && std::thread::current().id() != self.thread {
            self.escape();
        }
        is_current
    }

    pub fn escape(&self) {
        self.shared.has_escaped.store(true, Relaxed);
    }
}

/// What the program has been seen to do, which decides how it is searched and what a pass says.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seen {
    /// It could tell how soon a lock was let go, or a channel hung up.
    pub unlocks: bool,
    /// It could tell in which order threads let go of an `Arc`.
    pub owners: bool,
    /// It polled more often than the search follows.
    pub long_poll: bool,
    pub synchronises: bool,
    pub other_device: bool,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub calls: u64,
    pub steps: u64,
    pub tasks: u32,
    pub dependencies: usize,
    /// How many turns have gone to spinning threads since the log came to this row.
    pub spins: (u32, u32),
}

pub(crate) struct Run {
    pub id: RunId,
    pub settings: Settings,
    pub search: Search,
    pub device: Device,
    pub memory: Memory,
    pub threads: Threads,
    pub polls: Polls,
    pub errors: Errors,
    pub holding: Holding,
    pub findings: Findings,
    pub log: Log,
    /// The state of each lock and the like, whose type only it knows.
    pub objects: FxHashMap<SignalId, Rc<dyn Any>>,
    pub seen: Seen,
    pub counts: Counts,
}

impl Run {
    pub fn new(settings: Settings, search: Search, shared: &Arc<Shared>) -> Box<Self> {
        Box::new(Self {
            id: RunId {
                shared: shared.clone(),
                number: shared.runs.fetch_add(1, Relaxed) + 1,
                thread: std::thread::current().id(),
            },
            settings,
            search,
            device: Device::new(settings.progress_shows),
            memory: Memory::new(settings.branching.shares_buffers),
            threads: Threads::default(),
            polls: Polls::default(),
            errors: Errors::default(),
            holding: Holding::default(),
            findings: Findings::default(),
            log: Log::default(),
            objects: FxHashMap::default(),
            seen: Seen::default(),
            counts: Counts::default(),
        })
    }

    #[inline]
    pub fn record(&mut self, site: Option<Site>, call: Call) -> Row {
        let row = self.log.next_row();
        let task = self.threads.task(self.threads.current());
        let task = task.filter(|_| matches!(call, Call::Access(..)));
        self.log.push(Entry {
            by: self.threads.actor(),
            site,
            call,
            issued: task.map_or(row, |task| task.1),
        });
        row
    }

    /// Changes whenever the program acts on the device or synchronises.
    pub fn progress(&self) -> (Row, u64) {
        (self.log.next_row(), self.counts.steps)
    }

    pub fn find(&mut self, finding: Finding) {
        self.findings.add(finding, &self.log);
    }

    /// What threads are blocked on in the device's calls, or in awaiting its events.
    pub fn waits(&self) -> Vec<Wait> {
        self.threads.waits(|it| !self.device.is_free(it.command))
    }

    /// Checks that the program, at `row`, does not ask for bytes that lie in its pool.
    #[inline]
    pub fn check_pools(&mut self, accesses: &[(Span, Access)], row: Row) {
        self.search.touch(Resource::Pools, Access::Read);
        for &(bytes, access) in accesses {
            if let Some((bytes, freed)) = self.memory.pooled(bytes, self.log[row].issued) {
                self.find(Finding::UseInPool {
                    used: row,
                    access,
                    freed,
                    bytes,
                });
            }
        }
    }

    #[inline]
    pub fn check_races(&mut self, by: Actor, accesses: &[(Span, Access)], label: Label) {
        for &access in accesses {
            for mut race in self.memory.access(by, access, label) {
                let pair = [race.earlier.label.identity, race.later.label.identity];
                race.is_suspect &= !self.holding.confirms(pair);
                self.findings.add(Finding::Race(race), &self.log);
            }
        }
    }

    /// Passes on all that the current thread is ordered after, to whoever awaits `signal`.
    pub fn signal(&mut self, signal: SignalId) {
        let by = self.threads.actor();
        self.memory.apply(Event::Signal { by, signal });
        self.search.signal(signal);
    }

    pub fn await_signal(&mut self, signal: SignalId) {
        let by = self.threads.actor();
        self.memory.await_signal(by, signal);
        self.search.await_signal(signal);
    }

    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.counts.steps > self.settings.steps
    }

    /// Counts something that a loop could repeat for ever.
    #[inline]
    pub fn count_step(&mut self) {
        self.counts.steps += 1;
        if self.is_overdue() {
            self.give_up(Unfinished::Steps(self.settings.steps));
            self.threads.defer(self.counts.steps);
            if self.counts.steps - self.settings.steps > GRACE_STEPS {
                self.threads.reach(Stage::Halted);
            }
        }
    }

    /// Ends the run. What the program does about that is no finding.
    #[cold]
    pub fn exceed(&mut self, limit: Limit) {
        self.give_up(Unfinished::Limit(limit));
        self.threads.reach(Stage::Halted);
    }

    /// A run that grows too large because a loop is starved only shows that the loop goes on.
    fn give_up(&mut self, why: Unfinished) {
        self.search.prune();
        if !self.search.outlast(None) {
            self.findings.give_up(why);
        }
    }

    /// The current thread polls or yields at `site` for the `count`th time, which is more than the
    /// search follows one by one. Tells whether it still hears "not yet" and lets no other go.
    pub fn starves(&mut self, site: Site, count: u32) -> bool {
        let (branching, insists) = (self.settings.branching, self.holding.held().is_some());
        if !(insists || branching.extended && branching.polls > 0) || self.is_overdue() {
            return false;
        }
        let (it, since) = self.threads.spin(site);
        match *since {
            None if !self.search.choose_starving(it, insists) => return false,
            None => {
                *since = Some(count);
                self.findings.delay();
                self.record(Some(site), Call::Starve);
            }
            Some(first) if count.saturating_sub(first) >= self.settings.endless_after => {
                *since = None;
                self.search.outlast(Some(it));
                return false;
            }
            Some(_) => {}
        }
        self.threads.starve();
        true
    }
}
