//! The state of one run.
//!
//! All the threads of a program are coroutines on one real thread, so the run is a thread-local.
//! It is never borrowed across a switch of threads or a call of the user's code.

use super::{
    Explorer, Unfinished,
    answers::Polls,
    atomics::Unordered,
    commands::{Command, Deferred, Gate, Queue},
    effects::Failures,
    faults::Faults,
    footprint::Footprint,
    holds::Holds,
    log::{Act, Entry, Log, Row, Site},
    loops::Spins,
    memory::{Buffer, Mark, Party},
    owners::Owners,
    panics::Panic,
    search::Search,
    stamps::Stopwatch,
    threads::{Threads, Wait},
};
use inflight_model::{CommandId, Span, ThreadId};
use inflight_races::ClockAllocator;
use rustc_hash::FxHashMap;
use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

/// A run that is over its budget takes this many more steps, in fair turns, in case a race that
/// has kept it spinning then shows.
const GRACE_STEPS: u64 = 1_000;

thread_local! {
    static RUN: RefCell<Option<Box<Run>>> = const { RefCell::new(None) };
}

/// Acts on this thread's run, if it has one that is not borrowed.
#[inline]
pub(super) fn try_with<T>(act: impl FnOnce(&mut Run) -> T) -> Option<T> {
    let acted = RUN.try_with(|run| run.try_borrow_mut().ok()?.as_deref_mut().map(act));
    acted.ok().flatten()
}

/// Acts on this thread's run, for callers that are inside one.
#[inline]
pub(super) fn with<T>(act: impl FnOnce(&mut Run) -> T) -> T {
    try_with(act).expect("a run is in progress")
}

pub(super) fn replace(run: Option<Box<Run>>) -> Option<Box<Run>> {
    RUN.replace(run)
}

/// What a search shares with other real threads.
#[derive(Default)]
pub(super) struct Signals {
    pub runs: AtomicU64,
    /// Set whenever the program does something.
    pub alive: AtomicBool,
    /// Whether the device was used where the search cannot follow.
    pub escaped: AtomicBool,
}

/// What is wrong with a run.
#[derive(Clone, Debug)]
pub(super) enum Finding {
    Race {
        parties: [Party; 2],
        span: Span,
        /// Another thread that knew the earlier access to be over, and so could have passed that on.
        knower: Option<ThreadId>,
    },
    UseAfterFree {
        user: Party,
        freed: Row,
        span: Span,
    },
    Deadlock {
        waits: Vec<Wait>,
        others: usize,
    },
    EndlessPoll(Row, Option<CommandId>),
    /// A call that a lost device has refused again and again.
    EndlessRetry(Row),
    Panic(Panic),
    Returned(String),
    /// A kernel failed with no panic to show.
    Faulted(String),
    /// A host task returned an error for which the program never asked.
    Unheard(CommandId, String),
}

pub(super) struct Run {
    pub number: u64,
    pub settings: Explorer,
    pub signals: Arc<Signals>,
    pub search: Search,
    pub commands: Vec<Command>,
    /// The dependencies of every command.
    pub edges: Vec<CommandId>,
    pub deferred: FxHashMap<CommandId, Deferred>,
    /// Of the commands that have been asked about.
    pub status_polls: FxHashMap<CommandId, Polls>,
    pub queues: Vec<Queue>,
    pub gates: Vec<Gate>,
    pub buffers: Vec<Buffer>,
    pub holds: Holds,
    pub unordered: Unordered,
    pub threads: Threads,
    pub owners: Owners,
    pub allocator: ClockAllocator,
    pub log: Log,
    /// What the step in progress has touched.
    pub footprint: Footprint,
    pub failures: Failures,
    /// Whether a pool is marking a range, and as free or not.
    pub marking: Option<Mark>,
    pub stopwatch: Stopwatch,
    pub spins: Spins,
    pub calls: u64,
    pub steps: u64,
    pub tasks: u32,
    pub channels: u32,
    /// The size of the buffers that the program holds.
    pub bytes: u64,
    pub faults: Faults,
    /// Polls that could learn nothing, since anything last changed.
    pub futile_polls: u32,
    pub cut_a_poll: bool,
    /// Whether the program could tell how soon a lock was let go, or a channel hung up.
    pub unlocks_show: bool,
    /// Whether it has asked how far a command has come.
    pub has_queried: bool,
    /// The finding, and the first row that was logged after it.
    pub finding: Option<(Finding, Row)>,
    pub unfinished: Option<Unfinished>,
}

impl Run {
    pub fn new(settings: Explorer, search: Search, signals: Arc<Signals>) -> Self {
        Self {
            number: signals.runs.fetch_add(1, Ordering::Relaxed) + 1,
            settings,
            signals,
            search,
            edges: Vec::new(),
            deferred: FxHashMap::default(),
            commands: Vec::new(),
            status_polls: FxHashMap::default(),
            queues: Vec::new(),
            gates: Vec::new(),
            buffers: Vec::new(),
            holds: Holds::default(),
            unordered: Unordered::default(),
            threads: Threads::default(),
            owners: Owners::default(),
            allocator: ClockAllocator::default(),
            log: Log::default(),
            footprint: Footprint::default(),
            failures: Failures::default(),
            marking: None,
            stopwatch: Stopwatch::default(),
            spins: Spins::default(),
            calls: 0,
            steps: 0,
            tasks: 0,
            channels: 0,
            bytes: 0,
            faults: Faults::default(),
            futile_polls: 0,
            cut_a_poll: false,
            unlocks_show: false,
            has_queried: false,
            finding: None,
            unfinished: None,
        }
    }

    #[inline]
    pub fn record(&mut self, site: Option<Site>, act: Act) -> Row {
        let thread = self.threads.current;
        self.log.push(Entry { thread, site, act })
    }

    /// Changes whenever the program acts on the device or synchronises.
    pub fn progress(&self) -> (Row, u64) {
        (self.log.next_row(), self.steps)
    }

    /// Whether it can matter which of two threads' waits made a command finish.
    pub fn progress_shows(&self) -> bool {
        let is_seen = self.has_queried || !self.gates.is_empty() || self.unordered.has_any();
        is_seen && self.threads.has_several()
    }

    /// Counts something that a loop could repeat for ever.
    pub fn count_step(&mut self) {
        self.steps += 1;
        if self.steps > self.settings.steps {
            (self.unfinished).get_or_insert(Unfinished::Steps(self.settings.steps));
            self.search.prune();
            self.defer_to_others();
        }
        if self.steps > self.settings.steps.saturating_add(GRACE_STEPS) {
            self.threads.halt();
        }
    }

    /// Keeps the first finding, unless this one is a race that came before it and may be its cause.
    pub fn find(&mut self, finding: Finding) {
        let is_cause = match (&self.finding, &finding) {
            (None, _) => !self.has_exceeded(),
            (Some((Finding::Race { .. } | Finding::UseAfterFree { .. }, _)), _) => false,
            (Some((_, found)), Finding::Race { parties, .. }) => {
                parties.iter().all(|party| self.issued(party.row) < *found)
            }
            _ => false,
        };
        if is_cause {
            let found = match &finding {
                Finding::Panic(panic) => panic.before,
                _ => None,
            };
            self.finding = Some((finding, found.unwrap_or(self.log.next_row())));
        }
    }

    /// The row at which the program asked for what `row` did: a host task acts for its submitter.
    pub fn issued(&self, row: Row) -> Row {
        match (
            self.log[row].act,
            self.threads.task_at(self.log[row].thread, row),
        ) {
            (Act::Touch(..), Some(task)) => self.commands[task.index()].row,
            _ => row,
        }
    }
}
