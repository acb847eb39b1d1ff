//! The statements of a function, and the names that they declare.

use super::lowerer::{Lowerer, Scope, Symbol};
use crate::ir::{Label, Place, Preset, Table};
use crate::number::Type;
use crate::ptx::declaration::Declaration;
use crate::ptx::outline::Item;
use crate::ptx::tokens::{Parsed, Token};
use crate::{ParseErrorKind, SourceLine, Space, limits};
use std::borrow::Cow;

impl<'a> Lowerer<'a> {
    /// Lowers a body from its opening brace to its closing one.
    pub fn body(&mut self) -> Parsed<()> {
        let outside = self.scopes.len();
        loop {
            self.move_to(self.tokens.at);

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
                        self.summary.refusal.get_or_insert(error);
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
                self.scope()
                    .families
                    .entry(name)
                    .or_insert((u64::MAX, Type::U64));
            }
        }
        self.tokens.expect(';')
    }

    pub fn close_scope(&mut self) -> Parsed<()> {
        let scope = self.scopes.pop().unwrap_or_default();
        for (name, label, at) in scope.wanted {
            match (scope.labels.get(name), self.scopes.last_mut()) {
                (Some(&op), _) => self.ir.program.labels[label.0] = op,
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
        let wanted = (self.tokens.name()?, self.ir.label(), self.at);
        self.scope().wanted.push(wanted);
        Ok(wanted.1)
    }

    fn statement(&mut self) -> Parsed<()> {
        match self.tokens.next {
            Token::Dotted("loc") => self.source_line()?,
            Token::Dotted("file") => self.tokens.skip_line(),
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
        let registers = self.ir.program.lifetimes.len() - self.temporaries;
        if let Err(error) = self.at.within(registers, limits::REGISTERS, "registers") {
            self.summary.refusal.get_or_insert(error);
        }
        Ok(())
    }

    /// `.loc file line column`, which may go on to say where that was inlined.
    fn source_line(&mut self) -> Parsed<()> {
        let mut fields = self.tokens;
        self.tokens.skip_line();
        let (mut positions, line) = (Vec::new(), fields.at.line);
        while fields.at.line == line && fields.next != Token::End {
            if let Token::Dotted("loc") | Token::Name("inlined_at") = fields.advance() {
                positions.push([fields.integer()?, fields.integer()?, fields.integer()?]);
            }
        }
        let written = |&[file, line, _]: &[u64; 3]| {
            let (file, line) = (
                self.outline.units[self.unit].files.get(&file)?.clone(),
                line as u32,
            );
            (line > 0).then_some(SourceLine { file, line })
        };
        let own = written(&positions[0]);
        let caller = positions
            .get(1)
            .and_then(|at| self.sources.get(at).cloned().or(written(at)));
        let source = own
            .clone()
            .filter(|own| !own.is_in_library())
            .or(caller)
            .or(own);
        if let Some(source) = source {
            self.sources.insert(positions[0], source.clone());
            self.ir.set_source(Some(source));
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
                self.declare(name, Symbol::Targets(Table(self.ir.program.tables.len())));
                self.ir.program.tables.push(targets);
                self.tokens.expect(';')
            }
            _ => {
                let op = self.ir.program.ops.len();
                match self.scope().labels.insert(name, op) {
                    None => Ok(()),
                    Some(_) => Err(self.at.misused(name, "is defined twice")),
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
                self.declare(declared.name, Symbol::Memory(place, declared.stride));
            } else if element.vector > 1 {
                return Err(self.at.unsupported("vector registers"));
            } else {
                self.declare_registers(element.ty)?;
            }
            if !self.tokens.eat(',') {
                return self.tokens.expect(';');
            }
        }
    }

    fn declare_registers(&mut self, ty: Type) -> Parsed<()> {
        let name = self.tokens.name()?;
        if self.tokens.eat('<') {
            let count = self.tokens.integer()?;
            self.scope().families.insert(name, (count, ty));
            return self.tokens.expect('>');
        }
        let register = self.own_register(ty);
        self.declare(name, Symbol::Register(register));
        Ok(())
    }

    fn reserve_shared(&mut self, declared: &Declaration) -> Parsed<usize> {
        let used = &mut self.ir.program.shared_bytes;
        declared.place(used, limits::SHARED_BYTES, "bytes of shared memory")
    }

    /// A place whose address is the same throughout a launch.
    pub fn fixed(&mut self, space: Space, address: Preset) -> Place {
        Place::new(Some(space), self.ir.preset(address), 0)
    }

    pub fn lookup(&mut self, name: &'a str) -> Parsed<Option<Symbol>> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&symbol) = scope.symbols.get(name) {
                return Ok(Some(symbol));
            }
            if let Some(&(count, ty)) = scope.families.get(prefix)
                && name[prefix.len()..]
                    .parse()
                    .is_ok_and(|index: u64| index < count)
            {
                let symbol = Symbol::Register(self.own_register(ty));
                self.scopes[depth].symbols.insert(name.into(), symbol);
                return Ok(Some(symbol));
            }
        }
        let (place, stride) = match self.outline.item(self.unit, name) {
            None => return Ok(None),
            Some(&Item::Function(index)) => return Ok(Some(Symbol::Function(index))),
            Some(Item::Unsupported(what)) => return Err(self.at.unsupported(what)),
            Some(&Item::Variable(index)) => {
                let address = self.ir.variable(index);
                (
                    self.fixed(Space::Global, address),
                    self.outline.strides[index],
                )
            }
            Some(&Item::DynamicShared(stride)) => (
                self.fixed(Space::Shared, Preset::DynamicSharedStart),
                stride,
            ),
            Some(Item::Shared(declared)) => {
                let offset = match self.shared.get(&(declared.at.line, name)) {
                    Some(&offset) => offset,
                    None => self.reserve_shared(declared)?,
                };
                self.shared.insert((declared.at.line, name), offset);
                let address = Preset::Value(offset as u64);
                (self.fixed(Space::Shared, address), declared.stride)
            }
        };
        Ok(Some(Symbol::Memory(place, stride)))
    }
}
