//! Random choices, and the small sets that they choose from.

use inflight_model::CommandId;
use inflight_sim_backend::{Chooser, Seeded};
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// A set of a generated scenario's commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Set(u128);

impl Set {
    /// The most commands that a generated scenario has.
    pub const CAPACITY: usize = u128::BITS as usize;
    pub const EMPTY: Self = Self(0);

    pub fn of(id: CommandId) -> Self {
        Self(1 << id.0)
    }

    /// `id` and every earlier command.
    pub fn through(id: CommandId) -> Self {
        Self(u128::MAX >> (u128::BITS - 1 - id.0))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, id: CommandId) -> bool {
        self.meets(Self::of(id))
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn last(self) -> Option<CommandId> {
        self.0.checked_ilog2().map(CommandId)
    }

    /// The members, latest first.
    pub fn iter(mut self) -> impl Iterator<Item = CommandId> {
        std::iter::from_fn(move || self.last().inspect(|&id| self = self - Self::of(id)))
    }

    /// This set or, if it is empty, `other`.
    pub fn or(self, other: Self) -> Self {
        if self.is_empty() { other } else { self }
    }
}

impl BitOr for Set {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Set {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Set {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The choices of one case.
pub(super) struct Random(Seeded);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Seeded::new(seed))
    }

    /// One of `0..count`, or 0 if there are none.
    pub fn below(&mut self, count: usize) -> usize {
        self.0.choose(count.max(1) as u32) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn among<T: Copy, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.below(N)]
    }

    /// A position in `0..count` that `fits`.
    pub fn find(&mut self, count: usize, mut fits: impl FnMut(usize) -> bool) -> Option<usize> {
        let start = self.below(count);
        (start..count).chain(0..start).find(|&at| fits(at))
    }

    /// A member of `set`, and half the time the latest.
    pub fn recent(&mut self, set: Set) -> Option<CommandId> {
        let skipped = if self.one_in(2) {
            0
        } else {
            self.below(set.0.count_ones() as usize)
        };
        set.iter().nth(skipped)
    }

    /// An item, in proportion to its weight. Some weight is above zero.
    pub fn weighted<T: Copy>(&mut self, items: &[(T, usize)]) -> T {
        let mut roll = self.below(items.iter().map(|(_, weight)| weight).sum());
        for &(item, weight) in items {
            match roll.checked_sub(weight) {
                Some(rest) => roll = rest,
                None => return item,
            }
        }
        items[0].0
    }
}
