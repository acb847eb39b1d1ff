//! Functions, with their parameters, basic blocks and calls.

use super::lowerer::{Callee, Lowerer, Registers, integer_of};
use crate::error::Parsed;
use crate::ir::{self, Label, Parameter, ParameterKind, Place, Table, Width, integer, window};
use crate::number::Outcomes;
use crate::spirv::binary::{Id, Instruction};
use crate::spirv::order::order;
use crate::spirv::types::Shape;
use crate::{ParseError, Space, limits};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Op, StorageClass};

struct BasicBlock<'a> {
    id: Id,
    /// From its label to its terminator.
    instructions: &'a [Instruction<'a>],
    phis: Vec<(Instruction<'a>, Registers)>,
    label: Label,
    is_lowered: bool,
    /// Where the threads that go round its loop again meet first, if it is a loop's header.
    latch: Option<Label>,
}

/// The function being lowered.
struct Function<'a> {
    blocks: Vec<BasicBlock<'a>>,
    indices: FxHashMap<Id, usize>,
    /// `None` for the kernel.
    callee: Option<Callee>,
}

impl Function<'_> {
    fn index(&self, it: &Instruction, id: Id) -> Parsed<usize> {
        self.indices
            .get(&id)
            .copied()
            .ok_or_else(|| it.malformed(&format!("{id} for a label")))
    }
}

impl Lowerer<'_> {
    pub fn function(&mut self, id: Id, is_kernel: bool) -> Parsed<()> {
        let all: Vec<_> = self.outline.function(id, self.ir.at)?.collect();
        self.ir.at = all[0].at;
        if !all.iter().any(|it| it.op() == Some(Op::Label)) {
            return if is_kernel {
                Err(self.external(id))
            } else {
                Ok(())
            };
        }
        self.forget_values();
        self.ir.set_source(None);
        let calls = all.iter().filter(|it| it.op() == Some(Op::FunctionCall));
        let callees = calls.filter_map(|call| self.callees.get(&call.id(2).ok()?));
        self.private_bytes = callees
            .map(|callee| callee.private_bytes)
            .max()
            .unwrap_or(0);
        let entry = self.ir.label();
        self.ir.bind(entry);
        if is_kernel {
            self.ir.program.start = self.ir.program.ops.len();
        }
        let parameters = self.parameters(&all, is_kernel)?;
        let mut callee = Callee {
            entry,
            parameters,
            result: self.registers(self.outline.result_type(&all[0])?)?,
            site: self.ir.register(Width::Narrow),
            returns: Table(self.ir.program.tables.len()),
            private_bytes: 0,
        };
        self.ir.program.tables.push(Vec::new());
        self.body(&all, (!is_kernel).then(|| callee.clone()))?;
        (callee.private_bytes, self.ir.program.local_bytes) =
            (self.private_bytes, self.private_bytes);
        self.callees.insert(id, callee);
        Ok(())
    }

    fn external(&self, function: Id) -> ParseError {
        self.ir
            .at
            .unsupported(format!("external function {}", self.outline.name(function)))
    }

    fn parameters(&mut self, all: &[Instruction], is_kernel: bool) -> Parsed<Vec<Registers>> {
        let (written, mut parameters) = (self.written_by_value(all)?, Vec::new());
        for it in all
            .iter()
            .filter(|it| it.op() == Some(Op::FunctionParameter))
        {
            self.ir.at = it.at;
            let registers = self.result(it)?;
            if is_kernel {
                self.kernel_parameter(it, &registers)?;
            }
            if let ([original], true) = (&registers[..], written.contains(&it.id(1)?)) {
                let size = self
                    .outline
                    .pointee(it, self.outline.result_type(it)?)?
                    .size;
                let copy = self.reserve(it, Space::Local)?;
                self.ir.copy_known_bytes(
                    Place::generic(copy),
                    Place::generic(*original),
                    size as u64,
                );
                self.define(it, [copy])?;
            }
            self.spend(0)?;
            parameters.push(registers);
        }
        Ok(parameters)
    }

    fn kernel_parameter(&mut self, it: &Instruction, registers: &Registers) -> Parsed<()> {
        let (own, is_by_value) = (
            self.outline.result_type(it)?,
            self.outline.is_by_value(it.id(1)?),
        );
        let (ty, kind) = match own.shape {
            _ if is_by_value => (self.outline.pointee(it, own)?, ParameterKind::Value),
            Shape::Pointer {
                class: Some(StorageClass::Workgroup),
                ..
            } => (own, ParameterKind::Local),
            Shape::Pointer { .. } => (own, ParameterKind::Pointer),
            _ => (own, ParameterKind::Value),
        };
        let program = &mut self.ir.program;
        let (offset, size) = (program.parameter_bytes.next_multiple_of(ty.align), ty.size);
        program.parameter_bytes = it.at.within(
            offset + size,
            limits::PARAMETER_BYTES,
            "bytes of parameters",
        )?;
        program.parameters.push(Parameter { offset, size, kind });
        let address = self.ir.constant(window(Space::Parameter) + offset as u64);
        if is_by_value {
            return self.copy(registers, Registers::from_slice(&[address]));
        }
        self.load_value(registers, ty, address, &Default::default())
    }

    /// The parameters that are passed by value and may be written. The others need no copy.
    fn written_by_value(&self, all: &[Instruction]) -> Parsed<FxHashSet<Id>> {
        use Op::*;
        // The parameter that each pointer leads into.
        let (mut roots, mut written) = (FxHashMap::default(), FxHashSet::default());
        let derives = |op| {
            matches!(
                op,
                Some(
                    Bitcast
                        | PtrCastToGeneric
                        | AccessChain
                        | InBoundsAccessChain
                        | PtrAccessChain
                        | InBoundsPtrAccessChain
                )
            )
        };
        for it in all {
            if it.op() == Some(FunctionParameter) && self.outline.is_by_value(it.id(1)?) {
                roots.insert(it.id(1)?, it.id(1)?);
            } else if derives(it.op())
                && let Some(&root) = roots.get(&it.id(2)?)
            {
                roots.insert(it.id(1)?, root);
            }
        }
        for it in all {
            let escaping: Vec<Id> = match it.op() {
                op if roots.is_empty() || derives(op) => continue,
                Some(FunctionParameter | Load | LifetimeStart | LifetimeStop | Line) => continue,
                Some(ExtInst) if self.is_debug_information(it) => continue,
                Some(CopyMemory | CopyMemorySized) => vec![it.id(0)?],
                // A callee that takes it by value makes its own copy, if it needs one.
                Some(FunctionCall) => {
                    let formals = self.outline.function(it.id(2)?, it.at)?.skip(1);
                    let is_copied = |formal: &Instruction| {
                        formal.op() == Some(FunctionParameter)
                            && formal.id(1).is_ok_and(|id| self.outline.is_by_value(id))
                    };
                    let mut copied = formals.map(|formal| is_copied(&formal));
                    it.ids(3).filter(|_| copied.next() != Some(true)).collect()
                }
                _ => it.ids(0).collect(),
            };
            written.extend(escaping.iter().filter_map(|id| roots.get(id)));
        }
        Ok(written)
    }

    fn body(&mut self, all: &[Instruction], callee: Option<Callee>) -> Parsed<()> {
        let mut function = Function {
            blocks: Vec::new(),
            indices: FxHashMap::default(),
            callee,
        };
        for instructions in all.chunk_by(|_, next| next.op() != Some(Op::Label)).skip(1) {
            let (id, label) = (instructions[0].id(0)?, self.ir.label());
            let phis = instructions.iter().filter(|it| it.op() == Some(Op::Phi));
            let phis = phis
                .map(|phi| Ok((*phi, self.result(phi)?)))
                .collect::<Parsed<_>>()?;
            function.indices.insert(id, function.blocks.len());
            function.blocks.push(BasicBlock {
                id,
                instructions,
                phis,
                label,
                is_lowered: false,
                latch: None,
            });
        }
        let successors = self.successors(&function, all)?;
        let order = order(&successors, |work| self.spend(work))?;
        // The last block that leads to each.
        let mut last = vec![0; successors.len()];
        for &block in &order {
            successors[block]
                .iter()
                .for_each(|&next| last[next] = block);
        }
        for &index in &order {
            function.blocks[index].is_lowered = true;
            self.ir.bind(function.blocks[index].label);
            self.basic_block(&mut function, index)?;
            for &header in successors[index]
                .iter()
                .filter(|&&next| last[next] == index)
            {
                if let Some(latch) = function.blocks[header].latch.take() {
                    self.ir.bind(latch);
                    self.ir.emit(ir::Op::Jump(function.blocks[header].label));
                }
            }
        }
        Ok(())
    }

    fn successors(&self, function: &Function, all: &[Instruction]) -> Parsed<Vec<Vec<usize>>> {
        // The cases of a switch have the width of its selector, which has not been lowered yet.
        let is_wide = |it: &Instruction| self.outline.result_type(it).is_ok_and(|ty| ty.size > 4);
        let switches = all.iter().filter(|it| it.op() == Some(Op::Switch));
        let mut wide: FxHashMap<Id, bool> = switches
            .filter_map(|it| it.id(0).ok())
            .map(|id| {
                (
                    id,
                    self.outline.definition(id).is_some_and(|it| is_wide(&it)),
                )
            })
            .collect();
        // Only an instruction with a result starts with a type, and then that result follows.
        for it in all.iter().filter(|it| it.op() != Some(Op::Line)) {
            if let Some(wide) = it.id(1).ok().and_then(|id| wide.get_mut(&id)) {
                *wide |= is_wide(it);
            }
        }
        let of_block = |block: &BasicBlock| {
            let Some(it) = block.instructions.iter().find(|it| is_terminator(it)) else {
                return Err(block.instructions[0].malformed("a block with no end"));
            };
            let ids: Vec<Id> = match it.op() {
                Some(Op::Branch) => vec![it.id(0)?],
                Some(Op::BranchConditional) => vec![it.id(1)?, it.id(2)?],
                Some(Op::Switch) => it
                    .ids(1)
                    .step_by(2 + usize::from(wide[&it.id(0)?]))
                    .collect(),
                _ => Vec::new(),
            };
            ids.into_iter().map(|id| function.index(it, id)).collect()
        };
        function.blocks.iter().map(of_block).collect()
    }

    fn basic_block(&mut self, function: &mut Function, index: usize) -> Parsed<()> {
        for it in function.blocks[index].instructions {
            self.ir.at = it.at;
            if self.lines.follow(it) {
                let line = self.lines.current();
                self.ir.set_source(line);
            } else if is_terminator(it) {
                self.terminator(function, index, it)?;
                return self.spend(it.operands.len());
            } else {
                self.instruction(it)?;
                self.spend(it.operands.len())?;
            }
        }
        Ok(())
    }

    fn terminator(&mut self, function: &mut Function, from: usize, it: &Instruction) -> Parsed<()> {
        let op = match (it.op(), &function.callee) {
            (Some(Op::Branch), _) => return self.edge(function, from, it, it.id(0)?, None),
            (Some(Op::BranchConditional), _) => {
                let condition = self.scalar(it, 0)?;
                self.edge(function, from, it, it.id(1)?, Some(condition))?;
                return self.edge(function, from, it, it.id(2)?, None);
            }
            (Some(Op::Switch), _) => {
                let (selector, ty) = (self.scalar(it, 0)?, self.operand(it, 0)?.ty);
                let (equals, words) = (
                    integer::compare(integer_of(it, ty, false)?, Outcomes::EQUAL),
                    ty.size.div_ceil(4),
                );
                for case in (2..it.operands.len()).step_by(words + 1) {
                    let operands = [selector, self.ir.constant(it.number(case, ty.size)?)];
                    let matches = self.narrow(&operands, equals.clone());
                    self.edge(function, from, it, it.id(case + words)?, Some(matches))?;
                }
                return self.edge(function, from, it, it.id(1)?, None);
            }
            (Some(Op::Unreachable), _) => ir::Op::Trap,
            (_, None) => ir::Op::Exit,
            (op, Some(callee)) => {
                if op == Some(Op::ReturnValue) {
                    let value = self.operand(it, 0)?.registers;
                    self.copy(&callee.result, value)?;
                }
                ir::Op::Switch {
                    index: callee.site,
                    table: callee.returns,
                }
            }
        };
        self.ir.emit(op);
        Ok(())
    }

    /// Goes to block `to`, if `condition` holds, after giving its phis their values.
    fn edge(
        &mut self,
        function: &mut Function,
        from: usize,
        it: &Instruction,
        to: Id,
        condition: Option<ir::Reg>,
    ) -> Parsed<()> {
        let (from, to) = (function.blocks[from].id, function.index(it, to)?);
        let block = &mut function.blocks[to];
        let target = if block.is_lowered {
            *block.latch.get_or_insert_with(|| self.ir.label())
        } else {
            block.label
        };
        if let (Some(condition), []) = (condition, &block.phis[..]) {
            self.ir.branch(condition, true, target);
            return Ok(());
        }
        let after = self.ir.label();
        condition.inspect(|&condition| self.ir.branch(condition, false, after));
        // All are read before any is written, since one may be the value of another.
        let mut moves = Vec::new();
        let written: FxHashSet<usize> = block
            .phis
            .iter()
            .flat_map(|phi| &phi.1)
            .map(|register| register.index())
            .collect();
        for (phi, registers) in &block.phis {
            self.spend(phi.operands.len() + registers.len())?;
            let source = (2..phi.operands.len())
                .step_by(2)
                .find(|&index| phi.id(index + 1) == Ok(from));
            let source = source.ok_or_else(|| phi.malformed(&format!("no value for {from}")))?;
            let mut value = self.operand(phi, source)?.registers;
            for register in value
                .iter_mut()
                .filter(|register| written.contains(&register.index()))
            {
                *register = self
                    .ir
                    .derive(register.width, &[*register], integer::offset(0));
            }
            moves.push((registers, value));
        }
        moves
            .into_iter()
            .try_for_each(|(to, from)| self.copy(to, from))?;
        self.ir.emit(ir::Op::Jump(target));
        self.ir.bind(after);
        Ok(())
    }

    pub fn call(&mut self, it: &Instruction) -> Parsed<()> {
        let id = it.id(2)?;
        let Some(callee) = self.callees.get(&id).cloned() else {
            // DPC++ leaves this one to the driver.
            if self.outline.name(id) != "__devicelib_assert_fail" {
                return Err(self.external(id));
            }
            let operands = [
                self.scalar(it, 3)?,
                self.scalar(it, 4)?,
                self.scalar(it, 5)?,
                self.scalar(it, 6)?,
            ];
            self.ir.emit(ir::Op::Assert(operands));
            return Ok(());
        };
        if callee.parameters.len() != it.rest(3).len() {
            return Err(it.malformed("the wrong number of arguments"));
        }
        for (parameter, argument) in callee.parameters.iter().zip(it.ids(3)) {
            let argument = self.value(it, argument)?.registers;
            self.copy(parameter, argument)?;
        }
        let back = self.ir.label();
        let sites = &mut self.ir.program.tables[callee.returns.0];
        sites.push(Some(back));
        let site = sites.len() as u64 - 1;
        let site = self.ir.constant(site);
        self.ir.copy(callee.site, site);
        self.ir.emit(ir::Op::Jump(callee.entry));
        self.ir.bind(back);
        let result = self.result(it)?;
        self.copy(&result, callee.result)
    }
}

fn is_terminator(it: &Instruction) -> bool {
    use Op::*;
    matches!(
        it.op(),
        Some(Branch | BranchConditional | Switch | Return | ReturnValue | Unreachable)
    )
}
