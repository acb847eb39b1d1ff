//! Where the choices of a run come from.
//!
//! The exhaustive search tries every query result, but another thread only where that reverses two
//! conflicting steps. It also keeps sleep sets: once a thread's step has been tried first, that
//! thread sleeps in the sibling branches until some step conflicts with it.
//!
//! The bounded search (delay bounding) follows an extreme schedule, and tries every way to deviate
//! from it a given number of times.

mod footprint;
mod path;
mod script;
mod steps;

pub(crate) use footprint::Resource;
pub(crate) use path::Loop;
pub(crate) use script::{Position, Script};

use crate::token::Deviation;
use footprint::Footprint;
use inflight_model::{Access, ThreadId};
use inflight_races::SignalId;
use inflight_sim_backend::{Chooser, Seeded};
use path::{Branch, Path};
use rustc_hash::{FxHashMap, FxHashSet};
use script::Cue;
use smallvec::SmallVec;
use steps::Steps;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extreme {
    /// Queries say "not yet" as often as they may, and a thread runs until it blocks.
    Latest,
    /// Queries say "finished", and a thread or a host task runs as soon as it can.
    Earliest,
    /// As `Latest`, but a polling loop goes on hearing "not yet" until it gives up.
    Starved,
}

pub(crate) enum Strategy {
    Exhaustive,
    Bounded(Extreme, u32),
    /// Takes choice 0 but for one time in `rarity`, which changes from run to run.
    Random {
        seeded: Seeded,
        rarity: u32,
    },
    Replay(Vec<Deviation>),
    Repeat(Script),
}

pub(crate) struct Search {
    strategy: Strategy,
    path: Path,
    /// Loops that did not give up when they were starved, so that starving them shows nothing.
    endless: FxHashSet<Loop>,
    /// Whether any run has come to another loop.
    has_met_loop: bool,
    /// How many runs a bound that is higher by one would add.
    beyond: u64,
    run: Progress,
}

/// How far one run has come.
#[derive(Default)]
struct Progress {
    depth: usize,
    choices: u32,
    /// The choices that were not 0.
    token: Vec<Deviation>,
    /// How many were not the first that the search tries.
    deviations: u32,
    has_extended: bool,
    position: Position,
    cues: Vec<(Cue, u32)>,
    /// The loops that are starved, each with the depth at which that was chosen.
    starved: Vec<(Loop, usize)>,
    /// The depth of the first of them that did not give up.
    outlasted: Option<usize>,
    /// The thread whose step is in progress, and the branch that chose it.
    stepping: Option<(ThreadId, Option<usize>)>,
    footprint: Footprint,
    objects: FxHashMap<SignalId, u32>,
    sleeping: Vec<(ThreadId, Footprint)>,
    steps: Steps,
    /// The threads that could have taken the last step, sorted.
    could_go: SmallVec<[ThreadId; 8]>,
    is_pruned: bool,
    has_diverged: bool,
}

impl Search {
    pub fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            path: Path::default(),
            endless: FxHashSet::default(),
            has_met_loop: false,
            beyond: 0,
            run: Progress::default(),
        }
    }

    /// The choices of this run that were not 0, and whether it offered an extended choice.
    pub fn token(&self) -> (&[Deviation], bool) {
        (&self.run.token, self.run.has_extended)
    }

    pub fn script(&self) -> Script {
        Script::of(&self.run.cues)
    }

    pub fn endless(&mut self) -> &mut FxHashSet<Loop> {
        &mut self.endless
    }

    pub fn has_met_loop(&self) -> bool {
        self.has_met_loop
    }

    /// Whether the finished run did not offer the choices that were planned for it.
    pub fn has_diverged(&self) -> bool {
        self.run.has_diverged || self.run.depth < self.path.depth()
    }

    /// Adds no branch in the rest of this run, since other runs cover what could follow.
    pub fn prune(&mut self) {
        self.run.is_pruned = true;
    }

    /// How many branches this run has passed.
    pub fn depth(&self) -> usize {
        self.run.depth
    }

    /// Tries no further result at a branch that this run has passed.
    pub fn try_no_more(&mut self, depth: usize) {
        self.path.at(depth).try_no_more();
    }

    /// Plans the next run, unless every one has been made.
    pub fn advance(&mut self) -> bool {
        let run = std::mem::take(&mut self.run);
        match (&mut self.strategy, run.outlasted) {
            (Strategy::Random { seeded, rarity }, _) => {
                *rarity = 1 << seeded.choose(run.choices.max(1).ilog2() + 1);
                return run.choices > 0;
            }
            // The same run again, in which that loop is no longer starved.
            (Strategy::Bounded(Extreme::Starved, _), Some(depth)) => {
                self.path.truncate(depth);
                return true;
            }
            (_, Some(depth)) => self.path.truncate(depth + 1),
            (_, None) => {}
        }
        self.path.backtrack(&self.endless)
    }

    /// For a bounded search that has ended, the runs that the next bound adds. Otherwise, a low
    /// estimate of the runs that are left.
    pub fn runs_left(&self) -> f64 {
        match self.strategy {
            Strategy::Bounded(..) => self.beyond as f64,
            _ => self.path.runs_left(&self.endless),
        }
    }

    /// The current thread begins a call.
    #[inline]
    pub fn locate(&mut self, position: Position) {
        self.run.position = position;
    }

    /// A choice among `count`, of which 0 is the usual one.
    pub fn choose(&mut self, count: u32) -> u32 {
        self.choose_value(count, 0, None)
    }

    /// The run offers a kind of choice that the first tokens do not count.
    pub fn extend(&mut self) {
        self.run.has_extended = true;
    }

    /// The result of a query, among `count` from the least advanced on.
    pub fn choose_result(&mut self, count: u32) -> u32 {
        let is_early = matches!(self.strategy, Strategy::Bounded(Extreme::Earliest, _));
        self.choose_value(count, if is_early { count - 1 } else { 0 }, None)
    }

    /// Whether a polling loop is starved. If `insists`, it is unless that can show nothing.
    pub fn choose_starving(&mut self, it: Loop, insists: bool) -> bool {
        let (depth, may_end) = (self.run.depth, !self.endless.contains(&it));
        let is_extreme = matches!(self.strategy, Strategy::Bounded(Extreme::Starved, _));
        self.extend();
        self.has_met_loop |= may_end;
        let starves = match insists {
            true => may_end,
            false => self.choose_value(2, (is_extreme && may_end).into(), Some(it)) == 1,
        };
        if starves {
            self.run.starved.push((it, depth));
        }
        starves
    }

    /// A starved loop, or else the latest one, has not given up. Tells whether there is one.
    pub fn outlast(&mut self, it: Option<Loop>) -> bool {
        let it = it.or(self.run.starved.last().map(|entry| entry.0));
        let Some(&(it, depth)) = self.run.starved.iter().find(|entry| Some(entry.0) == it) else {
            return false;
        };
        self.endless.insert(it);
        self.run.outlasted = Some(self.run.outlasted.map_or(depth, |other| other.min(depth)));
        self.prune();
        true
    }

    fn choose_value(&mut self, count: u32, first: u32, starves: Option<Loop>) -> u32 {
        if count == 1 {
            return 0;
        }
        let cue = Cue::Choice(self.run.position);
        let is_futile = starves.is_some_and(|it| self.endless.contains(&it));
        let first = match &mut self.strategy {
            Strategy::Repeat(script) => script.take(cue).map_or(0, |it| it.min(count - 1)),
            _ => first,
        };
        let choice = self.pick(count, first, is_futile, || {
            Branch::rotation(count, first, starves)
        });
        self.run.cues.push((cue, choice));
        choice
    }

    /// `first` is the choice that is no deviation. If `is_futile`, no other is worth a run.
    fn pick(
        &mut self,
        count: u32,
        first: u32,
        is_futile: bool,
        branch: impl FnOnce() -> Branch,
    ) -> u32 {
        let run = &mut self.run;
        let is_new = run.depth == self.path.depth();
        let choice = match &mut self.strategy {
            Strategy::Random { seeded, rarity } => match seeded.choose(*rarity) {
                0 if !is_futile => seeded.choose(count),
                _ => 0,
            },
            Strategy::Replay(planned) => (planned.get(run.token.len()))
                .filter(|next| next.position == run.choices && next.choice < count)
                .map_or(0, |next| next.choice),
            Strategy::Repeat(_) => first,
            _ if run.is_pruned && is_new || run.has_diverged => first,
            Strategy::Bounded(_, bound) if is_new && run.deviations == *bound => {
                self.beyond += if is_futile { 0 } else { u64::from(count - 1) };
                first
            }
            Strategy::Exhaustive | Strategy::Bounded(..) => {
                if is_new {
                    self.path.push(branch());
                }
                let branch = self.path.at(run.depth);
                let choice = branch.choice(count);
                run.has_diverged = choice.is_none();
                run.deviations += u32::from(branch.deviates());
                run.depth += usize::from(choice.is_some());
                choice.unwrap_or(first)
            }
        };
        if choice != 0 {
            let position = run.choices;
            run.token.push(Deviation { position, choice });
        }
        run.choices += 1;
        choice
    }

    /// The step in progress depends on `resource`.
    #[inline]
    pub fn touch(&mut self, resource: Resource, access: Access) {
        // The first step has every other after it.
        if self.run.stepping.is_some() {
            self.run.footprint.touch(resource, access);
        }
    }

    /// The step in progress depends on a lock, a channel or an atomic.
    pub fn touch_object(&mut self, object: SignalId, access: Access) {
        let next = self.run.objects.len() as u32;
        let number = *self.run.objects.entry(object).or_insert(next);
        // Another run may give a new number to another object, so its first use conflicts with all.
        let access = if number == next {
            Access::Write
        } else {
            access
        };
        self.touch(Resource::Object(number), access);
    }

    pub fn signal(&mut self, signal: SignalId) {
        if let Some((thread, _)) = self.run.stepping {
            self.run.steps.signal(thread, signal);
        }
    }

    pub fn await_signal(&mut self, signal: SignalId) {
        if self.run.stepping.is_some() {
            self.run.steps.await_signal(signal);
        }
    }

    /// Ends the step in progress, and chooses which of `threads` takes the next. The exhaustive
    /// search tries those that are `wanted` in any case.
    pub fn choose_thread(
        &mut self,
        threads: &[ThreadId],
        wanted: impl Fn(ThreadId) -> bool,
        position: impl Fn(ThreadId) -> Position,
    ) -> ThreadId {
        let before = std::mem::replace(&mut self.run.could_go, threads.into());
        self.run.could_go.sort();
        self.end_step(&before);
        let (count, depth) = (threads.len() as u32, self.run.depth);
        let turn = |at: &u32| Cue::Turn(position(threads[*at as usize]));
        let is_new = |at: &u32| before.binary_search(&threads[*at as usize]).is_err();
        let first = match &self.strategy {
            Strategy::Bounded(Extreme::Earliest, _) => (0..count).rfind(is_new),
            Strategy::Repeat(script) => {
                (0..count).min_by_key(|at| script.peek(turn(at)).unwrap_or(u32::MAX))
            }
            _ => None,
        };
        let first = first.unwrap_or(0);
        let sleeping = &self.run.sleeping;
        let is_asleep = |thread: &ThreadId| sleeping.iter().any(|entry| entry.0 == *thread);
        let asleep: SmallVec<[bool; 8]> = threads.iter().map(is_asleep).collect();
        self.run.is_pruned |= !asleep.contains(&false);
        let reduces = matches!(self.strategy, Strategy::Exhaustive);
        let choice = match count {
            1 => 0,
            _ => self.pick(count, first, false, || match reduces {
                true => Branch::threads(threads.iter().copied().zip(asleep), wanted),
                false => Branch::rotation(count, first, None),
            }),
        };
        let thread = threads[choice as usize];
        let branch = (self.run.depth > depth).then_some(depth);
        if reduces && !self.run.is_pruned && (branch.is_some() || self.run.choices > 0) {
            self.run.stepping = Some((thread, branch));
            if branch.is_some() {
                self.run.sleeping.extend(self.path.at(depth).tried());
            }
        }
        if let Strategy::Repeat(script) = &mut self.strategy {
            script.take(turn(&choice));
        }
        let place = self.run.cues.len() as u32;
        self.run.cues.push((turn(&choice), place));
        self.run.position = position(thread);
        thread
    }

    /// Plans to reverse the step that has just ended with those that it conflicts with.
    fn end_step(&mut self, could_go_before: &[ThreadId]) {
        let Some((thread, branch)) = self.run.stepping.take() else {
            return;
        };
        let run = &mut self.run;
        let footprint = std::mem::take(&mut run.footprint);
        (run.sleeping).retain(|(_, next)| next.commutes_with(&footprint));
        for reversal in run.steps.push(thread, branch, &footprint) {
            (self.path.at(reversal.branch)).cover(run.steps.initials(reversal));
        }
        // A thread that the step let go on follows it. One that it stopped must be tried before it.
        for thread in &run.could_go {
            if could_go_before.binary_search(thread).is_err() {
                run.steps.enable(*thread);
            }
        }
        if let Some(branch) = branch.map(|depth| self.path.at(depth)) {
            branch.note(&footprint);
            for thread in could_go_before {
                if run.could_go.binary_search(thread).is_err() {
                    branch.cover([*thread].into_iter());
                }
            }
        }
    }
}
