//! Comparisons.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::Reg;
use crate::number::{Format, Type};
use crate::ptx::tokens::Parsed;

// A comparison is the set of outcomes for which it holds.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

fn comparison(word: &str) -> Option<u64> {
    Some(match word {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => comparison(&word[..2])? | UNORDERED,
        _ => return None,
    })
}

/// Shifts the bit of `outcomes` that says how `a` and `b` compare into the lowest place.
#[inline(always)]
fn holds<T: Ord>(outcomes: u64, a: T, b: T) -> u64 {
    outcomes >> (u64::from(a >= b) + u64::from(a > b))
}

impl Lowerer<'_> {
    pub fn compare(&mut self, op: &mut Opcode) -> Parsed<()> {
        let outcomes = op.take_with(comparison).ok_or_else(|| op.unsupported())?;
        let (logic, ftz) = (op.one_of(&["and", "or", "xor"]), op.flag("ftz"));
        let result = if op.name == "set" {
            op.ty()?
        } else {
            Type::Predicate
        };
        let ty = op.ty()?;
        op.done()?;
        let (to, second) = (self.destination()?, self.second_destination()?);
        let (a, b) = (self.source(ty)?, self.source(ty)?);
        if (result, second, logic) == (Type::Predicate, None, None) {
            self.test(to, [a, b], ty, outcomes, ftz);
            return Ok(());
        }
        let (low, high) = (self.temporary(), self.temporary());
        let is_pair = matches!(ty, Type::Pair(_));
        self.test(low, [a, b], ty, outcomes, ftz);
        if is_pair {
            let upper = [self.shifted(a, 16), self.shifted(b, 16)];
            self.test(high, upper, ty, outcomes, ftz);
        } else {
            self.ir.compute(high, [low], |[a]| !a);
        }
        if let Some(logic) = logic {
            let c = self.source(Type::Predicate)?;
            self.combine(logic, low, [low, c]);
            self.combine(logic, high, [high, c]);
        }
        let truth = result.format().map_or(u64::MAX, Format::one);
        match result {
            Type::Predicate => {
                self.ir.copy(to, low);
                self.ir.copy(second.unwrap_or(Reg::SINK), high);
            }
            _ if is_pair => self.ir.compute(to, [low, high], move |[low, high]| {
                (truth & 0xffff) * (low & 1 | (high & 1) << 16)
            }),
            _ => self.ir.compute(to, [low], move |[low]| truth * (low & 1)),
        }
        Ok(())
    }

    fn test(&mut self, to: Reg, from: [Reg; 2], ty: Type, outcomes: u64, ftz: bool) {
        match ty {
            Type::Integer(int) => {
                self.ir.compute(to, from, move |[a, b]| {
                    holds(outcomes, int.rank(a), int.rank(b))
                });
            }
            Type::Float(format) | Type::Pair(format) => self.ir.compute(to, from, move |[a, b]| {
                let rank = |x| format.rank(format.flush(x, ftz));
                match format.is_nan(a) | format.is_nan(b) {
                    true => outcomes / UNORDERED,
                    false => holds(outcomes, rank(a), rank(b)),
                }
            }),
            Type::Predicate => self
                .ir
                .compute(to, from, move |[a, b]| holds(outcomes, a & 1, b & 1)),
        }
    }

    /// `slct` and `testp`.
    pub fn classify(&mut self, op: &mut Opcode) -> Parsed<()> {
        let ty = op.ty()?;
        if op.name == "slct" {
            let (selector, ftz) = (op.ty()?, op.flag("ftz"));
            op.done()?;
            let (to, [a, b]) = self.operands(ty)?;
            let (chosen, from) = (
                self.temporary(),
                [self.source(selector)?, self.ir.constant(0)],
            );
            self.test(chosen, from, selector, GREATER | EQUAL, ftz);
            self.ir.compute(
                to,
                [a, b, chosen],
                |[a, b, c]| if c & 1 == 1 { a } else { b },
            );
            return Ok(());
        }
        let format = ty.format().ok_or_else(|| op.unsupported())?;
        let (normal, infinity) = (format.least_normal(), format.infinity());
        let class = op.choice(&[
            "finite",
            "infinite",
            "number",
            "notanumber",
            "normal",
            "subnormal",
        ])?;
        let (least, most) = match class {
            "finite" => (0, infinity - 1),
            "infinite" => (infinity, infinity),
            "number" => (0, infinity),
            "notanumber" => (infinity + 1, u64::MAX),
            "normal" => (normal, infinity - 1),
            _ => (1, normal - 1),
        };
        // PTX counts zeros as normal.
        let with_zero = class == "normal";
        op.done()?;
        self.simple(ty, move |[a]| {
            let magnitude = format.magnitude(a);
            ((least..=most).contains(&magnitude) || with_zero && magnitude == 0).into()
        })
    }
}
