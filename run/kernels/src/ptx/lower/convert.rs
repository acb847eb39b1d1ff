//! Conversions between types.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::float::{self, Modifiers};
use crate::ir::integer;
use crate::number::{Format, Integer, Type};
use crate::ptx::tokens::Parsed;

impl Lowerer<'_> {
    pub fn convert(&mut self, op: &mut Opcode) -> Parsed<()> {
        let (result, ty) = (op.ty()?, op.ty()?);
        match (result, ty) {
            (Type::Integer(to), Type::Integer(from)) => {
                let saturates = op.flag("sat");
                op.done()?;
                let convert = if saturates {
                    integer::saturate
                } else {
                    integer::convert
                };
                self.apply(ty, convert(from, to))
            }
            (Type::Float(to), Type::Integer(from)) => {
                let modifiers = op.modifiers(to);
                op.done()?;
                self.apply(ty, float::from_integer(from, modifiers))
            }
            (Type::Integer(to), Type::Float(from)) => self.float_to_integer(op, to, from),
            (Type::Float(_) | Type::Pair(_), Type::Float(from)) => {
                self.float_to_float(op, result, from)
            }
            _ => Err(op.unsupported()),
        }
    }

    fn float_to_integer(&mut self, op: &mut Opcode, to: Integer, from: Format) -> Parsed<()> {
        let rounding = op.rounding("i").ok_or_else(|| op.unsupported())?;
        let ftz = op.flag("ftz");
        op.ignore(|word| word == "sat");
        op.done()?;
        let for_nan = match from == Format::F64 || to.bits == 64 {
            true => to.extend(1 << (to.bits - 1)),
            false => 0,
        };
        let modifiers = Modifiers {
            ftz,
            ..Modifiers::plain(from)
        };
        self.apply(
            Type::Float(from),
            float::to_integer(modifiers, rounding, to, for_nan),
        )
    }

    fn float_to_float(&mut self, op: &mut Opcode, result: Type, from: Format) -> Parsed<()> {
        let to = result.format().unwrap_or(from);
        let (whole, finite) = (op.rounding("i"), op.flag("satfinite"));
        let mut modifiers = op.modifiers(to);
        op.done()?;
        // Here `.ftz` concerns only single precision.
        let flushes = modifiers.ftz && from == Format::F32;
        modifiers.ftz &= to == Format::F32;
        let convert = move |a: u64| {
            let value = from.widen(from.flush(a, flushes));
            let bits = modifiers.result(whole.map_or(value, |rounding| rounding.to_integer(value)));
            bits - u64::from(finite && to.magnitude(bits) == to.infinity())
        };
        match result {
            Type::Pair(_) => self.simple(Type::Float(from), move |[a, b]| {
                convert(a) << 16 | convert(b)
            }),
            _ => self.simple(Type::Float(from), move |[a]| convert(a)),
        }
    }
}
