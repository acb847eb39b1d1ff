//! Floating-point arithmetic.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::{Formula, formula};
use crate::number::{Arithmetic, Format, Rounding, Type};
use crate::ptx::tokens::Parsed;

/// How a result is rounded and limited.
#[derive(Clone, Copy, PartialEq)]
pub struct Modifiers {
    pub format: Format,
    pub rounding: Rounding,
    pub ftz: bool,
    saturates: bool,
    relu: bool,
}

impl Modifiers {
    pub fn plain(format: Format) -> Self {
        Self {
            format,
            rounding: Rounding::Nearest,
            ftz: false,
            saturates: false,
            relu: false,
        }
    }

    pub fn take(op: &mut Opcode, format: Format) -> Self {
        Self {
            format,
            rounding: op.rounding("").unwrap_or(Rounding::Nearest),
            ftz: op.flag("ftz"),
            saturates: op.flag("sat"),
            relu: op.flag("relu"),
        }
    }

    #[inline(always)]
    fn operand(self, bits: u64) -> f64 {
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
pub fn exact(arithmetic: Arithmetic, ty: Type, modifiers: Modifiers) -> Box<dyn Formula> {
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
        formula(move |operands| {
            ty.each(operands, |[a, b, c]| {
                let operands = [
                    modifiers.operand(a),
                    modifiers.operand(b),
                    modifiers.operand(c),
                ];
                modifiers.result(arithmetic.apply(operands, modifiers.format, modifiers.rounding))
            })
        })
    }
}

impl Lowerer<'_> {
    pub fn float(&mut self, op: &mut Opcode, ty: Type, format: Format) -> Parsed<()> {
        let modifiers = Modifiers::take(op, format);
        let name = op.name;
        let arithmetic = match name {
            "min" | "max" => return self.extreme(op, ty, modifiers),
            "abs" | "neg" | "copysign" => return self.sign(op, ty, modifiers),
            _ if op.flag("approx") => return self.approximate(op, ty, modifiers),
            "add" => Arithmetic::Add,
            "sub" => Arithmetic::Subtract,
            "mul" => Arithmetic::Multiply,
            "fma" | "mad" => Arithmetic::MultiplyAdd,
            "div" => Arithmetic::Divide,
            "rcp" => Arithmetic::Reciprocal,
            "sqrt" => Arithmetic::SquareRoot,
            _ => return Err(op.unsupported()),
        };
        op.ignore(|word| word == "full" && arithmetic == Arithmetic::Divide);
        op.done()?;
        let to = self.destination()?;
        let mut from = [to; 3];
        let from = &mut from[..arithmetic.operands()];
        for register in from.iter_mut() {
            *register = self.source(ty)?;
        }
        self.ir.apply(to, from, exact(arithmetic, ty, modifiers));
        Ok(())
    }

    /// Gives the nearest value, which is within any error that PTX allows.
    fn approximate(&mut self, op: &mut Opcode, ty: Type, modifiers: Modifiers) -> Parsed<()> {
        op.done()?;
        let function: fn(f64) -> f64 = match op.name {
            "div" => {
                // It multiplies by a reciprocal that is zero where it would be subnormal.
                return self.simple(ty, move |[a, b]| {
                    let (a, b) = (modifiers.operand(a), modifiers.operand(b));
                    let huge = b.abs() > 1.0 / f64::from(f32::MIN_POSITIVE);
                    modifiers.result(if huge { a * 0f64.copysign(b) } else { a / b })
                });
            }
            "rcp" => f64::recip,
            "sqrt" => f64::sqrt,
            "rsqrt" => |a| a.sqrt().recip(),
            "sin" => f64::sin,
            "cos" => f64::cos,
            "lg2" => f64::log2,
            "ex2" => f64::exp2,
            "tanh" => f64::tanh,
            _ => return Err(op.unsupported()),
        };
        if modifiers.format == Format::F64 && modifiers.ftz {
            // These forms read and write only the upper word.
            return self.simple(ty, move |[a]| {
                match function(modifiers.operand(a >> 32 << 32)) {
                    value if value.is_nan() => 0x7fff_ffff << 32,
                    value => modifiers.result(value) >> 32 << 32,
                }
            });
        }
        self.simple(ty, move |a: [u64; 1]| {
            ty.each(a, |[a]| modifiers.result(function(modifiers.operand(a))))
        })
    }

    fn sign(&mut self, op: &mut Opcode, ty: Type, modifiers: Modifiers) -> Parsed<()> {
        op.done()?;
        let (format, sign) = (modifiers.format, modifiers.format.sign());
        let (kept, flipped) = match op.name {
            "copysign" => return self.simple(ty, move |[a, b]| a & sign | b & !sign),
            "abs" => (!sign, 0),
            _ => (!0, sign),
        };
        self.simple(ty, move |a: [u64; 1]| {
            ty.each(a, |[a]| format.flush(a, modifiers.ftz) & kept ^ flipped)
        })
    }

    fn extreme(&mut self, op: &mut Opcode, ty: Type, modifiers: Modifiers) -> Parsed<()> {
        let (format, least, keeps_nan) = (modifiers.format, op.name == "min", op.flag("NaN"));
        op.done()?;
        self.simple(ty, move |operands| {
            ty.each(operands, |[a, b]| {
                let (a, b) = (
                    format.flush(a, modifiers.ftz),
                    format.flush(b, modifiers.ftz),
                );
                // Here a negative zero is less than a positive one.
                let rank = |x: u64| format.rank(x) - i64::from(x & format.sign() != 0);
                match (format.is_nan(a), format.is_nan(b)) {
                    (false, false) if (rank(a) < rank(b)) == least => a,
                    (false, false) => b,
                    (true, false) if !keeps_nan => b,
                    (false, true) if !keeps_nan => a,
                    _ => format.nan(),
                }
            })
        })?;
        // A third operand needs compute capability 10.
        op.require(!self.tokens.eat(','))
    }
}
