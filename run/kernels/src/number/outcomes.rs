//! Comparisons.

/// A comparison, as the set of outcomes for which it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcomes(u8);

impl Outcomes {
    pub const LESS: Self = Self(1);
    pub const EQUAL: Self = Self(2);
    pub const AT_MOST: Self = Self(3);
    pub const GREATER: Self = Self(4);
    pub const UNEQUAL: Self = Self(5);
    pub const AT_LEAST: Self = Self(6);
    pub const ORDERED: Self = Self(7);
    pub const UNORDERED: Self = Self(8);

    /// The same comparison, which also holds if an operand is NaN.
    pub fn or_unordered(self) -> Self {
        Self(self.0 | Self::UNORDERED.0)
    }

    /// Whether it holds, in the lowest bit.
    #[inline(always)]
    pub fn test<T: PartialOrd>(self, a: T, b: T) -> u64 {
        let has = |outcome: Self| self.0 & outcome.0 != 0;
        let (less, equal, greater) = (a < b, a == b, a > b);
        let ordered =
            less & has(Self::LESS) | equal & has(Self::EQUAL) | greater & has(Self::GREATER);
        (ordered | !(less | equal | greater) & has(Self::UNORDERED)).into()
    }

    /// Whether it gives one answer for all pairs from two ranges, each given by its ends.
    pub fn decides(self, a: (i128, i128), b: (i128, i128)) -> bool {
        let may_equal = a.0 <= b.1 && b.0 <= a.1;
        let possible = u8::from(a.0 < b.1) | u8::from(may_equal) << 1 | u8::from(a.1 > b.0) << 2;
        possible & self.0 == 0 || possible & !self.0 == 0
    }
}
