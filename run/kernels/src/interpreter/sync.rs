//! Barriers and warp operations. Threads that have exited are not waited for.

use super::block::{Arrivals, Block, State};
use super::lanes::Lanes;
use crate::bitmap::runs;
use crate::ir::{Barrier, Exchange, Op, Program, Warp};

const BARRIERS: usize = 16;

impl Block {
    pub(super) fn arrive(&mut self, program: &Program, op: usize, barrier: &Barrier) {
        for (id, lanes) in self.partition(barrier.id) {
            let id = id as usize % BARRIERS;
            if self.barriers.len() <= id {
                self.barriers.resize(id + 1, Arrivals::default());
            }
            let arrivals = &mut self.barriers[id];
            arrivals.lanes = arrivals.lanes.union(&lanes);
            arrivals.expected = barrier
                .threads
                .map(|threads| self.registers.get(threads, lanes.first()) as u32);
            if let Some((predicate, _)) = barrier.count {
                arrivals.votes += lanes
                    .iter()
                    .map(|lane| self.registers.get(predicate, lane) & 1)
                    .sum::<u64>();
            }
            match barrier.waits {
                true => self.park(op, State::AtBarrier(id), lanes),
                false => self.park(op + 1, State::Ready, lanes),
            }
        }
        self.open_barriers(program);
    }

    /// Returns whether any barrier was complete.
    pub(super) fn open_barriers(&mut self, program: &Program) -> bool {
        let mut opened = false;
        for id in 0..self.barriers.len() {
            let Arrivals {
                lanes,
                expected,
                votes,
            } = self.barriers[id];
            let missing = self.live.without(&lanes);
            let whole = |&lane: &usize| lanes.warp_of(lane) != 0 && missing.warp_of(lane) == 0;
            let enough = |expected| {
                32 * (0..self.threads).step_by(32).filter(whole).count() >= expected as usize
            };
            if lanes.is_empty() || !(missing.is_empty() || expected.is_some_and(enough)) {
                continue;
            }
            self.barriers[id] = Arrivals::default();
            opened = true;
            for group in self.take_groups(State::AtBarrier(id)) {
                if let Op::Barrier(Barrier {
                    count: Some((_, to)),
                    ..
                }) = program.ops[group.op]
                {
                    self.active.select(group.lanes, &self.live);
                    self.registers.set(to, votes, &self.active);
                }
                self.park(group.op + 1, State::Ready, group.lanes);
            }
        }
        opened
    }

    /// Completes the warp operations that all their members have reached, whether in one
    /// instruction or in several. Returns whether there were any.
    pub(super) fn finish_warp_operations(&mut self, program: &Program) -> bool {
        let groups = self.take_groups(State::AtWarpOperation);
        let waiting = || {
            groups
                .iter()
                .filter_map(|group| match &program.ops[group.op] {
                    Op::Warp(warp) => Some((group, warp)),
                    _ => None,
                })
        };
        if groups.is_empty() {
            return false;
        }
        let padded = self.threads.next_multiple_of(32);
        // A lane that is not waiting offers zero, and names no members.
        let (mut offers, mut masks) = (vec![0; padded], vec![0; padded]);
        for (group, warp) in waiting() {
            group.lanes.iter().for_each(|lane| {
                offers[lane] = self.registers.get(warp.value, lane);
                masks[lane] = self.registers.get(warp.members, lane) as u32;
            });
        }
        let mut any = false;
        for (group, &Warp { to, exchange, .. }) in waiting() {
            let (mut done, mut folded) = (Lanes::default(), None);
            group.lanes.iter().for_each(|lane| {
                let start = lane & !31;
                let (offers, members) = (
                    &offers[start..start + 32],
                    masks[lane] & self.live.warp_of(lane),
                );
                let elsewhere = [u64::from(members & !group.lanes.warp_of(lane))];
                if elsewhere != [0]
                    && runs(&elsewhere)
                        .flatten()
                        .any(|other| masks[start + other] != masks[lane])
                {
                    return;
                }
                let words = [u64::from(members)];
                let each_member = runs(&words).flatten();
                self.registers.column_mut(to)[lane] = match exchange {
                    Exchange::Shuffle(source) => {
                        offers[self.registers.get(source, lane) as usize % 32]
                    }
                    Exchange::Match => each_member
                        .map(|other| u64::from(offers[other] == offers[lane % 32]) << other)
                        .sum(),
                    Exchange::Fold(map, combine) => match folded {
                        Some((of, result)) if of == (start, members) => result,
                        _ => {
                            let result = each_member
                                .map(|other| map(offers[other], other))
                                .reduce(combine);
                            folded.insert(((start, members), result.unwrap_or(0))).1
                        }
                    },
                };
                done.insert(lane);
            });
            any |= !done.is_empty();
            self.park(group.op + 1, State::Ready, done);
            self.park(group.op, State::AtWarpOperation, group.lanes.without(&done));
        }
        any
    }
}
