//! Sends each instruction to its lowering.

use super::lowerer::Lowerer;
use crate::error::Parsed;
use crate::ir::{self, Width};
use crate::spirv::binary::Instruction;
use crate::spirv::outline::InstructionSet;
use spirv::Op::*;

impl Lowerer<'_> {
    pub fn is_debug_information(&self, it: &Instruction) -> bool {
        matches!(
            self.outline.set_of(it),
            Ok(InstructionSet::Debug { .. } | InstructionSet::Ignored)
        )
    }

    pub fn instruction(&mut self, it: &Instruction) -> Parsed<()> {
        let op = it.op().ok_or_else(|| it.unsupported())?;
        match op {
            // Hints. A phi gets its values on the edges that lead to it.
            Nop
            | Phi
            | LoopMerge
            | SelectionMerge
            | LoopControlINTEL
            | LifetimeStart
            | LifetimeStop
            | AssumeTrueKHR
            | SubgroupBlockPrefetchINTEL => Ok(()),
            ExtInst | ExtInstWithForwardRefsKHR => match self.outline.set_of(it)? {
                InstructionSet::OpenCl => self.opencl(it),
                InstructionSet::Unsupported(name) => Err(it.at.unsupported(name)),
                InstructionSet::Debug { .. } | InstructionSet::Ignored => Ok(()),
            },
            FunctionCall => self.call(it),
            Undef => self.result(it).map(drop),
            CopyObject | CopyLogical | ExpectKHR | ArithmeticFenceEXT | PtrCastToGeneric
            | GenericCastToPtr => self.alias(it),
            Bitcast => self.bitcast(it),
            CompositeConstruct => self.construct(it),
            CompositeExtract | CompositeInsert => self.composite_part(it),
            VectorShuffle => self.vector_shuffle(it),
            VectorExtractDynamic | VectorInsertDynamic => self.dynamic_component(it),
            Variable => self.private_variable(it),
            AccessChain | InBoundsAccessChain => self.access_chain(it, false),
            PtrAccessChain | InBoundsPtrAccessChain => self.access_chain(it, true),
            Load => self.load(it),
            Store => self.store(it),
            CopyMemory | CopyMemorySized => self.copy_memory(it),
            GenericCastToPtrExplicit | GenericPtrMemSemantics | PtrDiff => {
                self.pointer_query(it, op)
            }
            MemoryBarrier => {
                self.memory_order(it, 0, true);
                Ok(())
            }
            AtomicLoad | AtomicStore | AtomicFlagClear => self.atomic_transfer(it, op),
            AtomicExchange
            | AtomicCompareExchange
            | AtomicCompareExchangeWeak
            | AtomicIIncrement
            | AtomicIDecrement
            | AtomicIAdd
            | AtomicISub
            | AtomicSMin
            | AtomicUMin
            | AtomicSMax
            | AtomicUMax
            | AtomicAnd
            | AtomicOr
            | AtomicXor
            | AtomicFlagTestAndSet
            | AtomicFAddEXT
            | AtomicFMinEXT
            | AtomicFMaxEXT => self.atomic_update(it, op),
            ReadClockKHR => {
                let clock = self.ir.register(Width::Wide);
                self.ir.emit(ir::Op::ReadClock(clock));
                let result = self.result(it)?;
                for (shift, to) in [0, 32].into_iter().zip(result) {
                    self.ir.compute(to, [clock], move |[clock]| clock >> shift);
                }
                Ok(())
            }
            Dot | Any | All => self.across_components(it, op),
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended => {
                self.extended_arithmetic(it, op)
            }
            ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic => self.shift(it, op),
            _ if self.group_operation(it, op)? => Ok(()),
            _ => {
                let formula = self.arithmetic(it, op)?;
                self.componentwise(it, 2, formula)
            }
        }
    }
}
