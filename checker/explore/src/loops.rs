//! Polling loops, whose "not yet" answers lead nowhere new.
//!
//! A thread that asks the same thing at the same place until it is finished, and does nothing else,
//! ends where the answer "finished" would have put it at once. So the run goes on to its end, but
//! the search branches no further in it, and loops add runs instead of multiplying them.
//!
//! A program could still count its polls in a variable. So the runs that differ only in one loop's
//! answers are compared, and if they act differently, every combination is tried after all. What
//! only two loops together bring about is left to random runs.

use super::{
    answers::Query,
    log::{Act, Row, Site},
    run::Run,
    search::Mark,
};
use inflight_model::{Access, Span, Status};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::{BuildHasher, Hash};

/// So many loops in one run are tried in every combination.
const FEW_LOOPS: u32 = 4;
/// And only for so many runs.
const FEW_RUNS: u64 = 2_000;

/// How the answers of different loops are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loops {
    TogetherIfFew,
    Apart,
    Together,
}

/// The polls of a thread that is perhaps in a loop.
#[derive(Clone, Copy)]
pub(super) struct Spin {
    query: Query,
    site: Site,
    /// The first row after its latest poll.
    since: Row,
    /// The first branch of the search among them.
    branch: Option<usize>,
    /// How many deviations the run has, unless something else has deviated since the first poll.
    deviations: usize,
    /// Whether the latest could have answered "finished".
    was_free: bool,
}

/// A query that has been answered.
pub(super) struct Poll {
    pub query: Query,
    pub site: Site,
    /// Where the search and the log stood before it.
    pub before: (Mark, Row),
    /// Where the search stood once it had chosen the answer.
    pub chosen: Mark,
    pub was_free: bool,
    pub was_finished: bool,
    pub status: Status,
}

/// The loops of one run.
#[derive(Default)]
pub(super) struct Spins {
    /// How many have ended after some "not yet".
    pub count: u32,
    ended: Vec<Spin>,
    /// A digest of every access.
    accesses: u64,
}

fn digest(of: impl Hash) -> u64 {
    // A sum of this hash alone would be all but linear in the values.
    FxBuildHasher.hash_one(of).swap_bytes().wrapping_pow(3)
}

impl Run {
    pub fn note_poll(&mut self, poll: Poll) {
        let (mark, row) = poll.before;
        let (me, now) = (self.threads.current, self.log.next_row());
        let is_idle = |spin: &Spin| (spin.since.0..row.0).all(|at| self.log[Row(at)].thread != me);
        let earlier = self.threads.me().spin.take();
        let earlier = earlier.filter(|spin| spin.site == poll.site && is_idle(spin));
        if poll.was_finished && earlier.is_some_and(|spin| spin.query != poll.query) {
            // A loop over several events asks again about those that have finished.
            self.threads.me().spin = earlier.map(|spin| Spin { since: now, ..spin });
            return;
        }
        let earlier = earlier.filter(|spin| spin.query == poll.query);
        let branch = (poll.chosen.depth > mark.depth).then_some(mark.depth);
        let spin = Spin {
            query: poll.query,
            site: poll.site,
            since: now,
            branch: earlier.and_then(|spin| spin.branch).or(branch),
            deviations: earlier.map_or(mark.deviations, |spin| spin.deviations)
                + (poll.chosen.deviations - mark.deviations),
            was_free: poll.was_free,
        };
        if !poll.status.is_finished() {
            self.threads.me().spin = Some(spin);
            return;
        }
        // Held work is finished at the first poll if the thread that frees it goes first, which
        // one that spins itself may not.
        let is_loop = earlier.is_some_and(|spin| spin.was_free || !self.threads.has_another_spun());
        self.spins.count += u32::from(is_loop);
        if self.settings.loops != Loops::Apart {
            return;
        }
        if is_loop {
            self.search.prune();
        }
        let is_compared = |branch| is_loop || self.search.sequel(branch).is_some();
        self.spins
            .ended
            .extend(spin.branch.is_some_and(is_compared).then_some(spin));
    }

    #[inline]
    pub fn note_access(&mut self, span: Span, access: Access, row: Row) {
        if self.settings.loops == Loops::Apart {
            let access = digest((span, access, self.log[row].site.map(std::ptr::from_ref)));
            self.spins.accesses = self.spins.accesses.wrapping_add(access);
        }
    }

    /// How loops should be combined, in the light of this finished run.
    pub fn review_loops(&mut self) -> Loops {
        let (loops, count) = (self.settings.loops, self.spins.count);
        match loops {
            Loops::TogetherIfFew if count > FEW_LOOPS || count > 0 && self.number >= FEW_RUNS => {
                Loops::Apart
            }
            Loops::Apart if self.remembers_a_loop() => Loops::Together,
            _ => loops,
        }
    }

    /// Whether this run acted unlike one that differs only in the answers of a loop.
    fn remembers_a_loop(&mut self) -> bool {
        let deviations = self.search.deviations().len();
        let ended = std::mem::take(&mut self.spins.ended).into_iter();
        let mut last = ended.filter(|spin| spin.deviations == deviations);
        let mut deeds = None;
        last.any(|spin| {
            let deeds = *deeds.get_or_insert_with(|| self.deeds());
            let sequel = spin.branch.map(|branch| self.search.sequel(branch));
            sequel.is_some_and(|sequel| *sequel.get_or_insert(deeds) != deeds)
        })
    }

    /// A digest of what the program did, in any order, less the answers and how often it asked.
    fn deeds(&self) -> u64 {
        let acts = self.log.entries().map(|entry| {
            let act = match entry.act {
                Act::Status(command, _) => Act::Wait(command),
                Act::IsEmpty(queue, _) => Act::Finish(queue),
                act => act,
            };
            digest((act, entry.site.map(std::ptr::from_ref)))
        });
        let acts: FxHashSet<u64> = acts.collect();
        let parts = acts.into_iter().chain([digest(&self.edges)]);
        parts.fold(self.spins.accesses, u64::wrapping_add)
    }
}
