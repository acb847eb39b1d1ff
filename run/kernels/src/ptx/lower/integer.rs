//! Integer arithmetic.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::Reg;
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
        let floor = if relu { int.rank(0) } else { 0 };
        op.done()?;
        match op.name {
            // PTX leaves division by zero open. All ones is what GPUs give.
            "div" | "rem" => {
                let remainder = op.name == "rem";
                self.simple(ty, move |[a, b]| match (int.extend(a), int.extend(b)) {
                    (_, 0) => u64::MAX,
                    (a, b) => match (int.is_signed(), remainder) {
                        (false, false) => a / b,
                        (false, true) => a % b,
                        (true, false) => (a as i64).wrapping_div(b as i64) as u64,
                        (true, true) => (a as i64).wrapping_rem(b as i64) as u64,
                    },
                })
            }
            "abs" => self.simple(ty, move |[a]| (int.extend(a) as i64).unsigned_abs()),
            "neg" => self.simple(ty, |[a]| a.wrapping_neg()),
            "min" => self.simple(ty, move |[a, b]| {
                int.rank(a).min(int.rank(b)).max(floor) ^ int.sign
            }),
            "max" => self.simple(ty, move |[a, b]| {
                int.rank(a).max(int.rank(b)).max(floor) ^ int.sign
            }),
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
            let product = if adds { self.temporary() } else { to };
            match (part, op.name.ends_with("24")) {
                ("lo", false) if op.name == "mad" && !carry_out => {
                    let c = self.source(ty)?;
                    self.ir
                        .compute(to, [a, b, c], |[a, b, c]| a.wrapping_mul(b).wrapping_add(c));
                    return Ok(());
                }
                ("lo", false) => self.ir.compute(product, [a, b], |[a, b]| a.wrapping_mul(b)),
                ("hi", false) if int.bits == 64 => {
                    self.ir.compute(product, [a, b], move |[a, b]| {
                        (int.value(a).wrapping_mul(int.value(b)) >> 64) as u64
                    })
                }
                (_, short) => {
                    let factor = if short {
                        Integer::new(24, int.is_signed())
                    } else {
                        int
                    };
                    let shift = match (part, short) {
                        ("hi", true) => 16,
                        ("hi", false) => int.bits,
                        _ => 0,
                    };
                    self.ir.compute(product, [a, b], move |[a, b]| {
                        factor.extend(a).wrapping_mul(factor.extend(b)) >> shift
                    });
                }
            }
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
            self.ir.compute(to, [a, b], |[a, b]| a.wrapping_sub(b));
        } else {
            self.ir.compute(to, [a, b], |[a, b]| a.wrapping_add(b));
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
