//! Notices threads that wait in a loop, so that those they wait for get a turn.
//!
//! A trace sums hashes of the addresses accessed and the values polled. A loop spins if the trace
//! grows by the same amount from each visit of a poll to the next. A mistake costs only time: a
//! thread that is taken to spin runs again.

use rustc_hash::FxHashMap;
use std::mem::take;

/// Identical passes through a loop after which other threads get a turn.
const PASSES: u32 = 3;
/// Identical rounds of turns after which other blocks get one.
const ROUNDS: u32 = 8;
/// Polls after which both get one anyway: a loop may wait and still differ on every pass.
const PATIENCE: u32 = 4096;

/// What spinning threads look at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Polls {
    pub memory: bool,
    pub clock: bool,
}

impl Polls {
    pub fn or(self, other: Self) -> Self {
        Self {
            memory: self.memory | other.memory,
            clock: self.clock | other.clock,
        }
    }
}

#[derive(Debug, Default)]
struct Site {
    trace: u64,
    growth: u64,
    passes: u32,
    of_clock: bool,
}

#[derive(Debug, Default)]
pub struct Spin {
    trace: u64,
    sites: FxHashMap<usize, Site>,
    /// A hash of who has spun on what in this round, and in the last.
    round: u64,
    last_round: u64,
    same_rounds: u32,
    polls_in_turn: u32,
    /// Whether a group ran out of patience in this round.
    restless: bool,
    polls: Polls,
}

fn mix(value: u64) -> u64 {
    let product = (value ^ 0x5bd1_e995).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

impl Spin {
    #[inline]
    pub fn note(&mut self, value: u64) {
        self.trace = self.trace.wrapping_add(mix(value));
    }

    /// Whether the group that `lane` leads, having polled at operation `op`, should yield.
    pub fn polled(&mut self, op: usize, of_clock: bool, lane: usize) -> bool {
        let site = self.sites.entry(op).or_default();
        let growth = self.trace.wrapping_sub(site.trace);
        let passes = if growth == site.growth {
            site.passes + 1
        } else {
            1
        };
        *site = Site {
            trace: self.trace,
            growth,
            passes,
            of_clock,
        };
        self.polls_in_turn += 1;
        if passes <= PASSES && self.polls_in_turn < PATIENCE {
            return false;
        }
        self.polls_in_turn = 0;
        self.restless |= passes <= PASSES;
        self.round = self.round.wrapping_add(mix(growth ^ lane as u64));
        for (_, site) in self.sites.drain().filter(|(_, site)| site.passes > 1) {
            self.polls = self.polls.or(Polls {
                memory: !site.of_clock,
                clock: site.of_clock,
            });
        }
        true
    }

    /// Ends a round, in which every group has run until it spun or blocked. Returns whether it
    /// differed from the last, and what is polled if other blocks should have a turn.
    pub fn end_round(&mut self) -> (bool, Option<Polls>) {
        let (round, polls) = (take(&mut self.round), take(&mut self.polls));
        let restless = take(&mut self.restless);
        let moved = std::mem::replace(&mut self.last_round, round) != round || restless;
        self.same_rounds = if moved { 0 } else { self.same_rounds + 1 };
        self.same_rounds = self.same_rounds.min(ROUNDS);
        (
            moved,
            (restless || self.same_rounds == ROUNDS).then_some(polls),
        )
    }
}
