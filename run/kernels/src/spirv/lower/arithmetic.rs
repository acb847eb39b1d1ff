//! Arithmetic, comparisons and conversions.

use super::lowerer::{Lowerer, Registers, format_of, integer_of, width};
use crate::error::Parsed;
use crate::ir::float::{self, Modifiers};
use crate::ir::{Formula, Linearity, formula, integer};
use crate::number::{Arithmetic, Format, Integer, Outcomes, Rounding};
use crate::spirv::binary::Instruction;
use crate::spirv::types::Scalar;
use spirv::Decoration;
use spirv::Op::{self, *};

pub fn exact(arithmetic: Arithmetic, format: Format) -> Formula {
    float::exact(arithmetic, Scalar::Float(format), Modifiers::plain(format))
}

/// A function of two doubles, rounded into `format`.
pub fn binary(format: Format, function: fn(f64, f64) -> f64) -> Formula {
    formula(move |[a, b]| {
        format.narrow(
            function(format.widen(a), format.widen(b)),
            Rounding::Nearest,
        )
    })
}

/// An `FPRoundingMode`.
pub fn rounding(mode: u32) -> Rounding {
    [
        Rounding::Nearest,
        Rounding::Zero,
        Rounding::Up,
        Rounding::Down,
    ][mode as usize % 4]
}

pub fn convert_float(from: Format, to: Format, rounding: Rounding) -> Formula {
    formula(move |[a]| to.narrow(from.widen(a), rounding))
}

fn comparison(op: Op) -> Option<Outcomes> {
    let ordered = match op {
        IEqual | LogicalEqual | PtrEqual | FOrdEqual | FUnordEqual => Outcomes::EQUAL,
        INotEqual | LogicalNotEqual | PtrNotEqual | FOrdNotEqual | FUnordNotEqual
        | LessOrGreater => Outcomes::UNEQUAL,
        ULessThan | SLessThan | FOrdLessThan | FUnordLessThan => Outcomes::LESS,
        UGreaterThan | SGreaterThan | FOrdGreaterThan | FUnordGreaterThan => Outcomes::GREATER,
        ULessThanEqual | SLessThanEqual | FOrdLessThanEqual | FUnordLessThanEqual => {
            Outcomes::AT_MOST
        }
        UGreaterThanEqual | SGreaterThanEqual | FOrdGreaterThanEqual | FUnordGreaterThanEqual => {
            Outcomes::AT_LEAST
        }
        Ordered => Outcomes::ORDERED,
        Unordered => Outcomes::UNORDERED,
        _ => return None,
    };
    let is_unordered = matches!(
        op,
        FUnordEqual
            | FUnordNotEqual
            | FUnordLessThan
            | FUnordGreaterThan
            | FUnordLessThanEqual
            | FUnordGreaterThanEqual
    );
    Some(if is_unordered {
        ordered.or_unordered()
    } else {
        ordered
    })
}

impl Lowerer<'_> {
    /// The formula of an instruction that works on each component by itself.
    pub fn arithmetic(&mut self, it: &Instruction, op: Op) -> Parsed<Formula> {
        let is_signed = matches!(
            op,
            SDiv | SRem
                | SMod
                | SLessThan
                | SGreaterThan
                | SLessThanEqual
                | SGreaterThanEqual
                | BitFieldSExtract
        );
        // An instruction that is not supported may have no such operand, so these fail late.
        let operand = self.operand(it, 2).map(|value| value.ty);
        let int = || integer_of(it, operand.clone()?, is_signed);
        let format = || format_of(it, operand.clone()?);
        if let Some(outcomes) = comparison(op) {
            return Ok(match format() {
                Ok(format) => float::compare(Modifiers::plain(format), outcomes),
                Err(_) => integer::compare(int()?, outcomes),
            });
        }
        Ok(match op {
            IAdd => integer::add(),
            ISub => integer::subtract(),
            IMul => integer::multiply(),
            SNegate => integer::negate(),
            UDiv | SDiv => integer::divide(int()?, false),
            UMod | SRem => integer::divide(int()?, true),
            SMod => {
                let int = int()?;
                formula(move |[a, b]| {
                    let (a, b) = (int.extend(a) as i64, int.extend(b) as i64);
                    let rest = a.checked_rem(b).unwrap_or(0);
                    (if rest != 0 && (rest < 0) != (b < 0) {
                        rest + b
                    } else {
                        rest
                    }) as u64
                })
            }
            BitwiseAnd | LogicalAnd => integer::and(),
            BitwiseOr | LogicalOr => integer::or(),
            BitwiseXor => integer::xor(),
            Not | LogicalNot => integer::not(),
            BitCount => integer::count_ones(int()?),
            BitReverse => integer::reverse_bits(int()?),
            BitFieldSExtract | BitFieldUExtract => {
                let mask = int()?.mask;
                formula(move |[a, start, count]| match count as u8 {
                    0 => 0,
                    count => Integer::new(count.min(64).into(), is_signed)
                        .extend((a & mask) >> (start % 64)),
                })
            }
            BitFieldInsert => formula(|[a, field, start, count]| {
                let mask = !u64::MAX.unbounded_shl((count as u8).into()) << (start % 64);
                a & !mask | field << (start % 64) & mask
            }),
            Select => formula(|[condition, a, b]| if condition & 1 == 1 { a } else { b })
                .linear(Linearity::Given(0)),
            FAdd => exact(Arithmetic::Add, format()?),
            FSub => exact(Arithmetic::Subtract, format()?),
            FMul | VectorTimesScalar => exact(Arithmetic::Multiply, format()?),
            FDiv => exact(Arithmetic::Divide, format()?),
            FmaKHR => exact(Arithmetic::MultiplyAdd, format()?),
            FRem => binary(format()?, |a, b| a % b),
            FMod => binary(format()?, |a, b| match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest.copysign(b),
            }),
            FNegate => {
                let sign = format()?.sign();
                formula(move |[a]| a ^ sign)
            }
            SignBitSet => {
                let shift = format()?.bits() - 1;
                formula(move |[a]| a >> shift)
            }
            IsNan | IsInf | IsFinite | IsNormal => {
                let format = format()?;
                let (least, most) = match op {
                    IsNan => (format.infinity() + 1, u64::MAX),
                    IsInf => (format.infinity(), format.infinity()),
                    IsFinite => (0, format.infinity() - 1),
                    _ => (format.least_normal(), format.infinity() - 1),
                };
                float::classify(format, least, most)
            }
            ConvertFToBF16INTEL => convert_float(format()?, Format::BF16, Rounding::Nearest),
            ConvertBF16ToFINTEL => convert_float(Format::BF16, Format::F32, Rounding::Nearest),
            UConvert | SConvert | ConvertPtrToU | ConvertUToPtr | SatConvertSToU
            | SatConvertUToS | ConvertFToU | ConvertFToS | ConvertSToF | ConvertUToF | FConvert => {
                self.conversion(it, op)?
            }
            _ => return Err(it.unsupported()),
        })
    }

    fn conversion(&mut self, it: &Instruction, op: Op) -> Parsed<Formula> {
        let (from, to, id) = (
            self.operand(it, 2)?.ty,
            self.outline.result_type(it)?,
            it.id(1)?,
        );
        let mode = self.outline.decoration(id, Decoration::FPRoundingMode);
        let mode = mode.map(|mode| mode.word(2).map(rounding)).transpose()?;
        let source = || {
            integer_of(
                it,
                from,
                matches!(op, SConvert | SatConvertSToU | ConvertSToF),
            )
        };
        let target = || {
            integer_of(
                it,
                to,
                matches!(op, SConvert | SatConvertUToS | ConvertFToS),
            )
        };
        let saturates = self
            .outline
            .decoration(id, Decoration::SaturatedConversion)
            .is_some();
        let nearest = mode.unwrap_or(Rounding::Nearest);
        Ok(match op {
            FConvert => convert_float(format_of(it, from)?, format_of(it, to)?, nearest),
            ConvertSToF | ConvertUToF => float::from_integer(
                source()?,
                Modifiers {
                    rounding: nearest,
                    ..Modifiers::plain(format_of(it, to)?)
                },
            ),
            ConvertFToS | ConvertFToU => float::to_integer(
                Modifiers::plain(format_of(it, from)?),
                mode.unwrap_or(Rounding::Zero),
                target()?,
                0,
            ),
            _ if saturates || matches!(op, SatConvertSToU | SatConvertUToS) => {
                integer::saturate(source()?, target()?)
            }
            _ if target()?.bits <= source()?.bits => integer::offset(0),
            _ => integer::convert(source()?, target()?),
        })
    }

    pub fn shift(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let (base, mut amount) = (self.operand(it, 2)?, self.operand(it, 3)?);
        let (int, amounts) = (
            integer_of(it, base.ty, op == ShiftRightArithmetic)?,
            integer_of(it, amount.ty, false)?,
        );
        for register in amount.registers.iter_mut().filter(|_| amounts.bits < 32) {
            *register = self.narrow(
                &[*register],
                integer::convert(amounts, Integer::new(32, false)),
            );
        }
        let shift = if op == ShiftLeftLogical {
            integer::shift_left()
        } else {
            integer::shift_right(int)
        };
        let result = self.result(it)?;
        self.each(&result, &[base.registers, amount.registers], &shift)
    }

    /// `OpDot`, `OpAny` and `OpAll`.
    pub fn across_components(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let vector = self.operand(it, 2)?;
        let scalar = vector
            .ty
            .component()
            .ok_or_else(|| it.malformed("no vector"))?;
        let (terms, combine) = match op {
            Any => (vector.registers, integer::or()),
            All => (vector.registers, integer::and()),
            _ => {
                let (format, products) = (format_of(it, vector.ty)?, self.registers(vector.ty)?);
                let factors = self.operands(it, 2, 2)?;
                self.each(&products, &factors, &exact(Arithmetic::Multiply, format))?;
                (products, exact(Arithmetic::Add, format))
            }
        };
        let total = terms
            .into_iter()
            .reduce(|a, b| self.ir.derive(width(scalar), &[a, b], combine.clone()));
        self.define(it, total)
    }

    /// The instructions that give the lower and the upper half of a result.
    pub fn extended_arithmetic(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let int = integer_of(it, self.operand(it, 2)?.ty, op == SMulExtended)?;
        let halves = match op {
            IAddCarry => [
                integer::add(),
                formula(move |[a, b]| ((int.value(a) + int.value(b)) >> int.bits) as u64),
            ],
            ISubBorrow => [integer::subtract(), integer::compare(int, Outcomes::LESS)],
            _ => [integer::multiply(), integer::multiply_high(int)],
        };
        let (operands, result): (_, Registers) = (self.operands(it, 2, 2)?, self.result(it)?);
        let (low, high) = result.split_at(result.len() / 2);
        self.each(low, &operands, &halves[0])?;
        self.each(high, &operands, &halves[1])
    }
}
