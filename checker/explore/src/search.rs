//! Where the choices of a run come from: a depth-first search, a seed or a token.
//!
//! The depth-first search tries every answer, but another thread only where that reverses a race
//! of two steps. It also keeps sleep sets: once a thread's step has been tried first, that thread
//! sleeps in the sibling branches until some step conflicts with it.

use super::{footprint::Footprint, reversals::Trace, token::Deviation};
use inflight_model::ThreadId;
use inflight_sim_backend::{Chooser, Seeded};
use smallvec::SmallVec;

pub(super) enum Strategy {
    Exhaustive,
    /// Takes choice 0 but for one time in `rarity`, which changes from run to run.
    Random {
        seeded: Seeded,
        rarity: u32,
    },
    Replay(Vec<Deviation>),
}

impl Strategy {
    pub fn random(seed: u64) -> Self {
        Self::Random {
            seeded: Seeded::new(seed),
            rarity: 1,
        }
    }
}

struct Branch {
    count: u32,
    /// For a choice of answer, how many are worth trying, from the first.
    answers: usize,
    /// For a choice of thread, the choices that are worth trying.
    options: SmallVec<[u32; 4]>,
    at: usize,
    /// If a polling loop starts here, a digest of the runs that deviate no more after it.
    sequel: Option<u64>,
    /// For a choice of thread, the one behind each choice, and whether it is asleep or an option.
    threads: Vec<(ThreadId, bool)>,
    /// What each option's step has touched in any run so far.
    footprints: Vec<Footprint>,
}

impl Branch {
    /// Makes sure that one of `threads` is tried here or, if none can go, that every thread is.
    fn cover(&mut self, threads: impl Iterator<Item = ThreadId>) {
        if self.threads.iter().all(|entry| entry.1) {
            return;
        }
        let mut first = None;
        for thread in threads {
            match self.threads.iter().position(|entry| entry.0 == thread) {
                Some(at) if self.threads[at].1 => return,
                at => first = first.or(at),
            }
        }
        for at in first.map_or(0..self.threads.len(), |at| at..at + 1) {
            if !std::mem::replace(&mut self.threads[at].1, true) {
                self.options.push(at as u32);
            }
        }
    }
}

pub(super) struct Search {
    strategy: Strategy,
    path: Vec<Branch>,
    run: Position,
}

/// How many branches a run has passed, and how many of its choices were not 0.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub depth: usize,
    pub deviations: usize,
}

/// How far one run has come.
#[derive(Default)]
struct Position {
    depth: usize,
    choices: u32,
    deviations: Vec<Deviation>,
    sleeping: Vec<(ThreadId, Footprint)>,
    trace: Trace,
    /// The thread whose step is in progress, and the branch that chose it.
    stepping: Option<(ThreadId, Option<usize>)>,
    /// The threads that could have taken that step, sorted.
    could_go: SmallVec<[ThreadId; 8]>,
    last_branch: Option<usize>,
    pruned: bool,
    diverged: bool,
}

impl Search {
    pub fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            path: Vec::new(),
            run: Position::default(),
        }
    }

    /// The choices of this run that were not 0.
    pub fn deviations(&self) -> &[Deviation] {
        &self.run.deviations
    }

    /// Whether the finished run did not offer the choices that were planned for it.
    pub fn diverged(&self) -> bool {
        self.run.diverged || self.run.depth < self.path.len()
    }

    /// Adds no branch in the rest of this run, since other runs cover what could follow.
    pub fn prune(&mut self) {
        self.run.pruned |= matches!(self.strategy, Strategy::Exhaustive);
    }

    pub fn mark(&self) -> Mark {
        Mark {
            depth: self.run.depth,
            deviations: self.run.deviations.len(),
        }
    }

    /// Tries no further answer at a branch that this run has passed.
    pub fn drop_alternatives(&mut self, depth: usize) {
        self.path[depth].answers = 0;
    }

    pub fn sequel(&mut self, depth: usize) -> &mut Option<u64> {
        &mut self.path[depth].sequel
    }

    /// Forgets the runs so far.
    pub fn restart(&mut self) {
        self.path.clear();
        self.run = Position::default();
    }

    /// Plans the next run, unless every one has been made.
    pub fn advance(&mut self) -> bool {
        let choices = std::mem::take(&mut self.run).choices;
        if let Strategy::Random { seeded, rarity } = &mut self.strategy {
            *rarity = 1 << seeded.choose(choices.max(1).ilog2() + 1);
            return choices > 0;
        }
        while let Some(branch) = self.path.last_mut() {
            branch.at += 1;
            if branch.at < branch.answers + branch.options.len() {
                return true;
            }
            self.path.pop();
        }
        false
    }

    /// The step in progress, for a later one to [follow](Self::follow).
    pub fn step(&self) -> usize {
        self.run.trace.next_step()
    }

    pub fn follow(&mut self, thread: ThreadId, step: usize) {
        self.run.trace.follow(thread, step);
    }

    /// Notes what the step that has just ended touched, and plans to reverse its races.
    pub fn end_step(&mut self, footprint: &Footprint) {
        let Some((thread, depth)) = self.run.stepping.take() else {
            return;
        };
        if let Some(branch) = depth.map(|depth| &mut self.path[depth]) {
            branch.footprints[branch.at].include(footprint);
        }
        let Position {
            sleeping, trace, ..
        } = &mut self.run;
        sleeping.retain(|(_, next)| next.commutes_with(footprint));
        for race in trace.push(thread, depth, footprint) {
            self.path[race.branch].cover(trace.initials(race));
        }
        self.run.last_branch = depth;
    }

    /// Which of `threads` takes the next step. Those that are `suspect` are tried here in any case.
    pub fn choose_thread(
        &mut self,
        threads: &[ThreadId],
        suspect: impl Fn(ThreadId) -> bool,
    ) -> ThreadId {
        let count = threads.len() as u32;
        let sleeping = &self.run.sleeping;
        let is_asleep = |thread: &ThreadId| sleeping.iter().any(|entry| entry.0 == *thread);
        let asleep: SmallVec<[bool; 8]> = threads.iter().map(is_asleep).collect();
        let is_searching = matches!(self.strategy, Strategy::Exhaustive) && !self.run.pruned;
        self.note_changes(threads);
        if !asleep.contains(&false) {
            self.prune();
        }

        let depth = self.run.depth;
        let choice = self.choose_among(count, || {
            let mut awake = (0..count).filter(|at| !asleep[*at as usize]);
            let first = awake.next().into_iter();
            first
                .chain(awake.filter(|at| suspect(threads[*at as usize])))
                .collect()
        });
        let depth = (self.run.depth > depth).then_some(depth);
        if let Some(branch) = depth.map(|depth| &mut self.path[depth]) {
            branch.threads.clear();
            branch.threads.extend(threads.iter().copied().zip(asleep));
            for at in &branch.options {
                branch.threads[*at as usize].1 = true;
            }
            branch
                .footprints
                .resize(branch.at + 1, Footprint::default());
            let tried = branch.options[..branch.at].iter().zip(&branch.footprints);
            let tried = tried.map(|(at, footprint)| (threads[*at as usize], *footprint));
            self.run.sleeping.extend(tried);
        }
        let thread = threads[choice as usize];
        self.run.stepping = (is_searching && !self.run.pruned).then_some((thread, depth));
        thread
    }

    /// A thread that the last step let go on follows it. One that it stopped must be tried before it.
    fn note_changes(&mut self, threads: &[ThreadId]) {
        let before = std::mem::replace(&mut self.run.could_go, threads.into());
        self.run.could_go.sort();
        let is_new = |thread: &&ThreadId| before.binary_search(thread).is_err();
        for thread in threads.iter().filter(is_new) {
            let trace = &mut self.run.trace;
            trace.enable(*thread);
            if let Some(race) = trace.attempt(*thread) {
                self.path[race.branch].cover(trace.initials(race));
            }
        }
        if let Some(depth) = self.run.last_branch.take() {
            let has_stopped = |thread: &ThreadId| self.run.could_go.binary_search(thread).is_err();
            for stopped in before.into_iter().filter(has_stopped) {
                self.path[depth].cover([stopped].into_iter());
            }
        }
    }

    /// With no `options`, it is a choice of answer.
    fn choose_among(&mut self, count: u32, options: impl FnOnce() -> SmallVec<[u32; 4]>) -> u32 {
        if count == 1 {
            return 0;
        }
        let run = &mut self.run;
        let choice = match &mut self.strategy {
            Strategy::Exhaustive if run.pruned || run.diverged => 0,
            Strategy::Exhaustive => {
                if run.depth == self.path.len() {
                    let options = options();
                    self.path.push(Branch {
                        count,
                        answers: if options.is_empty() {
                            count as usize
                        } else {
                            0
                        },
                        options,
                        at: 0,
                        sequel: None,
                        threads: Vec::new(),
                        footprints: Vec::new(),
                    });
                }
                let branch = &self.path[run.depth];
                run.diverged = branch.count != count;
                run.depth += usize::from(!run.diverged);
                branch
                    .options
                    .get(branch.at)
                    .map_or(branch.at as u32, |at| *at)
                    % count
            }
            Strategy::Random { seeded, rarity } => match seeded.choose(*rarity) {
                0 => seeded.choose(count),
                _ => 0,
            },
            Strategy::Replay(planned) => planned
                .get(run.deviations.len())
                .filter(|next| next.position == run.choices && next.choice < count)
                .map_or(0, |next| next.choice),
        };
        if choice != 0 {
            let position = run.choices;
            run.deviations.push(Deviation { position, choice });
        }
        run.choices += 1;
        choice
    }
}

impl Chooser for Search {
    fn choose(&mut self, count: u32) -> u32 {
        self.choose_among(count, SmallVec::new)
    }
}
