//! Reads the top level of a module. Function bodies are left to [`lower`].

use super::declaration::Declaration;
use super::lower;
use super::outline::{Function, Item, Outline, Summary, Unit};
use super::tokens::{Parsed, Position, Token, Tokens};
use crate::ir::FUNCTION_WINDOW;
use crate::variable::{Pointer, Variable};
use crate::{ParseError, ParseErrorKind, limits};
use rustc_hash::FxHashMap;

/// Which units see a name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Linkage {
    Own,
    Visible,
    /// Another definition may take its place.
    Weak,
    External,
}

impl Outline {
    pub fn read(source: &str) -> Parsed<Self> {
        let mut outline = Self::default();
        let tokens = &mut Tokens::new(source, Position::START);
        if tokens.next != Token::Dotted("version") {
            return Err(tokens.expected("`.version`"));
        }
        while tokens.next != Token::End {
            outline.directive(tokens)?;
        }
        // A later unit may have defined the variable that a function was refused for.
        for index in 0..outline.functions.len() {
            let Function {
                body, ref summary, ..
            } = outline.functions[index];
            if let Some(body) = body
                && summary.refusal.is_some()
                && outline.units.len() > 1
            {
                outline.check(index, &mut tokens.resume(body))?;
            }
        }
        Ok(outline)
    }

    fn directive(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        if tokens.next == Token::Dotted("file") {
            let mut fields = *tokens;
            fields.advance();
            if let (Ok(number), Token::Quoted(path)) = (fields.integer(), fields.next) {
                let unit = self.unit();
                self.units[unit].files.insert(number, path.into());
            }
            tokens.skip_line();
            return Ok(());
        }
        let mut linkage = Linkage::Own;
        while let Token::Dotted(word @ ("extern" | "visible" | "weak" | "common")) = tokens.next {
            linkage = match word {
                "extern" => Linkage::External,
                "visible" => Linkage::Visible,
                _ => Linkage::Weak,
            };
            tokens.advance();
        }
        let before = *tokens;
        match tokens.dotted() {
            Some("version") => {
                tokens.literal()?;
                self.units.push(Unit::default());
                if tokens.next != Token::Dotted("target") {
                    return Err(tokens.expected("`.target`"));
                }
            }
            Some("target") => loop {
                let digits = tokens.name()?.trim_matches(|c: char| !c.is_ascii_digit());
                self.target = self.target.max(digits.parse().unwrap_or(0));
                if !tokens.eat(',') {
                    break;
                }
            },
            Some("address_size") => {
                if tokens.integer()? != 64 {
                    return Err(before.at.unsupported("addresses of other than 64 bits"));
                }
            }
            Some("section") => tokens.skip_past('}')?,
            Some("pragma") => tokens.skip_past(';')?,
            Some(kind @ ("entry" | "func")) => self.function(tokens, kind == "entry", linkage)?,
            Some(space @ ("global" | "const" | "shared")) => {
                self.variables(tokens, space == "shared", linkage)?
            }
            Some(word @ ("alias" | "tex" | "local" | "reg")) => {
                return Err(before.at.unsupported(format!(".{word} outside a function")));
            }
            _ => return Err(before.expected("a directive")),
        }
        Ok(())
    }

    /// The unit being read.
    fn unit(&self) -> usize {
        self.units.len() - 1
    }

    fn items(&mut self, linkage: Linkage) -> &mut FxHashMap<String, Item> {
        let unit = self.unit();
        if linkage == Linkage::Own {
            &mut self.units[unit].items
        } else {
            &mut self.linked
        }
    }

    fn define(&mut self, name: &str, item: Item, linkage: Linkage, at: Position) -> Parsed<()> {
        match self.items(linkage).insert(name.to_owned(), item) {
            None | Some(Item::Unsupported(_) | Item::DynamicShared(_)) => Ok(()),
            Some(_) => Err(at.misused(name, "is defined twice")),
        }
    }

    fn variables(&mut self, tokens: &mut Tokens, shared: bool, linkage: Linkage) -> Parsed<()> {
        let element = match tokens.element() {
            Err(ParseError {
                kind: ParseErrorKind::Unsupported(what),
                ..
            }) => {
                while !matches!(tokens.next, Token::Name(_) | Token::End) {
                    tokens.advance();
                }
                self.define(tokens.name()?, Item::Unsupported(what), linkage, tokens.at)?;
                return tokens.skip_past(';');
            }
            element => element?,
        };
        loop {
            let declared = tokens.declaration(element)?;
            let (name, at) = (declared.name.clone(), declared.at);
            let is_defined = matches!(
                self.items(linkage).get(&name),
                Some(Item::Variable(_) | Item::Shared(_))
            );
            match (shared, linkage) {
                (_, Linkage::Weak) if is_defined => return tokens.skip_past(';'),
                (true, Linkage::External) => self.define(
                    &name,
                    Item::DynamicShared(declared.stride),
                    Linkage::Own,
                    at,
                )?,
                (true, _) => self.define(&name, Item::Shared(declared), linkage, at)?,
                (false, Linkage::External) => {
                    let item = Item::Unsupported(format!("external variable {name}"));
                    self.linked.entry(name).or_insert(item);
                }
                (false, _) => self.variable(tokens, declared, linkage)?,
            }
            if !tokens.eat(',') {
                return tokens.expect(';');
            }
        }
    }

    fn function(&mut self, tokens: &mut Tokens, is_kernel: bool, linkage: Linkage) -> Parsed<()> {
        let mut function = Function {
            is_kernel,
            is_weak: linkage == Linkage::Weak,
            unit: self.unit(),
            refusal: None,
            at: tokens.at,
            results: tokens.formals()?,
            name: tokens.name()?.to_owned(),
            parameters: tokens.formals()?,
            body: None,
            max_threads: limits::BLOCK_THREADS,
            required_block: None,
            address_taken: false,
            summary: Summary::default(),
        };
        function.refusal = function.tuning(tokens)?;
        function.body = (!tokens.eat(';') && tokens.next == Token::Mark('{')).then_some(tokens.at);
        let (defines, new) = (function.body.is_some(), self.functions.len());
        let index = match self.items(linkage).get(&function.name) {
            Some(&Item::Function(_)) if !defines => return Ok(()),
            Some(&Item::Function(index)) => {
                let known = &mut self.functions[index];
                if known.shape() != function.shape() {
                    return Err(function.at.malformed("this differs from the declaration"));
                }
                match known.body {
                    Some(_) if function.is_weak => return tokens.skip_braces(),
                    Some(_) if !known.is_weak => {
                        return Err(function.at.misused(&function.name, "is defined twice"));
                    }
                    _ => {
                        *known = Function {
                            address_taken: known.address_taken,
                            ..function
                        }
                    }
                }
                index
            }
            _ => {
                self.define(&function.name, Item::Function(new), linkage, function.at)?;
                self.functions.push(function);
                new
            }
        };
        if defines {
            self.check(index, tokens)
        } else {
            Ok(())
        }
    }

    /// Checks a function's body, and moves `tokens` past it.
    fn check(&mut self, index: usize, tokens: &mut Tokens) -> Parsed<()> {
        let summary = lower::check(self, index, tokens)?;
        for &pointed in &summary.pointed_to {
            self.functions[pointed].address_taken = true;
        }
        self.functions[index].summary = summary;
        Ok(())
    }

    /// Adds a declared variable, reading its `= …` if it has one.
    fn variable(
        &mut self,
        tokens: &mut Tokens,
        declared: Declaration,
        linkage: Linkage,
    ) -> Parsed<()> {
        self.define(
            &declared.name,
            Item::Variable(self.variables.len()),
            linkage,
            tokens.at,
        )?;
        let mut variable = Variable {
            name: declared.name.clone(),
            size: declared.size,
            is_managed: declared.is_managed,
            initial: Vec::new(),
            pointers: Vec::new(),
        };
        if tokens.eat('=') {
            let list = tokens.eat('{');
            self.initial_value(tokens, &declared, &mut variable)?;
            while list && !tokens.eat('}') {
                tokens.expect(',')?;
                self.initial_value(tokens, &declared, &mut variable)?;
            }
        }
        if variable.size == 0 {
            variable.size = variable.initial.len();
        } else if variable.initial.len() > variable.size {
            return Err(declared.at.malformed("more initial values than elements"));
        }
        self.variables.push(variable);
        self.strides.push(declared.stride);
        Ok(())
    }

    fn initial_value(
        &mut self,
        tokens: &mut Tokens,
        declared: &Declaration,
        variable: &mut Variable,
    ) -> Parsed<()> {
        let size = declared.ty.bytes();
        let value = match tokens.next {
            Token::Mark('{') => return Err(tokens.at.unsupported("nested initial values")),
            Token::Name(_) => self.pointer(tokens, variable, size, 0)?,
            _ => {
                let mut value = tokens.literal()?.bits(declared.ty);
                // `0xff00(x)` picks one byte of an address.
                if tokens.eat('(') {
                    value = self.pointer(tokens, variable, size, value.trailing_zeros() % 64)?;
                    tokens.expect(')')?;
                }
                value
            }
        };
        variable.initial.extend(&value.to_le_bytes()[..size]);
        Ok(())
    }

    fn pointer(
        &mut self,
        tokens: &mut Tokens,
        holder: &mut Variable,
        size: usize,
        shift: u32,
    ) -> Parsed<u64> {
        let generic = tokens.eat_token(Token::Name("generic")) && tokens.eat('(');
        let name = tokens.name()?;
        if generic {
            tokens.expect(')')?;
        }
        let offset = tokens.offset()?;
        match self.item(self.unit(), name) {
            Some(&Item::Variable(variable)) => {
                let at = holder.initial.len();
                holder.pointers.push(Pointer {
                    at,
                    size,
                    variable,
                    offset,
                    shift,
                });
                Ok(0)
            }
            Some(&Item::Function(index)) => {
                self.functions[index].address_taken = true;
                Ok((FUNCTION_WINDOW + index as u64) >> shift)
            }
            Some(_) => Err(tokens.at.unsupported(format!("the address of {name}"))),
            None => Err(tokens.at.misused(name, "is not declared")),
        }
    }
}

impl Function {
    /// What a definition must share with its declaration.
    fn shape(&self) -> (bool, usize, usize) {
        (self.is_kernel, self.results.len(), self.parameters.len())
    }

    /// Reads the directives before the body, and returns the one that is unsupported, if any.
    fn tuning(&mut self, tokens: &mut Tokens) -> Parsed<Option<ParseError>> {
        let mut refusal = None;
        while let Token::Dotted(word) = tokens.next {
            let at = tokens.at;
            let mut extent = [1; 3];
            match word {
                "pragma" => {
                    tokens.skip_past(';')?;
                    continue;
                }
                "maxntid"
                | "reqntid"
                | "minnctapersm"
                | "maxnctapersm"
                | "maxnreg"
                | "noreturn"
                | "maxclusterrank"
                | "abi_preserve"
                | "abi_preserve_control" => {}
                "explicitcluster" | "reqnctapercluster" | "blocksareclusters" => {
                    refusal = Some(at.unsupported(format!(".{word}")));
                }
                _ => break,
            }
            tokens.advance();
            for (axis, length) in extent.iter_mut().enumerate() {
                if axis == 0 && matches!(tokens.next, Token::Number(_)) || tokens.eat(',') {
                    *length = tokens.integer()?.min(limits::BLOCK_THREADS.into()) as u32;
                }
            }
            if word.ends_with("ntid") {
                self.max_threads = self.max_threads.min(extent.iter().product());
            }
            if word == "reqntid" {
                self.required_block = Some(extent);
            }
        }
        Ok(refusal)
    }
}
