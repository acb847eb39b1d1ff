//! Calls, of the module's functions and of those that the driver provides.

use super::lowerer::{Lowerer, Symbol};
use crate::Space;
use crate::ir::{FUNCTION_WINDOW, Op, Place, Reg, Table, Width};
use crate::number::Type;
use crate::ptx::tokens::{Parsed, Token};

/// An argument or result of a call.
enum Actual {
    Memory(Place),
    Register(Reg),
}

impl Lowerer<'_> {
    fn actuals(&mut self, written: bool) -> Parsed<Vec<Actual>> {
        let mut actuals = Vec::new();
        while !self.tokens.eat(')') {
            if !actuals.is_empty() {
                self.tokens.expect(',')?;
            }
            let symbol = match self.tokens.next {
                Token::Name(name) => self.lookup(name)?,
                _ => None,
            };
            actuals.push(match symbol {
                Some(Symbol::Memory(place, _)) if place.space == Some(Space::Local) => {
                    self.tokens.advance();
                    Actual::Memory(place)
                }
                _ if written => Actual::Register(self.destination()?),
                _ => Actual::Register(self.value(Type::U64)?),
            });
        }
        Ok(actuals)
    }

    pub fn call(&mut self) -> Parsed<()> {
        let mut actuals = Vec::new();
        if self.tokens.eat('(') {
            actuals = self.actuals(true)?;
            self.tokens.expect(',')?;
        }
        let results = actuals.len();
        let name = self.tokens.name()?;
        let callee = self.symbol(name)?;
        while self.tokens.eat(',') {
            match self.tokens.eat('(') {
                true => actuals.extend(self.actuals(false)?),
                false => drop(self.tokens.name()?),
            }
        }
        let jump = match callee {
            Symbol::Function(index) => {
                let function = &self.outline.functions[index];
                if function.is_kernel
                    || function.results.len() != results
                    || function.parameters.len() != actuals.len() - results
                {
                    return Err(self
                        .at
                        .malformed(format!("this call does not fit `{name}`")));
                }
                if function.body.is_none() && self.builtin(name, &actuals) {
                    return Ok(());
                }
                self.summary.callees.push(index);
                Op::Jump(self.entry_of(index))
            }
            Symbol::Register(pointer) => {
                self.summary.calls_indirectly = true;
                let index = self.derive([pointer], |[a]| a.wrapping_sub(FUNCTION_WINDOW));
                Op::Switch {
                    index,
                    table: Table::FUNCTIONS,
                }
            }
            _ => return Err(self.at.misused(name, "is not a function")),
        };
        let mut spilled_results = Vec::new();
        for (index, actual) in actuals.into_iter().enumerate() {
            let place = match actual {
                Actual::Memory(place) => place,
                Actual::Register(register) => {
                    let offset = self.frame.bytes.next_multiple_of(8);
                    self.frame.bytes = offset + 8;
                    let place = self.in_frame(offset);
                    match index < results {
                        true => spilled_results.push((register, place)),
                        false => self.ir.store(place, register, 8),
                    }
                    place
                }
            };
            let argument = self.argument(1 + index);
            self.ir.add(argument, place.base, place.offset);
        }
        let back = self.ir.label();
        let sites = &mut self.ir.program.tables[Table::RETURNS.0];
        sites.push(Some(back));
        let site = sites.len() as u64 - 1;
        let (argument, zero) = (self.argument(0), self.ir.constant(0));
        self.ir.add(argument, zero, site);
        self.ir.emit(jump);
        self.ir.bind(back);
        for (register, place) in spilled_results {
            self.ir.load(register, place, 8);
        }
        Ok(())
    }

    /// Lowers a call to a function that the driver provides, if `name` is one.
    fn builtin(&mut self, name: &str, actuals: &[Actual]) -> bool {
        match (name, actuals) {
            ("vprintf", [result, format, arguments]) => {
                let (format, arguments) = (self.fetch(format, 8), self.fetch(arguments, 8));
                let count = self.temporary(Width::Wide);
                self.ir.emit(Op::Print {
                    count,
                    format,
                    arguments,
                });
                self.give(result, count, 4);
            }
            ("malloc", [result, size]) => {
                let (address, size) = (self.temporary(Width::Wide), self.fetch(size, 8));
                self.ir.emit(Op::Allocate { address, size });
                self.ir.program.uses_heap = true;
                self.give(result, address, 8);
            }
            ("free", [address]) => {
                let address = self.fetch(address, 8);
                self.ir.emit(Op::Free(address));
                self.ir.program.uses_heap = true;
            }
            ("__assertfail", [condition, file, line, function, _]) => {
                let operands = [(condition, 8), (file, 8), (line, 4), (function, 8)];
                let operands = operands.map(|(actual, size)| self.fetch(actual, size));
                self.ir.emit(Op::Assert(operands));
            }
            _ => return false,
        }
        true
    }

    fn give(&mut self, result: &Actual, value: Reg, size: usize) {
        match *result {
            Actual::Memory(place) => self.ir.store(place, value, size),
            Actual::Register(register) => self.ir.copy(register, value),
        }
    }

    fn fetch(&mut self, actual: &Actual, size: usize) -> Reg {
        match *actual {
            Actual::Register(register) => register,
            Actual::Memory(place) => {
                let register = self.temporary(Width::Wide);
                self.ir.load(register, place, size);
                register
            }
        }
    }
}
