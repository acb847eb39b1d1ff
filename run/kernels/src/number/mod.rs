//! Scalar types. A register holds 64 bits, and those above its type's width are garbage: each
//! operation looks only at the bits that it needs.

mod arithmetic;
mod format;
mod outcomes;

pub use arithmetic::Arithmetic;
pub use format::{Format, Rounding};
pub use outcomes::Outcomes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    Integer(Integer),
    Float(Format),
    /// Two 16-bit floats.
    Pair(Format),
}

impl Type {
    pub const U32: Self = Self::Integer(Integer::new(32, false));
    pub const U64: Self = Self::Integer(Integer::new(64, false));

    pub fn named(name: &str) -> Option<Self> {
        Some(match name.split_at_checked(1)? {
            ("p", "red") => Self::Predicate,
            (kind @ ("b" | "u" | "s"), bits @ ("8" | "16" | "32" | "64")) => {
                Self::Integer(Integer::new(bits.parse().ok()?, kind == "s"))
            }
            ("f", "16") => Self::Float(Format::F16),
            ("f", "32") => Self::Float(Format::F32),
            ("f", "64") => Self::Float(Format::F64),
            ("b", "f16") => Self::Float(Format::BF16),
            ("f", "16x2") => Self::Pair(Format::F16),
            ("b", "f16x2") => Self::Pair(Format::BF16),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Integer(integer) => integer.bits,
            Self::Float(format) => format.bits(),
            Self::Pair(_) => 32,
        }
    }

    /// Its size in memory.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8).next_power_of_two() as usize
    }

    pub fn format(self) -> Option<Format> {
        match self {
            Self::Float(format) | Self::Pair(format) => Some(format),
            Self::Predicate | Self::Integer(_) => None,
        }
    }

    /// Applies `scalar` to the operands, or to each half of them if this is a pair.
    #[inline(always)]
    pub fn each<const N: usize>(self, operands: [u64; N], scalar: impl Fn([u64; N]) -> u64) -> u64 {
        match self {
            Self::Pair(_) => scalar(operands) & 0xffff | scalar(operands.map(|x| x >> 16)) << 16,
            _ => scalar(operands),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    pub bits: u32,
    /// The sign bit, or zero if unsigned.
    pub sign: u64,
    pub mask: u64,
}

impl Integer {
    #[inline]
    pub const fn new(bits: u32, signed: bool) -> Self {
        Self {
            bits,
            sign: (signed as u64) << (bits - 1),
            mask: u64::MAX >> (64 - bits),
        }
    }

    pub fn is_signed(self) -> bool {
        self.sign != 0
    }

    /// A number whose unsigned order is the order of the values.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> u64 {
        bits & self.mask ^ self.sign
    }

    /// The value, extended to 64 bits.
    #[inline(always)]
    pub fn extend(self, bits: u64) -> u64 {
        self.rank(bits).wrapping_sub(self.sign)
    }

    #[inline(always)]
    pub fn value(self, bits: u64) -> i128 {
        i128::from(self.rank(bits)) - i128::from(self.sign)
    }

    /// The nearest value of this type.
    #[inline(always)]
    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(self.least(), self.most()) as u64
    }

    #[inline(always)]
    pub fn least(self) -> i128 {
        -i128::from(self.sign)
    }

    #[inline(always)]
    pub fn most(self) -> i128 {
        (self.mask - self.sign).into()
    }
}
