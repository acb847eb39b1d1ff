//! Barriers, and operations across a work-group or a sub-group.
//!
//! A work-group is a block. A sub-group is a warp or an aligned part of one.

use super::arithmetic::exact;
use super::lowerer::{Lowerer, Registers, format_of, integer_of};

use crate::error::Parsed;
use crate::ir::float::{self, Modifiers};
use crate::ir::{
    self, Barrier, Exchange, Fold, Formula, Place, Prefix, Preset, Reg, Width, formula, integer,
};
use crate::number::{Arithmetic, Integer, Outcomes};
use crate::spirv::binary::Instruction;
use crate::spirv::types::{Scalar, Shape, Type};
use spirv::Op::{self, *};
use spirv::{GroupOperation, StorageClass};

/// The work-items that take part in an operation.
#[derive(Clone, Copy)]
enum Group {
    WorkGroup,
    /// With the mask of its members in the warp.
    SubGroup(Reg),
}

/// How a reduction or scan combines values of type `ty`, and its identity.
fn reduction(it: &Instruction, op: Op, ty: &Type) -> Parsed<Option<(Formula, u64)>> {
    let (int, format) = (|signed| integer_of(it, ty, signed), || format_of(it, ty));
    let least = |int: Integer| (integer::minimum(int), int.most() as u64);
    let greatest = |int: Integer| (integer::maximum(int), int.least() as u64);
    let extreme = |least| {
        let format = format()?;
        let identity = format.infinity() | if least { 0 } else { format.sign() };
        Parsed::Ok((
            float::extreme(
                Scalar::Float(format),
                Modifiers::plain(format),
                least,
                false,
            ),
            identity,
        ))
    };
    Ok(Some(match op {
        GroupIAdd | GroupNonUniformIAdd => (integer::add(), 0),
        GroupIMulKHR | GroupNonUniformIMul => (integer::multiply(), 1),
        GroupFAdd | GroupNonUniformFAdd => (exact(Arithmetic::Add, format()?), 0),
        GroupFMulKHR | GroupNonUniformFMul => {
            (exact(Arithmetic::Multiply, format()?), format()?.one())
        }
        GroupSMin | GroupNonUniformSMin => least(int(true)?),
        GroupUMin | GroupNonUniformUMin => least(int(false)?),
        GroupSMax | GroupNonUniformSMax => greatest(int(true)?),
        GroupUMax | GroupNonUniformUMax => greatest(int(false)?),
        GroupFMin | GroupNonUniformFMin => extreme(true)?,
        GroupFMax | GroupNonUniformFMax => extreme(false)?,
        GroupBitwiseAndKHR
        | GroupLogicalAndKHR
        | GroupNonUniformBitwiseAnd
        | GroupNonUniformLogicalAnd => (integer::and(), u64::MAX),
        GroupBitwiseOrKHR
        | GroupLogicalOrKHR
        | GroupNonUniformBitwiseOr
        | GroupNonUniformLogicalOr => (integer::or(), 0),
        GroupBitwiseXorKHR
        | GroupLogicalXorKHR
        | GroupNonUniformBitwiseXor
        | GroupNonUniformLogicalXor => (integer::xor(), 0),
        _ => return Ok(None),
    }))
}

impl Lowerer<'_> {
    /// Lowers `it` if it is such an operation, and says whether it was.
    pub fn group_operation(&mut self, it: &Instruction, op: Op) -> Parsed<bool> {
        match op {
            ControlBarrier | GroupWaitEvents => {
                if op == ControlBarrier {
                    self.memory_order(it, 1, false);
                }
                let (group, zero) = (self.group(it, 0)?, self.ir.constant(0));
                match group {
                    Group::WorkGroup => self.barrier(None),
                    Group::SubGroup(members) => {
                        _ = self.ir.exchange(zero, members, Exchange::Shuffle(zero))
                    }
                }
            }
            GroupAsyncCopy => self.group_copy(it)?,
            GroupAll | GroupNonUniformAll => self.fold_operand(it, 3, Fold::all(integer::and()))?,
            GroupAny | GroupNonUniformAny => self.fold_operand(it, 3, Fold::all(integer::or()))?,
            GroupBroadcast if matches!(self.group(it, 2)?, Group::WorkGroup) => {
                self.broadcast(it)?
            }
            GroupBroadcast
            | GroupNonUniformBroadcast
            | GroupNonUniformBroadcastFirst
            | GroupNonUniformShuffle
            | GroupNonUniformShuffleXor
            | GroupNonUniformShuffleUp
            | GroupNonUniformShuffleDown
            | GroupNonUniformRotateKHR
            | GroupNonUniformAllEqual => self.shuffle(it, op)?,
            SubgroupShuffleINTEL
            | SubgroupShuffleXorINTEL
            | SubgroupShuffleUpINTEL
            | SubgroupShuffleDownINTEL => self.intel_shuffle(it, op)?,
            SubgroupBlockReadINTEL | SubgroupBlockWriteINTEL => {
                self.block_transfer(it, op == SubgroupBlockWriteINTEL)?
            }
            GroupNonUniformElect
            | GroupNonUniformBallot
            | GroupNonUniformInverseBallot
            | GroupNonUniformBallotBitExtract
            | GroupNonUniformBallotBitCount
            | GroupNonUniformBallotFindLSB
            | GroupNonUniformBallotFindMSB => self.ballot(it, op)?,
            _ => {
                let Ok(ty) = self.outline.result_type(it) else {
                    return Ok(false);
                };
                let Some((combine, identity)) = reduction(it, op, ty)? else {
                    return Ok(false);
                };
                let over = match GroupOperation::from_u32(it.word(3)?) {
                    Some(GroupOperation::Reduce | GroupOperation::ClusteredReduce) => Prefix::All,
                    Some(GroupOperation::InclusiveScan) => Prefix::Inclusive,
                    Some(GroupOperation::ExclusiveScan) => Prefix::Exclusive(identity),
                    _ => return Err(it.at.unsupported("partitioned group operations")),
                };
                self.fold_operand(it, 4, Fold { combine, over })?;
            }
        }
        Ok(true)
    }

    /// The group that the scope at operand `index` names. A non-uniform operation involves only
    /// the work-items that reach it together.
    fn group(&mut self, it: &Instruction, index: usize) -> Parsed<Group> {
        match self
            .known(it, index)
            .and_then(|scope| spirv::Scope::from_u32(scope as u32))
        {
            Some(spirv::Scope::Workgroup) => Ok(Group::WorkGroup),
            Some(spirv::Scope::Subgroup) if it.name().contains("NonUniform") => {
                Ok(Group::SubGroup(self.active(self.sub_group_size)))
            }
            Some(spirv::Scope::Subgroup) => Ok(Group::SubGroup(self.segment(self.sub_group_size))),
            _ => Err(it
                .at
                .unsupported(format!("{} beyond a work-group", it.name()))),
        }
    }

    fn sub_group(&mut self, it: &Instruction) -> Parsed<Reg> {
        match self.group(it, 2)? {
            Group::SubGroup(members) => Ok(members),
            Group::WorkGroup => Err(it
                .at
                .unsupported(format!("{} across a work-group", it.name()))),
        }
    }

    /// The mask of the `size` lanes around this one. `size` is a power of two.
    fn segment(&mut self, size: u64) -> Reg {
        if size == 32 {
            return self.ir.constant(u32::MAX.into());
        }
        let thread = self.flat_thread();
        self.narrow(
            &[thread],
            formula(move |[thread]| ((1 << size) - 1) << ((thread % 32) & !(size - 1))),
        )
    }

    fn active(&mut self, size: u64) -> Reg {
        let masks = [self.ir.register(Width::Narrow), self.segment(size)];
        self.ir.emit(ir::Op::ActiveMask(masks[0]));
        self.narrow(&masks, integer::and())
    }

    fn barrier(&mut self, fold: Option<(Reg, Reg, Fold)>) {
        let id = self.ir.constant(0);
        self.ir.emit(ir::Op::Barrier(Barrier {
            id,
            threads: None,
            waits: true,
            fold,
        }));
    }

    fn fold(&mut self, group: Group, to: Reg, value: Reg, fold: Fold) {
        match group {
            Group::WorkGroup => self.barrier(Some((to, value, fold))),
            Group::SubGroup(members) => {
                let result = self.ir.exchange(value, members, Exchange::Fold(fold));
                self.ir.copy(to, result);
            }
        }
    }

    /// Folds operand `index`. An operand after it is the size of a cluster.
    fn fold_operand(&mut self, it: &Instruction, index: usize, fold: Fold) -> Parsed<()> {
        let group = match self.known(it, index + 1) {
            Some(size) if size.is_power_of_two() => {
                Group::SubGroup(self.active(size.min(self.sub_group_size)))
            }
            _ if it.id(index + 1).is_ok() => return Err(it.malformed("a wrong cluster size")),
            _ => self.group(it, 2)?,
        };
        let values = self.operand(it, index)?.registers;
        for (to, value) in self.result(it)?.into_iter().zip(values) {
            self.fold(group, to, value, fold.clone());
        }
        Ok(())
    }

    /// Across a work-group: every work-item but the one that is named offers zero.
    fn broadcast(&mut self, it: &Instruction) -> Parsed<()> {
        let (values, id) = (
            self.operand(it, 3)?.registers,
            self.operand(it, 4)?.registers,
        );
        let (zero, mut is_named) = (self.ir.constant(0), self.ir.constant(1));
        for (axis, &wanted) in id.iter().enumerate().take(3) {
            let own = self.ir.preset(if id.len() == 1 {
                Preset::FlatThread
            } else {
                Preset::Thread(axis)
            });
            is_named = self.narrow(
                &[is_named, own, wanted],
                formula(|[so_far, own, wanted]| so_far & u64::from(own as u32 == wanted as u32)),
            );
        }
        for (to, value) in self.result(it)?.into_iter().zip(values) {
            let offer = self
                .ir
                .derive(to.width, &[value, zero, is_named], integer::select());
            self.fold(Group::WorkGroup, to, offer, Fold::all(integer::or()));
        }
        Ok(())
    }

    /// What the work-item at `lane` of this sub-group, modulo its size, holds in `values`.
    fn read_lane(&mut self, values: &[Reg], lane: Reg, members: Reg) -> Registers {
        let (thread, within) = (self.flat_thread(), self.sub_group_size - 1);
        let source = self.narrow(
            &[thread, lane],
            formula(move |[thread, lane]| thread & !within | lane & within),
        );
        values
            .iter()
            .map(|&value| self.ir.exchange(value, members, Exchange::Shuffle(source)))
            .collect()
    }

    fn shuffle(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let (members, value, own) = (self.sub_group(it)?, self.operand(it, 3)?, self.lane());
        let lane = if matches!(op, GroupNonUniformBroadcastFirst | GroupNonUniformAllEqual) {
            self.narrow(
                &[members],
                formula(|[members]| members.trailing_zeros().into()),
            )
        } else {
            let within = self.known(it, 5).unwrap_or(32).wrapping_sub(1);
            let lane = match op {
                GroupNonUniformShuffleXor => integer::xor(),
                GroupNonUniformShuffleUp => integer::subtract(),
                GroupNonUniformShuffleDown => integer::add(),
                GroupNonUniformRotateKHR => {
                    formula(move |[own, delta]| own & !within | own.wrapping_add(delta) & within)
                }
                _ => formula(|[_, id]| id),
            };
            let operands = [own, self.scalar(it, 4)?];
            self.narrow(&operands, lane)
        };
        let (read, result) = (
            self.read_lane(&value.registers, lane, members),
            self.result(it)?,
        );
        if op != GroupNonUniformAllEqual {
            return self.copy(&result, read);
        }
        let equals = match format_of(it, value.ty) {
            Ok(format) => float::compare(Modifiers::plain(format), Outcomes::EQUAL),
            Err(_) => integer::compare(integer_of(it, value.ty, false)?, Outcomes::EQUAL),
        };
        let mut same = self.ir.constant(1);
        for (own, first) in value.registers.into_iter().zip(read) {
            let equal = self.narrow(&[own, first], equals.clone());
            same = self.narrow(&[same, equal], integer::and());
        }
        for to in result {
            self.fold(
                Group::SubGroup(members),
                to,
                same,
                Fold::all(integer::and()),
            );
        }
        Ok(())
    }

    /// Shuffling up or down reads from two values, as if one followed the other.
    fn intel_shuffle(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let (size, count) = (
            self.sub_group_size,
            1 + usize::from(matches!(
                op,
                SubgroupShuffleUpINTEL | SubgroupShuffleDownINTEL
            )),
        );
        let (values, operands) = (
            self.operands(it, 2, count)?,
            [self.lane(), self.scalar(it, 2 + count)?],
        );
        let position = match op {
            SubgroupShuffleXorINTEL => integer::xor(),
            SubgroupShuffleDownINTEL => integer::add(),
            SubgroupShuffleUpINTEL => {
                formula(move |[own, delta]| own.wrapping_add(size).wrapping_sub(delta))
            }
            _ => formula(|[_, id]| id),
        };
        let (position, members) = (self.narrow(&operands, position), self.active(size));
        let mut read: Vec<_> = values
            .iter()
            .map(|value| self.read_lane(value, position, members))
            .collect();
        let result = self.result(it)?;
        if count == 1 {
            return self.each(&result, &read, &integer::offset(0));
        }
        let is_first = self.narrow(
            &[position],
            formula(move |[position]| (position & size == 0).into()),
        );
        read.push(Registers::from_slice(&[is_first]));
        self.each(&result, &read, &integer::select())
    }

    /// Component `k` of a work-item lies `k` sub-groups after its own element.
    fn block_transfer(&mut self, it: &Instruction, writes: bool) -> Parsed<()> {
        let (start, ty, registers) = if writes {
            let value = self.operand(it, 1)?;
            (self.scalar(it, 0)?, value.ty, value.registers)
        } else {
            (
                self.scalar(it, 2)?,
                self.outline.result_type(it)?,
                self.result(it)?,
            )
        };
        let (size, lane) = (
            ty.component()
                .ok_or_else(|| it.malformed("no vector"))?
                .bytes(),
            self.lane(),
        );
        let lane = self.with_constant(integer::and(), lane, 31);
        let own = self.step(start, lane, size);
        for (index, register) in (0..).zip(registers) {
            let place = Place::new(None, own, index * self.sub_group_size * size as u64);
            if writes {
                self.ir.store(place, register, size)
            } else {
                self.ir.load(register, place, size)
            }
        }
        Ok(())
    }

    /// A sub-group has at most 32 work-items, so only the first word of a ballot has any bits.
    fn ballot(&mut self, it: &Instruction, op: Op) -> Parsed<()> {
        let (size, zero, lane) = (self.sub_group_size, self.ir.constant(0), self.lane());
        if matches!(op, GroupNonUniformElect | GroupNonUniformBallot) {
            let (members, thread) = (self.sub_group(it)?, self.flat_thread());
            if op == GroupNonUniformElect {
                let is_first = formula(|[members, thread]| {
                    (u64::from(members.trailing_zeros()) == thread % 32).into()
                });
                let is_first = self.narrow(&[members, thread], is_first);
                return self.define(it, [is_first]);
            }
            let predicate = self.scalar(it, 3)?;
            let in_warp = self.ir.ballot(predicate, members);
            let ballot = self.narrow(
                &[in_warp, thread],
                formula(move |[bits, thread]| bits >> ((thread % 32) & !(size - 1))),
            );
            return self.define(it, [ballot, zero, zero, zero]);
        }
        let counts = op == GroupNonUniformBallotBitCount;
        let ballot = self
            .operand(it, 3 + usize::from(counts))?
            .registers
            .first()
            .copied()
            .unwrap_or(zero);
        let lane = if op == GroupNonUniformBallotBitExtract {
            self.scalar(it, 4)?
        } else {
            lane
        };
        let function: fn(u64, u64) -> u64 = match (op, GroupOperation::from_u32(it.word(3)?)) {
            (GroupNonUniformBallotFindLSB, _) => |bits, _| bits.trailing_zeros().into(),
            (GroupNonUniformBallotFindMSB, _) => |bits, _| bits.checked_ilog2().unwrap_or(0).into(),
            _ if !counts => |bits, lane| bits >> lane,
            (_, Some(GroupOperation::InclusiveScan)) => {
                |bits, lane| (bits & ((2 << lane) - 1)).count_ones().into()
            }
            (_, Some(GroupOperation::ExclusiveScan)) => {
                |bits, lane| (bits & ((1 << lane) - 1)).count_ones().into()
            }
            _ => |bits, _| bits.count_ones().into(),
        };
        let (operands, result) = (
            [ballot, lane].map(|register| Registers::from_slice(&[register])),
            self.result(it)?,
        );
        self.each(
            &result,
            &operands,
            &formula(move |[bits, lane]| function(bits & ((1 << size) - 1), lane % 32)),
        )
    }

    /// `OpGroupAsyncCopy`. The work-items share the elements out, and waiting for them is a barrier.
    fn group_copy(&mut self, it: &Instruction) -> Parsed<()> {
        let (first, step) = match self.group(it, 2)? {
            Group::WorkGroup => (self.flat_thread(), self.work_group_items()),
            Group::SubGroup(_) => (self.lane(), self.ir.constant(self.sub_group_size)),
        };
        let (to, from, pointer) = (
            self.scalar(it, 3)?,
            self.scalar(it, 4)?,
            self.operand(it, 3)?.ty,
        );
        let (count, stride) = (self.extended(it, 5, false)?, self.extended(it, 6, false)?);
        let ty = self.outline.pointee(it, pointer)?;
        let gathers = matches!(
            pointer.shape,
            Shape::Pointer {
                class: Some(StorageClass::Workgroup),
                ..
            }
        );
        let index = self.with_constant(integer::and(), first, u32::MAX.into());
        let elements = self.ir.begin_loop(index, count);
        let strided = self.wide(&[index, stride], integer::multiply());
        let (written, read) = if gathers {
            (index, strided)
        } else {
            (strided, index)
        };
        let [to, from] = [
            self.step(to, written, ty.size),
            self.step(from, read, ty.size),
        ]
        .map(Place::generic);
        self.ir.copy_known_bytes(to, from, ty.size as u64);
        self.ir.end_loop(elements, index, step);
        let event = self.ir.constant(1);
        self.define(it, [event])
    }
}
