//! Logic, shifts, bit fields and moves.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::{Formula, integer};
use crate::number::{Integer, Type};
use crate::ptx::tokens::Parsed;

const WORD: u64 = 0xffff_ffff;

/// The lowest `count` bits.
fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// `and`, `or` or `xor`.
pub fn bitwise(name: &str) -> Formula {
    match name {
        "and" => integer::and(),
        "or" => integer::or(),
        _ => integer::xor(),
    }
}

impl Lowerer<'_> {
    pub fn logic(&mut self, op: &mut Opcode) -> Parsed<()> {
        let ty = op.ty()?;
        op.done()?;
        match op.name {
            "not" => self.apply(ty, integer::not()),
            "selp" => self.apply(ty, integer::select()),
            "lop3" => self.simple(ty, |[a, b, c, table]| {
                let pick = |row: u64, bit: u64, x: u64| if row & bit == 0 { !x } else { x };
                let rows = (0..8).filter(|row| table >> row & 1 == 1);
                rows.fold(0, |sum, row| {
                    sum | pick(row, 4, a) & pick(row, 2, b) & pick(row, 1, c)
                })
            }),
            name => self.apply(ty, bitwise(name)),
        }
    }

    pub fn bits(&mut self, op: &mut Opcode) -> Parsed<()> {
        let ty @ Type::Integer(int) = op.ty()? else {
            return Err(op.unsupported());
        };
        let mode = match op.name {
            "shf" | "bmsk" | "szext" => Some(op.choice(&["clamp", "wrap"])?),
            "bfind" => op.one_of(&["shiftamt"]),
            "prmt" => op.one_of(&["f4e", "b4e", "rc8", "ecl", "ecr", "rc16"]),
            _ => None,
        };
        let left = op.name == "shf" && op.choice(&["l", "r"])? == "l";
        op.done()?;
        let (width, clamps) = (u64::from(int.bits), mode == Some("clamp"));
        let amount = move |x: u64| if clamps { (x & WORD).min(32) } else { x & 31 };
        match op.name {
            "cnot" => self.simple(ty, move |[a]| (a & int.mask == 0).into()),
            "shl" => self.apply(ty, integer::shift_left()),
            "shr" => self.apply(ty, integer::shift_right(int)),
            "shf" => self.simple(ty, move |[a, b, c]| {
                (b << 32 | a & WORD) >> if left { 32 - amount(c) } else { amount(c) }
            }),
            "popc" => self.apply(ty, integer::count_ones(int)),
            "clz" => self.apply(ty, integer::leading_zeros(int)),
            "brev" => self.apply(ty, integer::reverse_bits(int)),
            "bfind" => {
                let as_shift = mode.is_some();
                self.simple(ty, move |[a]| {
                    let bits = if a & int.sign == 0 { a } else { !a };
                    match (bits & int.mask).checked_ilog2().map(u64::from) {
                        Some(bit) if as_shift => width - 1 - bit,
                        bit => bit.unwrap_or(WORD),
                    }
                })
            }
            "bfe" => self.simple(ty, move |[a, start, len]| {
                let field = int.value(a) >> (start & 0xff).min(64);
                match (len & 0xff).min(64) as u32 {
                    0 => 0,
                    len => Integer::new(len, int.is_signed()).extend(field as u64),
                }
            }),
            "bfi" => self.simple(ty, |[field, b, start, len]| {
                let start = start as u32 & 0xff;
                let mask = ones(len & 0xff).unbounded_shl(start);
                b & !mask | field.unbounded_shl(start) & mask
            }),
            "bmsk" => self.simple(ty, move |[start, len]| ones(amount(len)) << amount(start)),
            "szext" => self.simple(ty, move |[a, len]| match amount(len) as u32 {
                0 => 0,
                len => Integer::new(len, int.is_signed()).extend(a),
            }),
            "fns" => self.simple(ty, |[mask, base, nth]| {
                nth_set_bit(mask, base & 31, nth as i32)
            }),
            _ => {
                // Each mode is four selectors of the default form, chosen by the low bits of `c`.
                let selectors = mode.map(|mode| match mode {
                    "f4e" => [0x3210, 0x4321, 0x5432, 0x6543],
                    "b4e" => [0x5670, 0x6701, 0x7012, 0x0123],
                    "rc8" => [0x0000, 0x1111, 0x2222, 0x3333],
                    "ecl" => [0x3210, 0x3211, 0x3222, 0x3333],
                    "ecr" => [0x0000, 0x1110, 0x2210, 0x3210],
                    _ => [0x1010, 0x3232, 0x1010, 0x3232],
                });
                self.simple(ty, move |[a, b, c]| {
                    permute(
                        b << 32 | a & WORD,
                        selectors.map_or(c, |table| table[c as usize & 3]),
                    )
                })
            }
        }
    }

    pub fn mov(&mut self, op: &mut Opcode) -> Parsed<()> {
        let ty = op.ty()?;
        op.done()?;
        let to = self.vector(Self::destination)?;
        self.tokens.expect(',')?;
        let from = self.vector(|this| this.value(ty))?;
        let width = (8 * ty.bytes() / to.len().max(from.len())) as u32;
        let mask = ones(width.into());
        match (&to[..], &from[..]) {
            (&[to], &[from]) => self.ir.copy(to, from),
            (&[to], &[a, b]) => self
                .ir
                .compute(to, [a, b], move |[a, b]| a & mask | b << width),
            (&[to], &[a, b, c, d]) => self.ir.compute(to, [a, b, c, d], move |parts| {
                parts
                    .iter()
                    .rfold(0, |high, part| high << width | part & mask)
            }),
            ([_, _] | [_, _, _, _], &[from]) => {
                for (index, &to) in (0..).zip(&to) {
                    self.ir.compute(to, [from], move |[a]| a >> (index * width));
                }
            }
            _ => return Err(self.at.malformed("these vectors do not fit `mov`")),
        }
        Ok(())
    }
}

fn permute(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, index| {
        let selector = selectors >> (4 * index);
        let byte = bytes >> (8 * (selector & 7)) & 0xff;
        let byte = if selector & 8 == 0 {
            byte
        } else {
            (byte >> 7) * 0xff
        };
        result | byte << (8 * index)
    })
}

fn nth_set_bit(mask: u64, base: u64, nth: i32) -> u64 {
    let is_set = |bit: &u64| mask >> bit & 1 == 1;
    let skipped = nth.unsigned_abs().saturating_sub(1) as usize;
    let found = match nth {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(WORD)
}
