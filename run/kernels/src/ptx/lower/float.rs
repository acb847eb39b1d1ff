//! Floating-point arithmetic.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::float::{self, Modifiers};
use crate::number::{Arithmetic, Format, Type};
use crate::ptx::tokens::Parsed;

impl Lowerer<'_> {
    pub fn float(&mut self, op: &mut Opcode, ty: Type, format: Format) -> Parsed<()> {
        let modifiers = op.modifiers(format);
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
        self.apply(ty, float::exact(arithmetic, ty, modifiers))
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
        self.apply(ty, float::function(ty, modifiers, function))
    }

    fn sign(&mut self, op: &mut Opcode, ty: Type, modifiers: Modifiers) -> Parsed<()> {
        op.done()?;
        let (format, sign) = (modifiers.format, modifiers.format.sign());
        let (kept, flipped) = match op.name {
            "copysign" => {
                let (to, [sign, magnitude]) = self.operands(ty)?;
                self.ir
                    .apply(to, &[magnitude, sign], float::copy_sign(format));
                return Ok(());
            }
            "abs" => (!sign, 0),
            _ => (!0, sign),
        };
        self.simple(ty, move |a: [u64; 1]| {
            ty.each(a, |[a]| format.flush(a, modifiers.ftz) & kept ^ flipped)
        })
    }

    fn extreme(&mut self, op: &mut Opcode, ty: Type, modifiers: Modifiers) -> Parsed<()> {
        let (least, keeps_nan) = (op.name == "min", op.flag("NaN"));
        op.done()?;
        self.apply(ty, float::extreme(ty, modifiers, least, keeps_nan))?;
        // A third operand needs compute capability 10.
        op.require(!self.tokens.eat(','))
    }
}
