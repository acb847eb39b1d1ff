//! Sets of the threads of a block.

use crate::bitmap::{bits, ones, runs};
use crate::ir::vectorised;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lanes([u64; 16]);

impl Lanes {
    pub fn first_n(count: usize) -> Self {
        let word = |index: usize| !u64::MAX.unbounded_shl(count.saturating_sub(64 * index) as u32);
        Self(std::array::from_fn(word))
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    /// Adds `members` to the warp of thread `lane`.
    pub fn insert(&mut self, lane: usize, members: u32) {
        self.0[lane / 64] |= u64::from(members) << (lane & 32);
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    /// The members whose value in `column` is odd.
    pub fn where_odd(&self, column: &[u32]) -> Self {
        let mut odd = Self::default();
        vectorised(
            #[inline(always)]
            || {
                for (start, values) in (0..).step_by(32).zip(column.chunks(32)) {
                    let members = self.warp_of(start);
                    if members != 0 {
                        let bits = (0..).zip(values).map(|(bit, value)| (value & 1) << bit);
                        odd.insert(start, members & bits.fold(0, |word, bit| word | bit));
                    }
                }
            },
        );
        odd
    }

    /// The members in the warp of thread `lane`.
    #[inline]
    pub fn warp_of(&self, lane: usize) -> u32 {
        (self.0[lane / 64] >> (lane & 32)) as u32
    }

    pub fn first(&self) -> usize {
        self.iter().next().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        ones(&self.0)
    }

    /// Copies the members' values.
    #[inline]
    pub fn copy<From: Copy, To>(&self, from: &[From], to: &mut [To], convert: impl Fn(From) -> To) {
        for ((&word, from), to) in self.0.iter().zip(from.chunks(64)).zip(to.chunks_mut(64)) {
            if word == u64::MAX {
                to.iter_mut()
                    .zip(from)
                    .for_each(|(to, &from)| *to = convert(from));
            } else {
                bits(word).for_each(|bit| to[bit] = convert(from[bit]));
            }
        }
    }
}

/// The threads that are running, in the forms that operations want.
#[derive(Debug, Default)]
pub struct Active {
    pub lanes: Lanes,
    pub runs: Vec<Range<usize>>,
    /// From the first to the last.
    pub span: Range<usize>,
    pub count: usize,
}

impl Active {
    pub fn select(&mut self, lanes: Lanes) {
        if self.lanes == lanes {
            return;
        }
        self.lanes = lanes;
        self.runs.clear();
        runs(&lanes.0).for_each(|run| match self.runs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => self.runs.push(run),
        });
        self.count = self.runs.iter().map(Range::len).sum();
        self.span = lanes.first()..self.runs.last().map_or(0, |run| run.end);
    }
}
