//! Functions, with their frames.
//!
//! Every function has registers of its own, so threads in different functions share one register
//! file. Arguments and results pass by their addresses in local memory. Where recursion is
//! possible, a function saves its registers on the stack.

use super::lowerer::{Frame, Lowerer, Scope, Symbol};
use crate::ir::{Label, Op, Place, Preset, Reg, Table, Width};
use crate::number::Type;
use crate::ptx::{declaration::Declaration, outline::Function, tokens::Parsed};
use crate::{Parameter, ParameterKind, Space, limits};

fn local(base: Reg, offset: u64) -> Place {
    Place::new(Some(Space::Local), base, offset)
}

impl<'a> Lowerer<'a> {
    pub fn function(&mut self, index: usize, reentrant: bool) -> Parsed<()> {
        let function = &self.outline.functions[index];
        self.move_to(function.at);
        (self.frame, self.unit) = (Frame::default(), function.unit);
        self.ir.set_source(None);
        self.scopes.push(Scope::default());
        match function.is_kernel {
            true => self.kernel(function)?,
            false => self.callee(index, reentrant)?,
        }
        self.close_scope()
    }

    fn kernel(&mut self, function: &'a Function) -> Parsed<()> {
        for formal in &function.parameters {
            let declared = &formal.declaration;
            let used = &mut self.ir.program.parameter_bytes;
            let offset = declared.place(used, limits::PARAMETER_BYTES, "bytes of parameters")?;
            self.ir.program.parameters.push(Parameter {
                offset,
                size: declared.size,
                kind: ParameterKind::Value,
            });
            let place = self.fixed(Space::Parameter, Preset::Value(offset as u64));
            self.declare(&declared.name, Symbol::Memory(place, declared.stride));
        }
        self.ir.program.start = self.ir.program.ops.len();
        self.body()?;
        self.ir.emit(Op::Exit);
        self.ir.program.local_bytes = self.frame.bytes;
        Ok(())
    }

    fn callee(&mut self, index: usize, reentrant: bool) -> Parsed<()> {
        let function = &self.outline.functions[index];
        let (base, site) = (self.own_register(Type::U64), self.own_register(Type::U64));
        let (body, leave) = (self.ir.label(), self.ir.label());
        self.frame.callee = Some((base, leave));
        let mut formals = Vec::new();
        for formal in function.results.iter().chain(&function.parameters) {
            let pointer = self.own_register(Type::U64);
            let value = formal
                .in_register
                .then(|| self.own_register(formal.declaration.ty));
            let symbol = Symbol::Memory(local(pointer, 0), formal.declaration.stride);
            let symbol = value.map_or(symbol, Symbol::Register);
            self.declare(&formal.declaration.name, symbol);
            formals.push((pointer, value, formal.declaration.ty.bytes()));
        }
        self.ir.bind(body);
        self.body()?;

        // The frame's size is known only now, so the way in is emitted after the way out.
        let saved = if reentrant {
            self.frame.registers.clone()
        } else {
            Vec::new()
        };
        let slot = |index: usize| local(Reg::STACK, (8 * (index as u64 + 1)).wrapping_neg());
        let bytes = (self.frame.bytes + 8 * saved.len()).next_multiple_of(16) as u64;
        let site_argument = self.argument(0);
        self.ir.bind(leave);
        for &(pointer, value, size) in &formals[..function.results.len()] {
            value.inspect(|&value| self.ir.store(local(pointer, 0), value, size));
        }
        self.ir.copy(site_argument, site);
        for (index, &register) in saved.iter().enumerate() {
            self.ir.load(register, slot(index), 8);
        }
        self.ir.add(Reg::STACK, Reg::STACK, bytes.wrapping_neg());
        self.ir.add(Reg::DEPTH, Reg::DEPTH, u64::MAX);
        self.ir.emit(Op::Switch {
            index: site_argument,
            table: Table::RETURNS,
        });

        self.move_to(function.at);
        let enter = self.entry_of(index);
        self.ir.bind(enter);
        self.ir.add(Reg::STACK, Reg::STACK, bytes);
        self.ir.add(Reg::DEPTH, Reg::DEPTH, 1);
        self.ir.emit(Op::GrowStack);
        for (index, &register) in saved.iter().enumerate() {
            self.ir.store(slot(index), register, 8);
        }
        self.ir.add(base, Reg::STACK, bytes.wrapping_neg());
        self.ir.copy(site, site_argument);
        for (index, &(pointer, value, size)) in formals.iter().enumerate() {
            let argument = self.argument(1 + index);
            self.ir.copy(pointer, argument);
            value.inspect(|&value| self.ir.load(value, local(pointer, 0), size));
        }
        self.ir.emit(Op::Jump(body));
        Ok(())
    }

    pub fn own_register(&mut self, ty: Type) -> Reg {
        let register = self.ir.register(Width::of_bytes(ty.bytes()));
        self.predicates
            .extend((ty == Type::Predicate).then_some(register.index()));
        self.frame.registers.push(register);
        register
    }

    pub fn reserve_local(&mut self, declared: &Declaration) -> Parsed<Place> {
        let used = &mut self.frame.bytes;
        let offset = declared.place(used, limits::LOCAL_BYTES, "bytes of local memory")?;
        Ok(self.in_frame(offset))
    }

    pub fn in_frame(&mut self, offset: usize) -> Place {
        match self.frame.callee {
            Some((base, _)) => local(base, offset as u64),
            None => local(self.ir.constant(0), offset as u64),
        }
    }

    pub fn entry_of(&mut self, function: usize) -> Label {
        let fresh = self.ir.label();
        *self.functions.entry(function).or_insert(fresh)
    }

    pub fn argument(&mut self, index: usize) -> Reg {
        while self.arguments.len() <= index {
            let register = self.ir.register(Width::Wide);
            self.arguments.push(register);
        }
        self.arguments[index]
    }
}
