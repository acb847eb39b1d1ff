//! The extended instructions of OpenCL.std. Their own operands start at index 4.

use super::arithmetic::{convert_float, exact, rounding};
use super::lowerer::{Lowerer, Registers, format_of, integer_of, width};
use super::maths;
use super::memory::Manner;
use crate::error::Parsed;
use crate::ir::{self, Place, Reg, Transfer, Width, formula, integer};
use crate::number::{Arithmetic, Format, Integer, Rounding};
use crate::spirv::binary::Instruction;
use crate::spirv::types::{Scalar, Shape};
use crate::{AccessKind, Space};
use spirv::OpenclStd100Op::{self as Function, *};

impl Lowerer<'_> {
    pub fn opencl(&mut self, it: &Instruction) -> Parsed<()> {
        let number = it.word(3)?;
        let function = Function::from_u32(number).ok_or_else(|| {
            it.at
                .unsupported(format!("function {number} of OpenCL.std"))
        })?;
        let (ty, first) = (self.outline.result_type(it)?, self.operand(it, 4)?.ty);
        let formula = match (function, first.component()) {
            (prefetch, _) => return Ok(()),
            (printf, _) => return self.printf(it),
            (vloadn | vload_half | vload_halfn | vloada_halfn, _) => {
                return self.vector_load(it, function);
            }
            (
                vstoren | vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r
                | vstorea_halfn | vstorea_halfn_r,
                _,
            ) => return self.vector_store(it, function),
            (shuffle | shuffle2, _) => return self.shuffle_components(it),
            (cross, _) => return self.cross_product(it),
            (length | fast_length | distance | fast_distance | normalize | fast_normalize, _) => {
                return self.euclidean(it, function);
            }
            (bitselect, _) => Some(formula(|[a, b, mask]| a & !mask | b & mask)),
            // A vector chooses by its sign bits.
            (select, _) => {
                let int = integer_of(it, self.operand(it, 6)?.ty, true)?;
                let tested = if matches!(ty.shape, Shape::Vector(..)) {
                    int.sign
                } else {
                    int.mask
                };
                Some(formula(
                    move |[a, b, c]| if c & tested == 0 { a } else { b },
                ))
            }
            (nan, _) => maths::of_floats(function, format_of(it, ty)?),
            (_, Some(Scalar::Float(format))) => {
                if let Some(second) = maths::second_result(function, format) {
                    let (operands, last) =
                        (self.operands(it, 4, second.arity())?, 4 + second.arity());
                    let (address, pointer) = (self.scalar(it, last)?, self.operand(it, last)?.ty);
                    let stored = self.outline.pointee(it, pointer)?;
                    let registers = self.registers(stored)?;
                    self.each(&registers, &operands, &second)?;
                    self.store_value(address, stored, &registers, &Manner::default())?;
                }
                maths::of_floats(function, format)
            }
            _ => maths::of_integers(function, integer_of(it, first, false)?.bits),
        };
        let formula = formula.ok_or_else(|| {
            it.at
                .malformed(format!("`{function:?}` takes another type"))
        })?;
        self.componentwise(it, 4, formula)
    }

    /// The access to the first of `count` components. Operand `index` counts whole vectors from the
    /// pointer that follows it.
    fn vector_at(
        &mut self,
        it: &Instruction,
        index: usize,
        function: Function,
        scalar: Scalar,
        count: usize,
    ) -> Parsed<Transfer> {
        let size = if matches!(function, vloadn | vstoren) {
            scalar.bytes()
        } else {
            2
        };
        let is_padded = matches!(function, vloada_halfn | vstorea_halfn | vstorea_halfn_r);
        let (offset, start) = (
            self.extended(it, index, false)?,
            self.scalar(it, index + 1)?,
        );
        let address = self.step(
            start,
            offset,
            size * if is_padded {
                count.next_power_of_two()
            } else {
                count
            },
        );
        let kind = if index == 4 {
            AccessKind::Read
        } else {
            AccessKind::Write
        };
        Ok(Transfer::scalar(Place::generic(address), size, kind))
    }

    fn vector_load(&mut self, it: &Instruction, function: Function) -> Parsed<()> {
        let ty = self.outline.result_type(it)?;
        let scalar = ty.component().ok_or_else(|| it.malformed("no vector"))?;
        let at = self.vector_at(it, 4, function, scalar, ty.scalars)?;
        for (index, to) in self.result(it)?.into_iter().enumerate() {
            self.ir.emit(ir::Op::Load {
                to,
                from: at.element(index, ty.scalars),
                polls: false,
            });
            if function != vloadn {
                self.ir.apply(
                    to,
                    &[to],
                    convert_float(Format::F16, format_of(it, ty)?, Rounding::Nearest),
                );
            }
        }
        Ok(())
    }

    fn vector_store(&mut self, it: &Instruction, function: Function) -> Parsed<()> {
        let value = self.operand(it, 4)?;
        let (scalar, count) = (
            value
                .ty
                .component()
                .ok_or_else(|| it.malformed("no vector"))?,
            value.ty.scalars,
        );
        let (at, mode) = (
            self.vector_at(it, 5, function, scalar, count)?,
            rounding(it.word(7).unwrap_or(0)),
        );
        for (index, mut from) in value.registers.into_iter().enumerate() {
            if function != vstoren {
                from = self.narrow(
                    &[from],
                    convert_float(format_of(it, value.ty)?, Format::F16, mode),
                );
            }
            self.ir.emit(ir::Op::Store {
                to: at.element(index, count),
                from,
            });
        }
        Ok(())
    }

    fn shuffle_components(&mut self, it: &Instruction) -> Parsed<()> {
        let count = 1 + usize::from(it.word(3)? == shuffle2 as u32);
        let (choices, mask) = (
            self.operands(it, 4, count)?.concat(),
            self.operand(it, 4 + count)?,
        );
        let int = Integer::new(choices.len().next_power_of_two().ilog2().max(1), false);
        let scalar = self
            .outline
            .result_type(it)?
            .component()
            .ok_or_else(|| it.malformed("no vector"))?;
        let chosen = mask
            .registers
            .into_iter()
            .map(|index| self.choose(&choices, index, int, width(scalar)));
        let chosen: Registers = chosen.collect::<Parsed<_>>()?;
        self.define(it, chosen)
    }

    fn cross_product(&mut self, it: &Instruction) -> Parsed<()> {
        let (format, operands) = (
            format_of(it, self.outline.result_type(it)?)?,
            self.operands(it, 4, 2)?,
        );
        let (Some(a), Some(b)) = (
            operands[0].first_chunk::<3>(),
            operands[1].first_chunk::<3>(),
        ) else {
            return Err(it.malformed("too few components"));
        };
        let determinant = formula(move |terms| {
            let [a, b, c, d] = terms.map(|x| format.widen(x));
            format.narrow(a * b - c * d, Rounding::Nearest)
        });
        let zero = self.ir.constant(0);
        for (index, to) in self.result(it)?.into_iter().enumerate() {
            let (next, last) = ((index + 1) % 3, (index + 2) % 3);
            let terms = if index < 3 {
                [a[next], b[last], a[last], b[next]]
            } else {
                [zero; 4]
            };
            self.ir.apply(to, &terms, determinant.clone());
        }
        Ok(())
    }

    /// `length`, `distance` and `normalize`.
    fn euclidean(&mut self, it: &Instruction, function: Function) -> Parsed<()> {
        let mut vector = self.operand(it, 4)?;
        let format = format_of(it, vector.ty)?;
        if matches!(function, distance | fast_distance) {
            let ends = self.operands(it, 4, 2)?;
            vector.registers = self.registers(vector.ty)?;
            self.each(
                &vector.registers,
                &ends,
                &exact(Arithmetic::Subtract, format),
            )?;
        }
        // The length so far is a double.
        let longer = formula(move |[so_far, x]| {
            libm::hypot(f64::from_bits(so_far), format.widen(x)).to_bits()
        });
        let zero = self.ir.constant(0);
        let total = vector
            .registers
            .iter()
            .fold(zero, |so_far, &x| self.wide(&[so_far, x], longer.clone()));
        let (total, result) = (Registers::from_slice(&[total]), self.result(it)?);
        if !matches!(function, normalize | fast_normalize) {
            return self.each(
                &result,
                &[total],
                &convert_float(Format::F64, format, Rounding::Nearest),
            );
        }
        // Infinite components count as 1, and beside them the others as 0.
        let one_more =
            formula(move |[count, x]| count.wrapping_add(format.widen(x).is_infinite().into()));
        let infinite = vector
            .registers
            .iter()
            .fold(zero, |count, &x| self.narrow(&[count, x], one_more.clone()));
        let scaled = formula(move |[x, total, infinite]| {
            let (x, total) = (format.widen(x), f64::from_bits(total));
            let scaled = match infinite as u32 {
                0 if total == 0.0 => x,
                0 => x / total,
                count if x.is_infinite() => x.signum() / f64::from(count).sqrt(),
                _ => 0.0 * x,
            };
            format.narrow(scaled, Rounding::Nearest)
        });
        self.each(
            &result,
            &[vector.registers, total, Registers::from_slice(&[infinite])],
            &scaled,
        )
    }

    /// Lays the arguments out in private memory as C's variadic calls promote them.
    fn printf(&mut self, it: &Instruction) -> Parsed<()> {
        let (format, count) = (self.scalar(it, 4)?, it.rest(5).len());
        let (arguments, mut used) = (self.reserve_bytes(Space::Local, 8 * count, 8)?, 0usize);
        for index in 5..it.operands.len() {
            let value = self.operand(it, index)?;
            let (promoted, size): (Reg, usize) = match (value.ty.component(), &value.registers[..])
            {
                (Some(Scalar::Float(from)), &[bits]) => (
                    self.wide(&[bits], convert_float(from, Format::F64, Rounding::Nearest)),
                    8,
                ),
                (Some(scalar), &[_]) => (self.extended(it, index, true)?, scalar.bytes().max(4)),
                _ => return Err(it.at.unsupported("printf of vectors")),
            };
            used = used.next_multiple_of(size) + size;
            self.ir.store(
                Place::new(None, arguments, (used - size) as u64),
                promoted,
                size,
            );
        }
        let count = self.ir.register(Width::Narrow);
        self.ir.emit(ir::Op::Print {
            count,
            format,
            arguments,
        });
        let (result, zero) = (self.result(it)?, self.ir.constant(0));
        self.each(
            &result,
            &[Registers::from_slice(&[zero])],
            &integer::offset(0),
        )
    }
}
