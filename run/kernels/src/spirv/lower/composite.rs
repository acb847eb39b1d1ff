//! Vectors, arrays and structures as values. Most of these only rename registers.

use super::lowerer::{Lowerer, Registers, integer_of, width};
use crate::error::Parsed;
use crate::ir::{Reg, Width, formula, integer};
use crate::number::{Integer, Outcomes};
use crate::spirv::binary::Instruction;
use crate::spirv::types::Type;
use spirv::Op;

impl Lowerer<'_> {
    /// The result is the first operand.
    pub fn alias(&mut self, it: &Instruction) -> Parsed<()> {
        let value = self.operand(it, 2)?;
        if let Some(&builtin) = self.builtins.get(&it.id(2)?) {
            self.builtins.insert(it.id(1)?, builtin);
        }
        self.define(it, value.registers)
    }

    pub fn bitcast(&mut self, it: &Instruction) -> Parsed<()> {
        let (value, ty) = (self.operand(it, 2)?, self.outline.result_type(it)?);
        let bits = |ty: &Type| ty.component().map(|scalar| scalar.bits() as usize);
        let (Some(from), Some(to)) = (bits(value.ty), bits(ty)) else {
            return Err(it.malformed("a type that is no scalar or vector"));
        };
        if from * value.ty.scalars != to * ty.scalars {
            return Err(it.malformed("types of different sizes"));
        }
        if from == to {
            return self.alias(it);
        }
        for (index, result) in self.result(it)?.into_iter().enumerate() {
            let (start, mut sum) = (index * to, self.ir.constant(0));
            for piece in start / from..(start + to).div_ceil(from) {
                let (down, up) = (
                    start.saturating_sub(piece * from),
                    (piece * from).saturating_sub(start),
                );
                let mask = u64::MAX >> (64 - from);
                sum = self.wide(
                    &[sum, value.registers[piece]],
                    formula(move |[sum, piece]| sum | (piece & mask) >> down << up),
                );
            }
            self.ir.copy(result, sum);
        }
        Ok(())
    }

    pub fn construct(&mut self, it: &Instruction) -> Parsed<()> {
        let count = self.scalars(self.outline.result_type(it)?)?.len();
        let mut registers = Registers::new();
        for id in it.ids(2).take_while(|_| count > 0) {
            registers.extend(self.value(it, id)?.registers);
            if registers.len() > count {
                break;
            }
        }
        self.define(it, registers)
    }

    /// `OpCompositeExtract` and `OpCompositeInsert`.
    pub fn composite_part(&mut self, it: &Instruction) -> Parsed<()> {
        let inserts = it.op() == Some(Op::CompositeInsert);
        let mut whole = self.operand(it, 2 + usize::from(inserts))?;
        let (mut ty, mut range) = (Some(whole.ty), 0..whole.registers.len());
        for &index in it.rest(3 + usize::from(inserts)) {
            self.spend(index.min(0xffff) as usize / 16)?;
            let part = ty.and_then(|ty| ty.part(index as usize));
            let part = part.ok_or_else(|| it.malformed("an index out of range"))?;
            (ty, range) = (
                part.ty,
                range.start + part.scalars.start..range.start + part.scalars.end,
            );
        }
        if !inserts {
            return self.define(it, whole.registers[range].iter().copied());
        }
        let part = self.operand(it, 2)?.registers;
        whole.registers.drain(range.clone());
        whole.registers.insert_from_slice(range.start, &part);
        self.define(it, whole.registers)
    }

    pub fn vector_shuffle(&mut self, it: &Instruction) -> Parsed<()> {
        let (both, undefined) = (self.operands(it, 2, 2)?.concat(), self.ir.constant(0));
        let components = it
            .rest(4)
            .iter()
            .map(|&index| both.get(index as usize).copied().unwrap_or(undefined));
        self.define(it, components)
    }

    /// The one of `choices` that `index` names, or the first.
    pub fn choose(
        &mut self,
        choices: &[Reg],
        index: Reg,
        int: Integer,
        width: Width,
    ) -> Parsed<Reg> {
        let mut chosen = choices.first().copied().unwrap_or(index);
        for (position, &choice) in (0..).zip(choices).skip(1) {
            let is_named = self.names(index, int, position);
            chosen = self
                .ir
                .derive(width, &[choice, chosen, is_named], integer::select());
        }
        self.spend(0).map(|()| chosen)
    }

    fn names(&mut self, index: Reg, int: Integer, position: u64) -> Reg {
        let operands = [index, self.ir.constant(position)];
        self.narrow(&operands, integer::compare(int, Outcomes::EQUAL))
    }

    /// `OpVectorExtractDynamic` and `OpVectorInsertDynamic`.
    pub fn dynamic_component(&mut self, it: &Instruction) -> Parsed<()> {
        let (vector, last) = (self.operand(it, 2)?, it.operands.len() - 1);
        let width = width(
            vector
                .ty
                .component()
                .ok_or_else(|| it.malformed("no vector"))?,
        );
        let (index, int) = (
            self.scalar(it, last)?,
            integer_of(it, self.operand(it, last)?.ty, false)?,
        );
        if it.op() == Some(Op::VectorExtractDynamic) {
            let component = self.choose(&vector.registers, index, int, width)?;
            return self.define(it, [component]);
        }
        let (new, mut components) = (self.scalar(it, 3)?, vector.registers);
        for (position, component) in (0..).zip(&mut components) {
            let is_named = self.names(index, int, position);
            *component = self
                .ir
                .derive(width, &[new, *component, is_named], integer::select());
        }
        self.define(it, components)
    }
}
