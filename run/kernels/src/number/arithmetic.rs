//! Correctly rounded arithmetic, in every format and direction.

use super::format::round_to_odd;
use super::{Format, Integer, Rounding};
use rustc_apfloat::{Float, Round, ieee::Double};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Reciprocal,
    SquareRoot,
}

impl Arithmetic {
    pub fn operands(self) -> usize {
        match self {
            Self::Reciprocal | Self::SquareRoot => 1,
            Self::MultiplyAdd => 3,
            _ => 2,
        }
    }

    /// A double that `format.narrow` turns into the result. The operands are of that format.
    pub fn apply(self, [a, b, c]: [f64; 3], format: Format, rounding: Rounding) -> f64 {
        if format == Format::F64 {
            return self.in_double([a, b, c], rounding);
        }
        // Products are exact, and no inexact quotient or root comes near a rounding boundary.
        match self {
            Self::Add => odd_sum(a, b, rounding),
            Self::Subtract => odd_sum(a, -b, rounding),
            Self::Multiply => a * b,
            Self::MultiplyAdd => odd_sum(a * b, c, rounding),
            Self::Divide => a / b,
            Self::Reciprocal => a.recip(),
            Self::SquareRoot => a.sqrt(),
        }
    }

    /// The processor's own operation, which rounds to the nearest.
    #[inline(always)]
    pub fn in_single(self, [a, b, c]: [f32; 3]) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::MultiplyAdd => a.mul_add(b, c),
            Self::Divide => a / b,
            Self::Reciprocal => a.recip(),
            Self::SquareRoot => a.sqrt(),
        }
    }

    fn in_double(self, operands: [f64; 3], rounding: Rounding) -> f64 {
        let round = match rounding {
            Rounding::Nearest => Round::NearestTiesToEven,
            Rounding::Zero => Round::TowardZero,
            Rounding::Down => Round::TowardNegative,
            Rounding::Up => Round::TowardPositive,
        };
        let soft = |value: f64| Double::from_bits(value.to_bits().into());
        let [a, b, c] = operands.map(soft);
        let result = match self {
            Self::Add => a.add_r(b, round),
            Self::Subtract => a.sub_r(b, round),
            Self::Multiply => a.mul_r(b, round),
            Self::MultiplyAdd => a.mul_add_r(b, c, round),
            Self::Divide => a.div_r(b, round),
            Self::Reciprocal => soft(1.0).div_r(a, round),
            Self::SquareRoot => {
                let root = operands[0].sqrt();
                // Scaled, so that the residue of a tiny operand does not underflow.
                let scale = if root < 1.0 { 2f64.powi(200) } else { 1.0 };
                let residue = (root * scale).mul_add(-root * scale, operands[0] * scale * scale);
                return rounding.correct(root, residue);
            }
        };
        f64::from_bits(result.value.to_bits() as u64)
    }
}

fn odd_sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = a + b;
    if sum == 0.0 && rounding == Rounding::Down {
        return -(-a - b);
    }
    let b_part = sum - a;
    round_to_odd(sum, (a - (sum - b_part)) + (b - b_part))
}

impl Integer {
    /// Rounds an integer of this type into `format`.
    #[inline(always)]
    pub fn to_float(self, bits: u64, format: Format, rounding: Rounding) -> u64 {
        if self.bits < 64 {
            return format.narrow(self.extend(bits) as i64 as f64, rounding);
        }
        let value = self.value(bits);
        let nearest = value as f64;
        let error = (value - nearest as i128) as i64 as f64;
        match format {
            Format::F64 => rounding.correct(nearest, error).to_bits(),
            _ => format.narrow(round_to_odd(nearest, error), rounding),
        }
    }
}
