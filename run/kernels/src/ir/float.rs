//! The floating-point formulas that both readers use.

use super::formula::{Formula, formula};
use crate::number::{Arithmetic, Format, Integer, Outcomes, Rounding, Type};

/// How a result is rounded and limited.
#[derive(Clone, Copy, PartialEq)]
pub struct Modifiers {
    pub format: Format,
    pub rounding: Rounding,
    pub ftz: bool,
    pub saturates: bool,
    pub relu: bool,
}

impl Modifiers {
    pub const fn plain(format: Format) -> Self {
        Self {
            format,
            rounding: Rounding::Nearest,
            ftz: false,
            saturates: false,
            relu: false,
        }
    }

    #[inline(always)]
    pub fn operand(self, bits: u64) -> f64 {
        self.format.widen(self.format.flush(bits, self.ftz))
    }

    #[inline(always)]
    pub fn result(self, value: f64) -> u64 {
        let bits = self.format.narrow(value, self.rounding);
        let normal = self.format.least_normal();
        // A result is subnormal if it would be below the least normal number at full precision.
        if self.ftz
            && self.format.magnitude(bits) == normal
            && self
                .format
                .magnitude(self.format.narrow(2.0 * value, self.rounding))
                < 2 * normal
        {
            return self.limit(bits & self.format.sign());
        }
        self.limit(bits)
    }

    #[inline(always)]
    pub fn limit(self, bits: u64) -> u64 {
        let (format, bits) = (self.format, self.format.flush(bits, self.ftz));
        match (format.is_nan(bits), bits & format.sign() != 0) {
            (true, _) if self.saturates => 0,
            (false, true) if self.saturates || self.relu => 0,
            _ if self.saturates => bits.min(format.one()),
            _ => bits,
        }
    }
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
fn from_single(value: f32) -> u64 {
    u64::from(if value.is_nan() {
        0x7fff_ffff
    } else {
        value.to_bits()
    })
}

/// The operation on `ty`, by the processor's own instruction where that gives the same.
pub fn exact(arithmetic: Arithmetic, ty: Type, modifiers: Modifiers) -> Formula {
    macro_rules! native {
        ($from:expr, $to:expr) => {
            match arithmetic {
                Arithmetic::Add => formula(|[a, b]| $to($from(a) + $from(b))),
                Arithmetic::Subtract => formula(|[a, b]| $to($from(a) - $from(b))),
                Arithmetic::Multiply => formula(|[a, b]| $to($from(a) * $from(b))),
                Arithmetic::MultiplyAdd => {
                    formula(|[a, b, c]| $to($from(a).mul_add($from(b), $from(c))))
                }
                Arithmetic::Divide => formula(|[a, b]| $to($from(a) / $from(b))),
                Arithmetic::Reciprocal => formula(|[a]| $to($from(a).recip())),
                Arithmetic::SquareRoot => formula(|[a]| $to($from(a).sqrt())),
            }
        };
    }
    if modifiers == Modifiers::plain(Format::F32) {
        native!(single, from_single)
    } else if modifiers == Modifiers::plain(Format::F64) {
        native!(f64::from_bits, f64::to_bits)
    } else {
        let general = move |operands: [u64; 3]| {
            modifiers.result(arithmetic.apply(
                operands.map(|bits| modifiers.operand(bits)),
                modifiers.format,
                modifiers.rounding,
            ))
        };
        let formula = if modifiers
            == (Modifiers {
                ftz: true,
                ..Modifiers::plain(Format::F32)
            }) {
            // Only a result that was rounded up to the least normal number needs more than flushing.
            formula(move |operands: [u64; 3]| {
                let bits = from_single(
                    arithmetic
                        .in_single(operands.map(|bits| single(Format::F32.flush(bits, true)))),
                );
                if Format::F32.magnitude(bits) == Format::F32.least_normal() {
                    general(operands)
                } else {
                    Format::F32.flush(bits, true)
                }
            })
        } else {
            formula(move |operands| ty.each(operands, general))
        };
        formula.with_arity(arithmetic.operands())
    }
}

/// A formula that is compiled a second time for plain single precision, where the processor has
/// instructions for it. In `$function`, `$modifiers` stands for the modifiers.
macro_rules! compiled_for_single {
    ($modifiers:ident, $function:expr) => {
        if $modifiers == Modifiers::plain(Format::F32) {
            formula(move |operands| {
                let $modifiers = const { Modifiers::plain(Format::F32) };
                $function(operands)
            })
        } else {
            formula(move |operands| $function(operands))
        }
    };
}

/// Applies a function of doubles, and rounds its result.
pub fn function(ty: Type, modifiers: Modifiers, function: fn(f64) -> f64) -> Formula {
    formula(move |a: [u64; 1]| ty.each(a, |[a]| modifiers.result(function(modifiers.operand(a)))))
}

pub fn compare(modifiers: Modifiers, outcomes: Outcomes) -> Formula {
    compiled_for_single!(modifiers, |[a, b]: [u64; 2]| outcomes
        .test(modifiers.operand(a), modifiers.operand(b)))
}

/// The `least` or the greatest operand. A NaN loses, unless it `keeps_nan`.
pub fn extreme(ty: Type, modifiers: Modifiers, least: bool, keeps_nan: bool) -> Formula {
    #[inline(always)]
    fn scalar(
        Modifiers { format, ftz, .. }: Modifiers,
        least: bool,
        keeps_nan: bool,
        [a, b]: [u64; 2],
    ) -> u64 {
        let (a, b) = (format.flush(a, ftz), format.flush(b, ftz));
        // Here a negative zero is less than a positive one.
        let rank = |x: u64| format.rank(x) - i64::from(x & format.sign() != 0);
        match (format.is_nan(a), format.is_nan(b)) {
            (false, false) if (rank(a) < rank(b)) == least => a,
            (false, false) => b,
            (true, false) if !keeps_nan => b,
            (false, true) if !keeps_nan => a,
            _ => format.nan(),
        }
    }
    match ty {
        Type::Pair(_) => formula(move |pairs| {
            ty.each(pairs, |halves| scalar(modifiers, least, keeps_nan, halves))
        }),
        _ => compiled_for_single!(modifiers, |operands| scalar(
            modifiers, least, keeps_nan, operands
        )),
    }
}

/// The magnitude of the first operand, with the sign of the second.
pub fn copy_sign(format: Format) -> Formula {
    let sign = format.sign();
    formula(move |[a, b]| a & !sign | b & sign)
}

/// Whether the magnitude, as bits, lies between `least` and `most`.
pub fn classify(format: Format, least: u64, most: u64) -> Formula {
    formula(move |[a]| (least..=most).contains(&format.magnitude(a)).into())
}

pub fn from_integer(from: Integer, to: Modifiers) -> Formula {
    compiled_for_single!(to, |[a]: [u64; 1]| to.limit(from.to_float(
        a,
        to.format,
        to.rounding
    )))
}

/// Rounds to a whole number and saturates.
pub fn to_integer(from: Modifiers, rounding: Rounding, to: Integer, for_nan: u64) -> Formula {
    let (least, most) = (to.least() as i64, to.most() as u64);
    compiled_for_single!(
        from,
        |[a]: [u64; 1]| match rounding.to_integer(from.operand(a)) {
            value if value.is_nan() => for_nan,
            value if to.is_signed() => (value as i64).max(least).min(most as i64) as u64,
            value => (value as u64).min(most),
        }
    )
}
