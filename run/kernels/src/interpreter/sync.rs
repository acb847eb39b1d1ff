//! Barriers and warp operations. Threads that have exited are not waited for.

use super::block::{Arrivals, Block, Group, State};
use super::lanes::Lanes;
use super::registers::Target;
use crate::bitmap::bits;
use crate::ir::{Barrier, Exchange, Fold, Op, Prefix, Program, Reg, Warp};

const BARRIERS: usize = 16;

/// Gives each of `lanes` its result of `fold`.
fn combine(
    fold: &Fold,
    lanes: impl Iterator<Item = usize> + Clone,
    offers: &[u64],
    results: &mut [u64],
) {
    let mut total = None;
    for lane in lanes.clone() {
        let next = total.map_or(offers[lane], |total| {
            fold.combine.one([total, offers[lane], 0, 0])
        });
        results[lane] = match fold.over {
            Prefix::Exclusive(identity) => total.unwrap_or(identity),
            _ => next,
        };
        total = Some(next);
    }
    if let (Prefix::All, Some(total)) = (fold.over, total) {
        lanes.for_each(|lane| results[lane] = total);
    }
}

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
            if barrier.waits {
                self.park(op, State::AtBarrier(id), lanes);
            } else {
                self.park(op + 1, State::Ready, lanes);
            }
        }
        self.open_barriers(program);
    }

    /// Returns whether any barrier was complete.
    pub(super) fn open_barriers(&mut self, program: &Program) -> bool {
        let (mut opened, threads) = (false, self.registers.layout().threads());
        for id in 0..self.barriers.len() {
            let Arrivals { lanes, expected } = self.barriers[id];
            let missing = self.live.without(&lanes);
            let whole = |&lane: &usize| lanes.warp_of(lane) != 0 && missing.warp_of(lane) == 0;
            let enough =
                |expected| 32 * (0..threads).step_by(32).filter(whole).count() >= expected as usize;
            if lanes.is_empty() || !(missing.is_empty() || expected.is_some_and(enough)) {
                continue;
            }
            self.barriers[id] = Arrivals::default();
            opened = true;
            let groups = self.take_groups(State::AtBarrier(id));
            self.fold_at_barrier(program, &groups, &lanes);
            for group in groups {
                self.park(group.op + 1, State::Ready, group.lanes);
            }
        }
        opened
    }

    fn fold_at_barrier(&mut self, program: &Program, groups: &[Group], arrived: &Lanes) {
        let folding = groups
            .iter()
            .filter_map(|group| match &program.ops[group.op] {
                Op::Barrier(barrier) => Some((group, barrier.fold.as_ref()?)),
                _ => None,
            });
        let Some((_, (.., fold))) = folding.clone().next() else {
            return;
        };
        let [mut offers, mut results] = [(); 2].map(|()| self.zeros());
        for (group, &(_, value, _)) in folding.clone() {
            self.gather(value, &group.lanes, &mut offers);
        }
        combine(fold, arrived.iter(), &offers, &mut results);
        for (group, &(to, ..)) in folding {
            self.scatter(to, &group.lanes, &results);
        }
    }

    /// Completes the warp operations that all their members have reached, whether in one
    /// instruction or in several. Returns whether there were any.
    pub(super) fn finish_warp_operations(&mut self, program: &Program) -> bool {
        let groups = self.take_groups(State::AtWarpOperation);
        if groups.is_empty() {
            return false;
        }
        let waiting = groups
            .iter()
            .filter_map(|group| match &program.ops[group.op] {
                Op::Warp(warp) => Some((group, warp)),
                _ => None,
            });
        // A lane that is not waiting offers zero, and names no members.
        let [mut offers, mut masks, mut results] = [(); 3].map(|()| self.zeros());
        for (group, warp) in waiting.clone() {
            self.gather(warp.value, &group.lanes, &mut offers);
            self.gather(warp.members, &group.lanes, &mut masks);
        }
        let mut any = false;
        for (group, Warp { to, exchange, .. }) in waiting {
            if let Exchange::Shuffle(source) = *exchange {
                self.gather(source, &group.lanes, &mut results);
            }
            let mut done = Lanes::default();
            let warps = offers.as_chunks().0.iter().zip(masks.as_chunks().0);
            for (index, ((offers, masks), results)) in
                warps.zip(results.as_chunks_mut().0).enumerate()
            {
                let (here, live) = (
                    group.lanes.warp_of(32 * index),
                    self.live.warp_of(32 * index),
                );
                done.insert(
                    32 * index,
                    exchange_in_warp(exchange, here, live, offers, masks, results),
                );
            }
            if !done.is_empty() {
                any = true;
                self.scatter(*to, &done, &results);
                self.park(group.op + 1, State::Ready, done);
            }
            self.park(group.op, State::AtWarpOperation, group.lanes.without(&done));
        }
        any
    }

    /// A zero for each thread, in whole warps.
    fn zeros(&self) -> Vec<u64> {
        vec![0; self.registers.layout().threads().next_multiple_of(32)]
    }

    fn gather(&mut self, from: Reg, lanes: &Lanes, values: &mut [u64]) {
        self.registers.expand::<u64>(from);
        lanes.copy(self.registers.column(from), values, |value: u64| value);
    }

    fn scatter(&mut self, register: Reg, lanes: &Lanes, values: &[u64]) {
        let to = Target {
            register,
            only: (*lanes != self.live).then_some(lanes),
        };
        self.registers.produce(to, |_, results: &mut [u64]| {
            results.copy_from_slice(&values[..results.len()])
        });
    }
}

/// Carries out `exchange` for those lanes `here` whose members have all arrived, and returns them.
/// For a shuffle, `results` starts as the lanes to read.
fn exchange_in_warp(
    exchange: &Exchange,
    here: u32,
    live: u32,
    offers: &[u64; 32],
    masks: &[u64; 32],
    results: &mut [u64; 32],
) -> u32 {
    let (mut rest, mut done) = (here, 0);
    while rest != 0 {
        let mask = masks[rest.trailing_zeros() as usize] as u32;
        let agreeing = (0..32).fold(0, |lanes, lane| {
            lanes | u32::from(masks[lane] as u32 == mask) << lane
        });
        let (peers, members) = (rest & agreeing, mask & live);
        rest &= !peers;
        if members & !here & !agreeing != 0 {
            continue;
        }
        done |= peers;
        let (peers, members) = (bits(peers.into()), bits(members.into()));
        match exchange {
            Exchange::Shuffle(_) => {
                peers.for_each(|lane| results[lane % 32] = offers[results[lane % 32] as usize % 32])
            }
            Exchange::Match => peers.for_each(|lane| {
                let same = members
                    .clone()
                    .map(|other| u64::from(offers[other] == offers[lane]) << other);
                results[lane] = same.sum();
            }),
            Exchange::Fold(fold) => combine(fold, members, offers, results),
        }
    }
    done
}
