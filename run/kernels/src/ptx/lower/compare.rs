//! Comparisons.

use super::bits::bitwise;
use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::float::{self, Modifiers};
use crate::ir::{Reg, Width, integer};
use crate::number::{Format, Integer, Outcomes, Type};
use crate::ptx::tokens::Parsed;

fn comparison(word: &str) -> Option<Outcomes> {
    Some(match word {
        "eq" => Outcomes::EQUAL,
        "ne" => Outcomes::UNEQUAL,
        "lt" | "lo" => Outcomes::LESS,
        "le" | "ls" => Outcomes::AT_MOST,
        "gt" | "hi" => Outcomes::GREATER,
        "ge" | "hs" => Outcomes::AT_LEAST,
        "num" => Outcomes::ORDERED,
        "nan" => Outcomes::UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => comparison(&word[..2])?.or_unordered(),
        _ => return None,
    })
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
        let (low, high) = (self.temporary(Width::Narrow), self.temporary(Width::Narrow));
        let is_pair = matches!(ty, Type::Pair(_));
        self.test(low, [a, b], ty, outcomes, ftz);
        if is_pair {
            let upper = [self.shifted(a, 16), self.shifted(b, 16)];
            self.test(high, upper, ty, outcomes, ftz);
        } else {
            self.ir.apply(high, &[low], integer::not());
        }
        if let Some(logic) = logic {
            let c = self.source(Type::Predicate)?;
            self.ir.apply(low, &[low, c], bitwise(logic));
            self.ir.apply(high, &[high, c], bitwise(logic));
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

    fn test(&mut self, to: Reg, from: [Reg; 2], ty: Type, outcomes: Outcomes, ftz: bool) {
        let formula = match ty {
            Type::Integer(int) => integer::compare(int, outcomes),
            Type::Float(format) | Type::Pair(format) => float::compare(
                Modifiers {
                    ftz,
                    ..Modifiers::plain(format)
                },
                outcomes,
            ),
            Type::Predicate => integer::compare(Integer::new(1, false), outcomes),
        };
        self.ir.apply(to, &from, formula);
    }

    /// `slct` and `testp`.
    pub fn classify(&mut self, op: &mut Opcode) -> Parsed<()> {
        let ty = op.ty()?;
        if op.name == "slct" {
            let (selector, ftz) = (op.ty()?, op.flag("ftz"));
            op.done()?;
            let (to, [a, b]) = self.operands(ty)?;
            let (chosen, from) = (
                self.temporary(Width::Narrow),
                [self.source(selector)?, self.ir.constant(0)],
            );
            self.test(chosen, from, selector, Outcomes::AT_LEAST, ftz);
            self.ir.apply(to, &[a, b, chosen], integer::select());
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
