//! Loads, stores, atomics and address conversions.

use super::bits::bitwise;
use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::float::{Modifiers, exact};
use crate::ir::{Formula, Linearity, Op, Reg, Transfer, Width, formula, integer, window};
use crate::number::{Arithmetic, Format, Integer, Type};
use crate::ptx::tokens::Parsed;
use crate::{AccessKind, Scope, Space};

fn is_hint(word: &str) -> bool {
    ["weak", "mmio", "nc", "ca", "cs", "lu", "wb", "wt"].contains(&word)
        || word.starts_with("L1::")
        || word.starts_with("L2::")
}

impl Lowerer<'_> {
    pub fn transfer(&mut self, op: &mut Opcode) -> Parsed<()> {
        let (ty, space) = (op.ty()?, op.space());
        let count = op.take_with(|word| ["v2", "v4", "v8"].iter().position(|v| *v == word));
        let (count, size) = (count.map_or(1, |index| 2 << index), ty.bytes());
        let orders = op.one_of(&["acquire", "release"]).is_some();
        let (is_atomic, is_volatile) = (orders || op.flag("relaxed"), op.flag("volatile"));
        let scope = is_atomic.then_some(op.scope().unwrap_or(Scope::Device));
        let (fetches_again, has_policy) = (op.flag("cv"), op.flag("L2::cache_hint"));
        let polls = op.flag("cg") || fetches_again || is_atomic || is_volatile;
        match scope {
            Some(scope) if orders => self.ir.fence(scope),
            _ if fetches_again => self.ir.fence(Scope::System),
            _ => {}
        }
        op.ignore(is_hint);
        op.done()?;
        let stores = op.name == "st";
        let (mut place, registers);
        if stores {
            place = self.place(space)?;
            self.tokens.expect(',')?;
            registers = self.vector(|this| this.value(ty))?;
        } else {
            registers = self.vector(Self::destination)?;
            self.tokens.expect(',')?;
            place = self.place(space)?;
            if count > 1 && registers.contains(&place.base) {
                place.base = self.evaluate(place.base.width, &[place.base], integer::offset(0));
            }
        }
        if has_policy {
            self.source(Type::U64)?;
        }
        if registers.len() != count {
            return Err(self.at.malformed(format!("expected {count} values")));
        }
        let kind = match (stores, is_atomic, is_volatile) {
            (false, true, _) => AccessKind::AtomicRead,
            (true, true, _) => AccessKind::AtomicWrite,
            (false, _, true) => AccessKind::VolatileRead,
            (true, _, true) => AccessKind::VolatileWrite,
            (false, ..) => AccessKind::Read,
            (true, ..) => AccessKind::Write,
        };
        for (index, register) in registers.into_iter().enumerate() {
            let mut at = Transfer::scalar(place, size, kind);
            (at.align, at.class.scope) = (count * size, scope);
            let at = at.element(index, count);
            if stores {
                self.ir.emit(Op::Store {
                    to: at,
                    from: register,
                });
                continue;
            }
            self.ir.emit(Op::Load {
                to: register,
                from: at,
                polls,
            });
            // The register may be wider than the type.
            if let Type::Integer(int) = ty
                && int.is_signed()
                && size
                    < if register.width == Width::Narrow {
                        4
                    } else {
                        8
                    }
            {
                self.ir
                    .apply(register, &[register], integer::convert(int, int));
            }
        }
        Ok(())
    }

    pub fn atomic(&mut self, op: &mut Opcode) -> Parsed<()> {
        let (ty, space) = (op.ty()?, op.space());
        let name = op.choice(&[
            "add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas",
        ])?;
        let scope = op.scope().unwrap_or(Scope::Device);
        if op.one_of(&["acquire", "release", "acq_rel"]).is_some() {
            self.ir.fence(scope);
        }
        let has_policy = op.flag("L2::cache_hint");
        op.ignore(|word| is_hint(word) || ["relaxed", "noftz"].contains(&word));
        op.done()?;
        let update = update(name, ty, space).ok_or_else(|| op.unsupported())?;
        let mut old = Reg::SINK;
        if op.name == "atom" {
            old = self.destination()?;
            self.tokens.expect(',')?;
        }
        let mut at = Transfer::scalar(self.place(space)?, ty.bytes(), AccessKind::AtomicWrite);
        at.class.scope = Some(scope);
        let b = self.source(ty)?;
        let operands = [b, if name == "cas" { self.source(ty)? } else { b }];
        if has_policy {
            self.source(Type::U64)?;
        }
        self.ir.emit(Op::Atomic {
            old,
            at,
            operands,
            update,
            polls: old != Reg::SINK,
        });
        Ok(())
    }

    /// `cvta` and `isspacep`.
    pub fn address_space(&mut self, op: &mut Opcode) -> Parsed<()> {
        // Constant memory is global memory here, so the two cannot be told apart.
        let constant = op.name == "isspacep" && op.flag("const");
        let space = op
            .space()
            .filter(|_| !constant)
            .ok_or_else(|| op.unsupported())?;
        let from_generic = op.flag("to");
        op.ignore(|word| word == "u64");
        op.done()?;
        let start = window(space);
        if op.name == "isspacep" {
            return self.simple(Type::U64, move |[a]| (Space::of(a) == space).into());
        }
        let (to, [from]) = self.operands(Type::U64)?;
        match space == Space::Global || from_generic {
            true => self.ir.add(to, from, start.wrapping_neg()),
            false => {
                let generic = formula(move |[a]| start | a & 0xffff_ffff);
                self.ir.apply(
                    to,
                    &[from],
                    generic.linear(Linearity::Extension(Integer::new(32, false))),
                );
            }
        }
        Ok(())
    }
}

/// What an atomic operation makes of the old value and its operands.
fn update(name: &str, ty: Type, space: Option<Space>) -> Option<Formula> {
    Some(match (name, ty) {
        ("add", Type::Float(format) | Type::Pair(format)) => {
            let mut modifiers = Modifiers::plain(format);
            modifiers.ftz = format == Format::F32 && space != Some(Space::Shared);
            exact(Arithmetic::Add, ty, modifiers)
        }
        (_, Type::Integer(int)) => match name {
            "add" => integer::add(),
            "min" => integer::minimum(int),
            "max" => integer::maximum(int),
            "inc" => formula(move |[old, b]| if old >= b & int.mask { 0 } else { old + 1 }),
            "dec" => formula(move |[old, b]| old.wrapping_sub(1).min(b & int.mask)),
            "and" | "or" | "xor" => bitwise(name),
            "exch" => formula(|[_, b]| b),
            _ => integer::compare_exchange(int),
        },
        _ => return None,
    })
}
