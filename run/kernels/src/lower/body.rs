//! The statements of a function, and the names that they declare.

use super::Lowerer;
use crate::program::{Label, Place, Preset, Reg, Table};
use crate::read::{Declaration, Item, Parsed, Position, Token};
use crate::{ParseErrorKind, Space, limits};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Symbol {
    Register(Reg),
    Memory(Place),
    Function(usize),
    Targets(Table),
    /// Its declaration has refused the function.
    Refused,
}

/// What is declared between a pair of braces.
#[derive(Default)]
pub struct Scope<'a> {
    symbols: FxHashMap<Cow<'a, str>, Symbol>,
    /// The prefix and count of each `%r<9>`. A register is made when it is first named.
    families: FxHashMap<&'a str, u64>,
    labels: FxHashMap<&'a str, usize>,
    /// Labels that were named here or further in, and may be defined later.
    wanted: Vec<(&'a str, Label, Position)>,
}

impl<'a> Lowerer<'a> {
    /// Lowers a body from its opening brace to its closing one.
    pub fn body(&mut self) -> Parsed<()> {
        let outside = self.scopes.len();
        loop {
            self.at = self.tokens.at;
            self.temporaries_taken = 0;
            if self.tokens.eat('{') {
                self.at
                    .within(self.scopes.len(), limits::NESTING, "nested braces")?;
                self.scopes.push(Scope::default());
            } else if self.tokens.eat('}') {
                self.close_scope()?;
                if self.scopes.len() == outside {
                    return Ok(());
                }
            } else {
                let start = self.tokens;
                match self.statement() {
                    Err(error) if !matches!(error.kind, ParseErrorKind::Malformed(_)) => {
                        self.survey.refusal.get_or_insert(error);
                        self.tokens = start;
                        self.skip_refused()?;
                    }
                    result => result?,
                }
            }
        }
    }

    fn skip_refused(&mut self) -> Parsed<()> {
        let declares = matches!(self.tokens.next, Token::Dotted(_));
        while ![Token::Mark(';'), Token::End].contains(&self.tokens.next) {
            if let (true, Token::Name(name)) = (declares, self.tokens.advance()) {
                self.declare(name, Symbol::Refused);
                self.scope().families.entry(name).or_insert(u64::MAX);
            }
        }
        self.tokens.expect(';')
    }

    pub fn close_scope(&mut self) -> Parsed<()> {
        let scope = self.scopes.pop().unwrap_or_default();
        for (name, label, at) in scope.wanted {
            match (scope.labels.get(name), self.scopes.last_mut()) {
                (Some(&op), _) => self.program.labels[label.0] = op,
                (None, Some(outer)) => outer.wanted.push((name, label, at)),
                (None, None) => return Err(at.malformed(format!("there is no label `{name}`"))),
            }
        }
        Ok(())
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    pub fn declare(&mut self, name: impl Into<Cow<'a, str>>, symbol: Symbol) {
        self.scope().symbols.insert(name.into(), symbol);
    }

    /// Reads the name of a label.
    pub fn target(&mut self) -> Parsed<Label> {
        let wanted = (self.tokens.name()?, self.label(), self.at);
        self.scope().wanted.push(wanted);
        Ok(wanted.1)
    }

    fn statement(&mut self) -> Parsed<()> {
        match self.tokens.next {
            Token::Dotted("loc" | "file") => self.tokens.skip_line(),
            Token::Dotted("pragma") => self.tokens.skip_past(';')?,
            Token::Dotted(_) => self.declarations()?,
            Token::Mark(';') => self.tokens.expect(';')?,
            Token::Mark('@') => self.guarded()?,
            Token::Name(name) => {
                self.tokens.advance();
                match self.tokens.eat(':') {
                    true => self.labelled(name)?,
                    false => self.instruction(name)?,
                }
            }
            _ => return Err(self.tokens.expected("an instruction")),
        }
        let registers = self.program.registers;
        if let Err(error) = self.at.within(registers, limits::REGISTERS, "registers") {
            self.survey.refusal.get_or_insert(error);
        }
        Ok(())
    }

    fn labelled(&mut self, name: &'a str) -> Parsed<()> {
        match self.tokens.next {
            Token::Dotted("callprototype" | "calltargets") => self.tokens.skip_past(';'),
            Token::Dotted("branchtargets") => {
                self.tokens.advance();
                let mut targets = vec![Some(self.target()?)];
                while self.tokens.eat(',') {
                    targets.push(Some(self.target()?));
                }
                self.declare(name, Symbol::Targets(Table(self.program.tables.len())));
                self.program.tables.push(targets);
                self.tokens.expect(';')
            }
            _ => {
                let op = self.program.ops.len();
                match self.scope().labels.insert(name, op) {
                    None => Ok(()),
                    Some(_) => Err(self.at.malformed(format!("`{name}` is defined twice"))),
                }
            }
        }
    }

    fn declarations(&mut self) -> Parsed<()> {
        let external = self.tokens.eat_token(Token::Dotted("extern"));
        let space = match self.tokens.next {
            Token::Dotted(space @ ("reg" | "local" | "param" | "shared")) => space,
            Token::Dotted(space @ ("global" | "const")) => {
                return Err(self.at.unsupported(format!(".{space} inside a function")));
            }
            _ => return Err(self.tokens.expected("a declaration")),
        };
        self.tokens.advance();
        let element = self.tokens.element()?;
        loop {
            if space != "reg" {
                let declared = self.tokens.declaration(element)?;
                let place = match space {
                    "shared" if external => self.fixed(Space::Shared, Preset::DynamicSharedStart),
                    "shared" => {
                        let offset = self.reserve_shared(&declared)?;
                        self.fixed(Space::Shared, Preset::Value(offset as u64))
                    }
                    _ => self.reserve_local(&declared)?,
                };
                self.declare(declared.name, Symbol::Memory(place));
            } else if element.vector > 1 {
                return Err(self.at.unsupported("vector registers"));
            } else {
                self.declare_registers()?;
            }
            if !self.tokens.eat(',') {
                return self.tokens.expect(';');
            }
        }
    }

    fn declare_registers(&mut self) -> Parsed<()> {
        let name = self.tokens.name()?;
        if self.tokens.eat('<') {
            let count = self.tokens.integer()?;
            self.scope().families.insert(name, count);
            return self.tokens.expect('>');
        }
        let register = self.own_register();
        self.declare(name, Symbol::Register(register));
        Ok(())
    }

    fn reserve_shared(&mut self, declared: &Declaration) -> Parsed<usize> {
        let used = &mut self.program.shared_bytes;
        declared.place(used, limits::SHARED_BYTES, "bytes of shared memory")
    }

    /// A place whose address is the same throughout a launch.
    pub fn fixed(&mut self, space: Space, address: Preset) -> Place {
        Place {
            space: Some(space),
            base: self.preset(address),
            offset: 0,
        }
    }

    pub fn lookup(&mut self, name: &'a str) -> Parsed<Option<Symbol>> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&symbol) = scope.symbols.get(name) {
                return Ok(Some(symbol));
            }
            if let Some(&count) = scope.families.get(prefix)
                && name[prefix.len()..]
                    .parse()
                    .is_ok_and(|index: u64| index < count)
            {
                let symbol = Symbol::Register(self.own_register());
                self.scopes[depth].symbols.insert(name.into(), symbol);
                return Ok(Some(symbol));
            }
        }
        let place = match self.outline.items.get(name) {
            None => return Ok(None),
            Some(&Item::Function(index)) => return Ok(Some(Symbol::Function(index))),
            Some(Item::Unsupported(what)) => return Err(self.at.unsupported(what)),
            Some(&Item::Variable(index)) => {
                let used = &mut self.program.variables;
                let slot = *self.variables.entry(index).or_insert_with(|| {
                    used.push(index);
                    used.len() - 1
                });
                self.fixed(Space::Global, Preset::Variable(slot))
            }
            Some(Item::DynamicShared) => self.fixed(Space::Shared, Preset::DynamicSharedStart),
            Some(Item::Shared(declared)) => {
                let offset = match self.shared.get(name) {
                    Some(&offset) => offset,
                    None => self.reserve_shared(declared)?,
                };
                self.shared.insert(name, offset);
                self.fixed(Space::Shared, Preset::Value(offset as u64))
            }
        };
        Ok(Some(Symbol::Memory(place)))
    }
}
