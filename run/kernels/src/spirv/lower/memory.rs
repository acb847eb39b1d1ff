//! Variables, pointers, loads, stores and atomics.

use super::lowerer::{Lowerer, Registers, format_of, integer_of};
use crate::error::Parsed;
use crate::ir::float::{self, Modifiers};
use crate::ir::{self, Place, Reg, Transfer, Width, formula, integer, window};
use crate::number::{Arithmetic, Integer};
use crate::spirv::binary::Instruction;
use crate::spirv::types::{Scalar, Shape, Type};
use crate::{AccessKind, Scope, Space, limits};
use spirv::{Decoration, MemoryAccess, MemorySemantics, Op, StorageClass};

/// The memory operands of a load or a store.
#[derive(Default)]
pub struct Manner {
    is_volatile: bool,
    /// The scope, if the access is atomic.
    scope: Option<Scope>,
    align: Option<usize>,
}

impl Manner {
    fn read(operands: &[u32]) -> Self {
        let flags = MemoryAccess::from_bits_retain(operands.first().copied().unwrap_or(0));
        let align = operands
            .get(1)
            .filter(|_| flags.contains(MemoryAccess::ALIGNED));
        Self {
            is_volatile: flags.contains(MemoryAccess::VOLATILE),
            scope: None,
            align: align.map(|&align| align as usize),
        }
    }

    /// The access to scalar `index` of a value at `address`.
    fn transfer(
        &self,
        ty: &Type,
        index: usize,
        (offset, scalar): (usize, Scalar),
        address: Reg,
        writes: bool,
    ) -> Transfer {
        let kinds = match self {
            Self { scope: Some(_), .. } => [AccessKind::AtomicRead, AccessKind::AtomicWrite],
            Self {
                is_volatile: true, ..
            } => [AccessKind::VolatileRead, AccessKind::VolatileWrite],
            _ => [AccessKind::Read, AccessKind::Write],
        };
        let is_vector = matches!(ty.shape, Shape::Vector(..));
        let place = Place::new(None, address, if is_vector { 0 } else { offset as u64 });
        let mut at = Transfer::scalar(place, scalar.bytes(), kinds[usize::from(writes)]);
        // In a packed structure, a scalar is less aligned than its size.
        at.align = 1 << (at.size | offset | self.align.unwrap_or(ty.align)).trailing_zeros();
        at.class.scope = self.scope;
        if is_vector {
            at.element(index, ty.scalars)
        } else {
            at
        }
    }
}

impl Lowerer<'_> {
    /// Reserves shared or local memory for what the result of `it` points to, and gives its address.
    pub fn reserve(&mut self, it: &Instruction, space: Space) -> Parsed<Reg> {
        let ty = self.outline.pointee(it, self.outline.result_type(it)?)?;
        let stated = self
            .outline
            .decoration(it.id(1)?, Decoration::Alignment)
            .map(|it| it.word(2))
            .transpose()?;
        self.reserve_bytes(space, ty.size, ty.align.max(stated.unwrap_or(1) as usize))
    }

    pub fn reserve_bytes(&mut self, space: Space, size: usize, align: usize) -> Parsed<Reg> {
        let (used, limit, what) = match space {
            Space::Shared => (
                &mut self.ir.program.shared_bytes,
                limits::SHARED_BYTES,
                "bytes of local memory",
            ),
            _ => (
                &mut self.private_bytes,
                limits::LOCAL_BYTES,
                "bytes of private memory",
            ),
        };
        let offset = used.next_multiple_of(align);
        *used = self.ir.at.within(offset + size, limit, what)?;
        Ok(self.ir.constant(window(space) + offset as u64))
    }

    pub fn private_variable(&mut self, it: &Instruction) -> Parsed<()> {
        let address = self.reserve(it, Space::Local)?;
        if let Ok(initial) = it.id(3) {
            let initial = self.value(it, initial)?;
            self.store_value(address, initial.ty, &initial.registers, &Manner::default())?;
        }
        self.define(it, [address])
    }

    /// The first index steps over whole elements if the chain `has_element`.
    pub fn access_chain(&mut self, it: &Instruction, has_element: bool) -> Parsed<()> {
        let (mut address, base) = (self.scalar(it, 2)?, self.operand(it, 2)?.ty);
        let (mut ty, mut offset) = (self.outline.pointee(it, base)?, 0u64);
        let (builtin, mut is_constant) = (self.builtins.get(&it.id(2)?).copied(), true);
        for index in 3..it.operands.len() {
            let known = self.known(it, index);
            let stride = match &ty.shape {
                _ if has_element && index == 3 => ty.size,
                Shape::Vector(scalar, _) => scalar.bytes(),
                Shape::Array(element, _) => {
                    ty = element;
                    ty.size
                }
                shape => {
                    let members = if let Shape::Struct(members) = shape {
                        &members[..]
                    } else {
                        &[]
                    };
                    let member = known.and_then(|index| members.get(index as usize));
                    let (start, member) =
                        member.ok_or_else(|| it.malformed("an index out of range"))?;
                    (ty, offset) = (member, offset.wrapping_add(*start as u64));
                    continue;
                }
            };
            if let Some(bits) = known {
                let int = integer_of(it, self.operand(it, index)?.ty, true)?;
                offset = offset.wrapping_add(int.extend(bits).wrapping_mul(stride as u64));
            } else {
                let index = self.extended(it, index, true)?;
                (address, is_constant) = (self.step(address, index, stride), false);
            }
        }
        match builtin {
            Some((builtin, start)) if is_constant => {
                _ = self
                    .builtins
                    .insert(it.id(1)?, (builtin, start.wrapping_add(offset)))
            }
            Some(_) => {
                return Err(it
                    .at
                    .unsupported("a computed index into a built-in variable"));
            }
            None if offset != 0 => address = self.wide(&[address], integer::offset(offset)),
            None => {}
        }
        self.define(it, [address])
    }

    pub fn load(&mut self, it: &Instruction) -> Parsed<()> {
        let address = self.scalar(it, 2)?;
        if let Some(&(builtin, offset)) = self.builtins.get(&it.id(2)?) {
            return self.load_builtin(it, builtin, offset);
        }
        let result = self.result(it)?;
        self.load_value(
            &result,
            self.outline.result_type(it)?,
            address,
            &Manner::read(it.rest(3)),
        )
    }

    pub fn store(&mut self, it: &Instruction) -> Parsed<()> {
        let (address, value) = (self.scalar(it, 0)?, self.operand(it, 1)?);
        self.store_value(
            address,
            value.ty,
            &value.registers,
            &Manner::read(it.rest(2)),
        )
    }

    pub fn load_value(
        &mut self,
        registers: &[Reg],
        ty: &Type,
        address: Reg,
        manner: &Manner,
    ) -> Parsed<()> {
        for (index, (scalar, &to)) in self.scalars(ty)?.into_iter().zip(registers).enumerate() {
            let from = manner.transfer(ty, index, scalar, address, false);
            self.ir.emit(ir::Op::Load {
                to,
                from,
                polls: !from.class.kind.is_plain(),
            });
        }
        Ok(())
    }

    pub fn store_value(
        &mut self,
        address: Reg,
        ty: &Type,
        registers: &[Reg],
        manner: &Manner,
    ) -> Parsed<()> {
        for (index, (scalar, &register)) in self.scalars(ty)?.into_iter().zip(registers).enumerate()
        {
            // The bits of a register above those of its type are garbage.
            let from = match scalar.1.bits() {
                8 | 16 | 32 | 64 => register,
                bits => self.with_constant(integer::and(), register, u64::MAX >> (64 - bits)),
            };
            let to = manner.transfer(ty, index, scalar, address, true);
            self.ir.emit(ir::Op::Store { to, from });
        }
        Ok(())
    }

    pub fn copy_memory(&mut self, it: &Instruction) -> Parsed<()> {
        let [to, from] = [self.scalar(it, 0)?, self.scalar(it, 1)?].map(Place::generic);
        if it.op() == Some(Op::CopyMemory) {
            let pointer = self.operand(it, 0)?.ty;
            self.ir
                .copy_known_bytes(to, from, self.outline.pointee(it, pointer)?.size as u64);
        } else if let Some(size) = self.known(it, 2) {
            self.ir.copy_known_bytes(to, from, size);
        } else {
            let size = self.extended(it, 2, false)?;
            self.ir.copy_bytes(to, from, size);
        }
        Ok(())
    }

    pub fn pointer_query(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let class_of = |address| match Space::of(address) {
            Space::Global => StorageClass::CrossWorkgroup,
            Space::Shared => StorageClass::Workgroup,
            Space::Local | Space::Parameter => StorageClass::Function,
        };
        let query = match op {
            Op::PtrDiff => {
                let pointer = self.operand(it, 2)?.ty;
                let size = self.outline.pointee(it, pointer)?.size.max(1) as i64;
                formula(move |[a, b]| (a.wrapping_sub(b) as i64 / size) as u64)
            }
            Op::GenericCastToPtrExplicit => {
                let class = it.word(3)?;
                formula(move |[address]| {
                    if class_of(address) as u32 == class {
                        address
                    } else {
                        0
                    }
                })
            }
            _ => formula(move |[address]| match class_of(address) {
                StorageClass::Workgroup => MemorySemantics::WORKGROUP_MEMORY.bits().into(),
                _ => MemorySemantics::CROSS_WORKGROUP_MEMORY.bits().into(),
            }),
        };
        self.componentwise(it, 2, query)
    }

    /// Reads the scope at operand `index` and the semantics after it, and notes a fence if they
    /// order anything. What is not a constant, as in unoptimised code, may be the strongest.
    pub fn memory_order(&mut self, it: &Instruction, index: usize, is_fence: bool) -> Scope {
        let scope = match self
            .known(it, index)
            .map(|scope| spirv::Scope::from_u32(scope as u32))
        {
            None | Some(Some(spirv::Scope::CrossDevice)) => Scope::System,
            Some(Some(spirv::Scope::Device | spirv::Scope::QueueFamily)) => Scope::Device,
            Some(_) => Scope::Block,
        };
        let ordering = MemorySemantics::ACQUIRE
            | MemorySemantics::RELEASE
            | MemorySemantics::ACQUIRE_RELEASE
            | MemorySemantics::SEQUENTIALLY_CONSISTENT;
        if is_fence
            || self
                .known(it, index + 1)
                .is_none_or(|bits| bits as u32 & ordering.bits() != 0)
        {
            self.ir.fence(scope);
        }
        scope
    }

    /// An atomic load or store.
    pub fn atomic_transfer(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let first = if op == Op::AtomicLoad { 2 } else { 0 };
        let (address, pointer) = (self.scalar(it, first)?, self.operand(it, first)?.ty);
        let ty = self.outline.pointee(it, pointer)?;
        let manner = Manner {
            scope: Some(self.memory_order(it, first + 1, false)),
            ..Manner::default()
        };
        let value = match op {
            Op::AtomicLoad => {
                let result = self.result(it)?;
                return self.load_value(&result, self.outline.result_type(it)?, address, &manner);
            }
            Op::AtomicStore => self.operand(it, 3)?.registers,
            _ => Registers::from_slice(&[self.ir.constant(0)]),
        };
        self.store_value(address, ty, &value, &manner)
    }

    pub fn atomic_update(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let (address, pointer) = (self.scalar(it, 2)?, self.operand(it, 2)?.ty);
        let ty = if op == Op::AtomicFlagTestAndSet {
            self.outline.pointee(it, pointer)?
        } else {
            self.outline.result_type(it)?
        };
        let (Some(scalar), 1) = (ty.component(), ty.scalars) else {
            return Err(it.at.unsupported("atomic operations on vectors"));
        };
        let int = |signed| integer_of(it, ty, signed);
        let modifiers = || format_of(it, ty).map(Modifiers::plain);
        let update = match op {
            Op::AtomicExchange | Op::AtomicFlagTestAndSet => formula(|[_, new]| new),
            Op::AtomicIAdd | Op::AtomicIIncrement => integer::add(),
            Op::AtomicISub | Op::AtomicIDecrement => integer::subtract(),
            Op::AtomicSMin | Op::AtomicUMin => integer::minimum(int(op == Op::AtomicSMin)?),
            Op::AtomicSMax | Op::AtomicUMax => integer::maximum(int(op == Op::AtomicSMax)?),
            Op::AtomicAnd => integer::and(),
            Op::AtomicOr => integer::or(),
            Op::AtomicXor => integer::xor(),
            Op::AtomicFAddEXT => float::exact(Arithmetic::Add, scalar, modifiers()?),
            Op::AtomicFMinEXT | Op::AtomicFMaxEXT => {
                float::extreme(scalar, modifiers()?, op == Op::AtomicFMinEXT, false)
            }
            _ => integer::compare_exchange(Integer::new(scalar.bits(), false)),
        };
        let operands = match op {
            Op::AtomicIIncrement | Op::AtomicIDecrement | Op::AtomicFlagTestAndSet => {
                [self.ir.constant(1); 2]
            }
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                [self.scalar(it, 7)?, self.scalar(it, 6)?]
            }
            _ => [self.scalar(it, 5)?; 2],
        };
        let manner = Manner {
            scope: Some(self.memory_order(it, 3, false)),
            ..Manner::default()
        };
        let (at, mut old) = (
            manner.transfer(ty, 0, (0, scalar), address, true),
            self.ir.register(Width::of_bytes(ty.size)),
        );
        self.ir.emit(ir::Op::Atomic {
            old,
            at,
            operands,
            update,
            polls: true,
        });
        if op == Op::AtomicFlagTestAndSet {
            old = self.narrow(&[old], formula(|[old]| (old as u32 != 0).into()));
        }
        self.define(it, [old])
    }
}
