//! Constants, as far as they are known without running anything.

use super::binary::{Binary, Id, Instruction};
use super::types::{Shape, Type, Types};
use crate::error::Parsed;
use crate::variable::{Pointer, Variable};
use crate::{Location, limits};
use rustc_hash::FxHashMap;
use spirv::Op;

#[derive(Clone, Copy, Debug)]
pub enum Constant {
    /// The bits of a scalar.
    Number(u64),
    /// A place in one of the module's [`Variable`]s.
    Address { variable: usize, offset: u64 },
    /// A null or undefined value of any type.
    Zeros,
    /// The index of the instruction that lists its parts.
    Composite(usize),
}

#[derive(Debug, Default)]
pub struct Constants {
    known: FxHashMap<Id, Constant>,
    /// The initial bytes and values that the module's variables have taken.
    written: usize,
}

impl Constants {
    pub fn insert(&mut self, id: Id, constant: Constant) {
        self.known.insert(id, constant);
    }

    pub fn get(&self, id: Id) -> Option<Constant> {
        self.known.get(&id).copied()
    }

    pub fn number(&self, id: Id) -> Option<u64> {
        match self.get(id)? {
            Constant::Number(number) => Some(number),
            Constant::Zeros => Some(0),
            _ => None,
        }
    }

    /// Evaluates an `OpSpecConstantOp` that casts an address or steps into it. `base` is the type
    /// of its first operand.
    pub fn address(&self, it: &Instruction, base: &Type, types: &Types) -> Option<Constant> {
        let Constant::Address {
            variable,
            mut offset,
        } = self.get(it.id(3).ok()?)?
        else {
            return None;
        };
        match (Op::from_u32(it.word(2).ok()?)?, &base.shape) {
            (Op::Bitcast | Op::PtrCastToGeneric | Op::GenericCastToPtr | Op::ConvertPtrToU, _) => {}
            (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, &Shape::Pointer { pointee, .. }) => {
                let (mut ty, mut indices) = (&**types.named(it, pointee).ok()?, it.ids(4));
                offset =
                    offset.wrapping_add(self.number(indices.next()?)?.wrapping_mul(ty.size as u64));
                for index in indices {
                    let part = ty.part(self.number(index)? as usize)?;
                    (ty, offset) = (
                        part.ty.unwrap_or(ty),
                        offset.wrapping_add(part.offset as u64),
                    );
                }
            }
            _ => return None,
        }
        Some(Constant::Address { variable, offset })
    }

    /// Makes the constant `id` the initial value of `variable`, whose type is `ty`.
    pub fn initialise(
        &mut self,
        binary: &Binary,
        variable: &mut Variable,
        ty: &Type,
        id: Id,
        at: Location,
    ) -> Parsed<()> {
        // A type, which is `None` for a component of a vector, a size, an offset and a value.
        let mut parts = vec![(Some(ty), ty.size, 0, id)];
        while let Some((ty, size, offset, id)) = parts.pop() {
            let is_scalar =
                ty.is_none_or(|ty| matches!(ty.shape, Shape::Scalar(_) | Shape::Pointer { .. }));
            let bits = match (self.get(id), ty) {
                (Some(Constant::Zeros), _) => continue,
                (Some(Constant::Number(bits)), _) if is_scalar => bits,
                (
                    Some(Constant::Address {
                        variable: target,
                        offset: into,
                    }),
                    _,
                ) if is_scalar => {
                    variable.pointers.push(Pointer {
                        at: offset,
                        size,
                        variable: target,
                        offset: into,
                        shift: 0,
                    });
                    0
                }
                (Some(Constant::Composite(index)), Some(ty)) => {
                    let composite = binary.get(index);
                    self.spend(composite.operands.len(), at)?;
                    let component = ty.component().map_or(0, |scalar| scalar.bytes());
                    for (index, id) in composite.ids(2).enumerate() {
                        let part = ty
                            .part(index)
                            .ok_or_else(|| composite.malformed("too many parts"))?;
                        parts.push((
                            part.ty,
                            part.ty.map_or(component, |ty| ty.size),
                            offset + part.offset,
                            id,
                        ));
                    }
                    continue;
                }
                _ => return Err(at.unsupported("a computed initial value")),
            };
            let missing = (offset + size).saturating_sub(variable.initial.len());
            self.spend(missing, at)?;
            variable.initial.resize(variable.initial.len() + missing, 0);
            variable.initial[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        Ok(())
    }

    /// Constants can name one another many times over, so a small module can describe a huge value.
    fn spend(&mut self, amount: usize, at: Location) -> Parsed<()> {
        self.written = at.within(
            self.written + amount,
            limits::INITIAL_BYTES,
            "bytes of initial values",
        )?;
        Ok(())
    }
}
