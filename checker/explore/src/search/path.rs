//! The choices that a depth-first search has made, and those that it has yet to try.

use super::footprint::Footprint;
use crate::log::Site;
use inflight_model::ThreadId;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// A polling loop: its line, and how many times its thread has polled there before.
pub(crate) type Loop = (Site, u32);

pub(super) struct Branch {
    count: u32,
    /// How many of its choices have been tried before the present one.
    at: usize,
    choices: Choices,
}

enum Choices {
    /// So many in turn, from `first` on. Choice 1 may starve a loop.
    Rotation {
        first: u32,
        tries: usize,
        starves: Option<Loop>,
    },
    /// Only the threads that partial-order reduction asks for.
    Threads {
        /// The thread behind each choice, and whether it is asleep or an option.
        threads: SmallVec<[(ThreadId, bool); 4]>,
        /// The choices to try, each with what its step has touched in any run so far.
        options: Vec<(u32, Footprint)>,
    },
}

impl Branch {
    pub fn rotation(count: u32, first: u32, starves: Option<Loop>) -> Self {
        let choices = Choices::Rotation {
            first,
            tries: count as usize,
            starves,
        };
        Self {
            count,
            at: 0,
            choices,
        }
    }

    /// Tries the first thread that is awake, and each other that is `wanted`.
    pub fn threads(
        threads: impl Iterator<Item = (ThreadId, bool)>,
        wanted: impl Fn(ThreadId) -> bool,
    ) -> Self {
        let (mut threads, mut options) = (SmallVec::<[_; 4]>::from_iter(threads), Vec::new());
        for (at, (thread, is_covered)) in (0..).zip(&mut threads) {
            if !*is_covered && (options.is_empty() || wanted(*thread)) {
                options.push((at, Footprint::default()));
                *is_covered = true;
            }
        }
        Self {
            count: threads.len() as u32,
            at: 0,
            choices: Choices::Threads { threads, options },
        }
    }

    /// The present choice, unless the program now offers another number of them.
    pub fn choice(&self, count: u32) -> Option<u32> {
        (count == self.count).then(|| match &self.choices {
            Choices::Rotation { first, .. } => (first + self.at as u32) % count,
            Choices::Threads { options, .. } => options[self.at].0,
        })
    }

    pub fn deviates(&self) -> bool {
        self.at > 0
    }

    fn has_more(&self, endless: &FxHashSet<Loop>) -> bool {
        match &self.choices {
            Choices::Rotation {
                first: 0,
                starves: Some(it),
                ..
            } if endless.contains(it) => false,
            Choices::Rotation { tries, .. } => self.at + 1 < *tries,
            Choices::Threads { options, .. } => self.at + 1 < options.len(),
        }
    }

    pub fn try_no_more(&mut self) {
        if let Choices::Rotation { tries, .. } = &mut self.choices {
            *tries = 0;
        }
    }

    /// The threads that went first here in earlier runs, with what they touched.
    pub fn tried(&self) -> impl Iterator<Item = (ThreadId, Footprint)> {
        (0..self.at).filter_map(|at| match &self.choices {
            Choices::Threads { threads, options } => {
                Some((threads[options[at].0 as usize].0, options[at].1.clone()))
            }
            Choices::Rotation { .. } => None,
        })
    }

    pub fn note(&mut self, footprint: &Footprint) {
        if let Choices::Threads { options, .. } = &mut self.choices {
            for (resource, access) in footprint.uses() {
                options[self.at].1.touch(resource, access);
            }
        }
    }

    /// Makes sure that one of `wanted` is tried here or, if none can go, that every thread is.
    pub fn cover(&mut self, wanted: impl Iterator<Item = ThreadId>) {
        let Choices::Threads { threads, options } = &mut self.choices else {
            return;
        };
        if threads.iter().all(|entry| entry.1) {
            return;
        }
        let mut first = None;
        for thread in wanted {
            match threads.iter().position(|entry| entry.0 == thread) {
                Some(at) if threads[at].1 => return,
                at => first = first.or(at),
            }
        }
        for at in first.map_or(0..threads.len(), |at| at..at + 1) {
            if !std::mem::replace(&mut threads[at].1, true) {
                options.push((at as u32, Footprint::default()));
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Path {
    branches: Vec<Branch>,
    runs: u64,
    /// Each time that the search backtracked further than ever, to where and after how many runs.
    retreats: Vec<(usize, u64)>,
}

impl Path {
    pub fn depth(&self) -> usize {
        self.branches.len()
    }

    pub fn at(&mut self, depth: usize) -> &mut Branch {
        &mut self.branches[depth]
    }

    pub fn push(&mut self, branch: Branch) {
        self.branches.push(branch);
    }

    pub fn truncate(&mut self, depth: usize) {
        self.branches.truncate(depth);
    }

    /// Moves to the next path, unless every one has been taken.
    pub fn backtrack(&mut self, endless: &FxHashSet<Loop>) -> bool {
        self.runs += 1;
        let Some(depth) = self.branches.iter().rposition(|it| it.has_more(endless)) else {
            return false;
        };
        self.branches.truncate(depth + 1);
        self.branches[depth].at += 1;
        if self.retreats.last().is_none_or(|last| depth < last.0) {
            self.retreats.push((depth, self.runs));
        }
        true
    }

    /// A low estimate of the runs that are left. It fits a power law to how the runs grew as the
    /// search worked back through the branches of its first run.
    pub fn runs_left(&self, endless: &FxHashSet<Loop>) -> f64 {
        let (done, runs) = (self.retreats.len(), self.runs as f64);
        let Some((reached, _)) = self.retreats.last() else {
            return 0.0;
        };
        let left = (self.branches[..*reached].iter()).filter(|it| it.has_more(endless));
        let power = (runs / self.retreats[done / 2].1 as f64).log2().max(1.0);
        runs * (1.0 + left.count() as f64 / done as f64).powf(power)
    }
}
