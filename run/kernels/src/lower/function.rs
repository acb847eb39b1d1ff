//! Functions, with their frames.
//!
//! Every function has registers of its own, so threads in different functions share one register
//! file. Arguments and results pass by their addresses in local memory. Where recursion is
//! possible, a function saves its registers on the stack.

use super::Lowerer;
use super::body::{Scope, Symbol};
use crate::program::{Label, Op, Place, Preset, Reg, Table, Transfer};
use crate::read::{Declaration, Function, Parsed};
use crate::{AccessKind, Parameter, Space, limits};

/// The function being lowered.
#[derive(Default)]
pub struct Frame {
    registers: Vec<Reg>,
    pub bytes: usize,
    /// The register that holds the frame's address, and where `ret` leads. A kernel has neither.
    pub callee: Option<(Reg, Label)>,
}

fn local(base: Reg, offset: u64) -> Place {
    Place {
        space: Some(Space::Local),
        base,
        offset,
    }
}

impl<'a> Lowerer<'a> {
    pub fn function(&mut self, index: usize, reentrant: bool) -> Parsed<()> {
        let function = &self.outline.functions[index];
        self.at = function.at;
        self.frame = Frame::default();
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
            let used = &mut self.program.parameter_bytes;
            let offset = declared.place(used, limits::PARAMETER_BYTES, "bytes of parameters")?;
            self.program.parameters.push(Parameter {
                offset,
                size: declared.size,
            });
            let place = self.fixed(Space::Parameter, Preset::Value(offset as u64));
            self.declare(&declared.name, Symbol::Memory(place));
        }
        self.program.start = self.program.ops.len();
        self.body()?;
        self.emit(Op::Exit);
        self.program.local_bytes = self.frame.bytes;
        Ok(())
    }

    fn callee(&mut self, index: usize, reentrant: bool) -> Parsed<()> {
        let function = &self.outline.functions[index];
        let (base, site) = (self.own_register(), self.own_register());
        let (body, leave) = (self.label(), self.label());
        self.frame.callee = Some((base, leave));
        let mut formals = Vec::new();
        for formal in function.results.iter().chain(&function.parameters) {
            let pointer = self.own_register();
            let value = formal.in_register.then(|| self.own_register());
            let symbol = value.map_or(Symbol::Memory(local(pointer, 0)), Symbol::Register);
            self.declare(&formal.declaration.name, symbol);
            formals.push((pointer, value, formal.declaration.ty.bytes()));
        }
        self.bind(body);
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
        self.bind(leave);
        for &(pointer, value, size) in &formals[..function.results.len()] {
            value.inspect(|&value| self.store(local(pointer, 0), value, size));
        }
        self.copy(site_argument, site);
        for (index, &register) in saved.iter().enumerate() {
            self.load(register, slot(index), 8);
        }
        self.add(Reg::STACK, Reg::STACK, bytes.wrapping_neg());
        self.add(Reg::DEPTH, Reg::DEPTH, u64::MAX);
        self.emit(Op::Switch {
            index: site_argument,
            table: Table::RETURNS,
        });

        self.at = function.at;
        let enter = self.entry_of(index);
        self.bind(enter);
        self.add(Reg::STACK, Reg::STACK, bytes);
        self.add(Reg::DEPTH, Reg::DEPTH, 1);
        self.emit(Op::GrowStack);
        for (index, &register) in saved.iter().enumerate() {
            self.store(slot(index), register, 8);
        }
        self.add(base, Reg::STACK, bytes.wrapping_neg());
        self.copy(site, site_argument);
        for (index, &(pointer, value, size)) in formals.iter().enumerate() {
            let argument = self.argument(1 + index);
            self.copy(pointer, argument);
            value.inspect(|&value| self.load(value, local(pointer, 0), size));
        }
        self.emit(Op::Jump(body));
        Ok(())
    }

    pub fn own_register(&mut self) -> Reg {
        let register = self.register();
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
            None => local(self.constant(0), offset as u64),
        }
    }

    pub fn entry_of(&mut self, function: usize) -> Label {
        let fresh = self.label();
        *self.functions.entry(function).or_insert(fresh)
    }

    pub fn argument(&mut self, index: usize) -> Reg {
        while self.arguments.len() <= index {
            let register = self.register();
            self.arguments.push(register);
        }
        self.arguments[index]
    }

    pub fn load(&mut self, to: Reg, place: Place, size: usize) {
        let from = Transfer::scalar(place, size, AccessKind::Read);
        self.emit(Op::Load {
            to,
            from,
            polls: false,
        });
    }

    pub fn store(&mut self, place: Place, from: Reg, size: usize) {
        let to = Transfer::scalar(place, size, AccessKind::Write);
        self.emit(Op::Store { to, from });
    }
}
