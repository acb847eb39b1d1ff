//! Sets of the threads of a block.

use crate::bitmap::runs;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lanes([u64; 16]);

impl Lanes {
    pub fn first_n(count: usize) -> Self {
        let word = |index: usize| !u64::MAX.unbounded_shl(count.saturating_sub(64 * index) as u32);
        Self(std::array::from_fn(word))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn insert(&mut self, lane: usize) {
        self.0[lane / 64] |= 1 << (lane % 64);
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    /// The members whose value in `column` is odd.
    pub fn where_odd(&self, column: &[u64]) -> Self {
        let mut odd = Self::default();
        for ((odd, &members), values) in odd.0.iter_mut().zip(&self.0).zip(column.chunks(64)) {
            if members != 0 {
                let bits = values
                    .iter()
                    .enumerate()
                    .map(|(bit, value)| (value & 1) << bit);
                *odd = members & bits.fold(0, |word, bit| word | bit);
            }
        }
        odd
    }

    /// The members in the warp of thread `lane`.
    pub fn warp_of(&self, lane: usize) -> u32 {
        (self.0[lane / 64] >> (lane & 32)) as u32
    }

    pub fn first(&self) -> usize {
        self.iter().next().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        runs(&self.0).flatten()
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
    /// Whether every other thread has exited.
    pub alone: bool,
}

impl Active {
    pub fn select(&mut self, lanes: Lanes, live: &Lanes) {
        self.alone = lanes == *live;
        if self.lanes == lanes {
            return;
        }
        self.lanes = lanes;
        self.runs.clear();
        for run in runs(&lanes.0) {
            match self.runs.last_mut() {
                Some(last) if last.end == run.start => last.end = run.end,
                _ => self.runs.push(run),
            }
        }
        self.count = self.runs.iter().map(Range::len).sum();
        self.span = lanes.first()..self.runs.last().map_or(0, |run| run.end);
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().cloned().flatten()
    }
}
