//! Integer arithmetic.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::{Reg, Width, formula, integer};
use crate::number::{Integer, Type};
use crate::ptx::tokens::Parsed;

impl Lowerer<'_> {
    pub fn integer(&mut self, op: &mut Opcode, int: Integer) -> Parsed<()> {
        let ty = Type::Integer(int);
        match op.name {
            "add" | "sub" | "addc" | "subc" | "mul" | "mad" | "madc" | "mul24" | "mad24" => {
                return self.sum_or_product(op, int);
            }
            "dp4a" | "dp2a" => return self.dot_product(op, int),
            _ => {}
        }
        let relu = matches!(op.name, "min" | "max") && op.flag("relu");
        op.done()?;
        match op.name {
            "div" | "rem" => self.apply(ty, integer::divide(int, op.name == "rem")),
            "abs" => self.apply(ty, integer::absolute(int)),
            "neg" => self.apply(ty, integer::negate()),
            "min" | "max" => {
                let (to, from) = self.operands::<2>(ty)?;
                let extreme = if op.name == "min" {
                    integer::minimum
                } else {
                    integer::maximum
                };
                self.ir.apply(to, &from, extreme(int));
                if relu {
                    let from = [to, self.ir.constant(0)];
                    self.ir.apply(to, &from, integer::maximum(int));
                }
                Ok(())
            }
            "sad" => self.simple(ty, move |[a, b, c]| {
                int.rank(a).abs_diff(int.rank(b)).wrapping_add(c)
            }),
            _ => Err(op.unsupported()),
        }
    }

    fn sum_or_product(&mut self, op: &mut Opcode, int: Integer) -> Parsed<()> {
        let ty = Type::Integer(int);
        let part = match op.name.starts_with('m') {
            true => Some(op.choice(&["lo", "hi", "wide"])?),
            false => None,
        };
        let (saturates, carry_out, carry_in) =
            (op.flag("sat"), op.flag("cc"), op.name.ends_with('c'));
        op.done()?;
        let (to, [mut a, mut b]) = self.operands(ty)?;
        if let Some(part) = part {
            let adds = op.name.starts_with("mad");
            let width = if part == "wide" {
                Width::Wide
            } else {
                Width::of_bytes(ty.bytes())
            };
            let product = if adds { self.temporary(width) } else { to };
            let factor = Integer::new(24, int.is_signed());
            let multiply = match (part, op.name.ends_with("24")) {
                ("lo", false) if op.name == "mad" && !carry_out => {
                    let c = self.source(ty)?;
                    self.ir.apply(to, &[a, b, c], integer::multiply_add());
                    return Ok(());
                }
                ("lo", false) => integer::multiply(),
                ("hi", false) => integer::multiply_high(int),
                ("hi", true) => {
                    formula(move |[a, b]| factor.extend(a).wrapping_mul(factor.extend(b)) >> 16)
                }
                (_, true) => integer::multiply_wide(factor),
                (_, false) => integer::multiply_wide(int),
            };
            self.ir.apply(product, &[a, b], multiply);
            if !adds {
                return Ok(());
            }
            (a, b) = (product, self.source(ty)?);
        }
        let sign = if op.name.starts_with("sub") { -1 } else { 1 };
        if carry_in || carry_out {
            // A GPU subtracts by adding the complement and one, so a set flag means no borrow.
            let carry = if carry_in {
                Reg::CARRY
            } else {
                self.ir.constant((sign < 0).into())
            };
            let unsigned = Integer::new(int.bits, false);
            let total = move |[a, b, carry]: [u64; 3]| {
                let b = if sign < 0 { !b } else { b };
                unsigned.value(a) + unsigned.value(b) + i128::from(carry & 1)
            };
            let next = self.derive([a, b, carry], move |terms| {
                (total(terms) >> int.bits) as u64
            });
            self.ir
                .compute(to, [a, b, carry], move |terms| total(terms) as u64);
            if carry_out {
                self.ir.copy(Reg::CARRY, next);
            }
        } else if saturates {
            self.ir.compute(to, [a, b], move |[a, b]| {
                int.saturate(int.value(a) + sign * int.value(b))
            });
        } else if sign < 0 {
            self.ir.apply(to, &[a, b], integer::subtract());
        } else {
            self.ir.apply(to, &[a, b], integer::add());
        }
        Ok(())
    }

    fn dot_product(&mut self, op: &mut Opcode, left: Integer) -> Parsed<()> {
        let right = Integer::new(8, op.choice(&["s32", "u32"])? == "s32");
        let terms = if op.name == "dp4a" { 4 } else { 2 };
        let is_high = terms == 2 && op.choice(&["lo", "hi"])? == "hi";
        let skipped = if is_high { 2 } else { 0 };
        let left = Integer::new(32 / terms, left.is_signed());
        op.done()?;
        self.simple(Type::U32, move |[a, b, c]| {
            (0..terms).fold(c, |sum, term| {
                let b = right.extend(b >> (8 * (term + skipped)));
                sum.wrapping_add(left.extend(a >> (left.bits * term)).wrapping_mul(b))
            })
        })
    }
}
