//! Reads the top level of a module. Function bodies are left to [`lower`](crate::lower).

mod declaration;
mod literal;
mod tokens;
mod variable;

pub use declaration::{Declaration, Formal};
pub use tokens::{Parsed, Position, Token, Tokens};
pub use variable::Variable;

use crate::{ParseError, ParseErrorKind, limits, lower};
use rustc_hash::FxHashMap;

/// What a name at the top level stands for.
#[derive(Debug)]
pub enum Item {
    Variable(usize),
    Function(usize),
    Shared(Declaration),
    DynamicShared,
    /// Refuses the kernels that name it.
    Unsupported(String),
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub at: Position,
    pub results: Vec<Formal>,
    pub parameters: Vec<Formal>,
    /// Its opening brace, unless it is only declared.
    pub body: Option<Position>,
    pub max_threads: u32,
    pub required_block: Option<[u32; 3]>,
    pub address_taken: bool,
    pub survey: lower::Survey,
}

/// Everything at the top level of a module.
#[derive(Debug, Default)]
pub struct Outline {
    pub items: FxHashMap<String, Item>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
}

impl Outline {
    pub fn read(source: &str) -> Parsed<Self> {
        let mut outline = Self::default();
        let tokens = &mut Tokens::new(source, Position::START);
        if !tokens.eat_token(Token::Dotted("version")) {
            return Err(tokens.expected("`.version`"));
        }
        tokens.literal()?;
        if tokens.next != Token::Dotted("target") {
            return Err(tokens.expected("`.target`"));
        }
        while tokens.next != Token::End {
            outline.directive(tokens)?;
        }
        Ok(outline)
    }

    fn directive(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        if tokens.next == Token::Dotted("file") {
            tokens.skip_line();
            return Ok(());
        }
        let external = tokens.eat_token(Token::Dotted("extern"));
        let before = *tokens;
        match tokens.dotted() {
            Some("visible" | "weak" | "common") => {}
            Some("target") => while tokens.name().map(|_| tokens.eat(','))? {},
            Some("address_size") => {
                if tokens.integer()? != 64 {
                    return Err(before.at.unsupported("addresses of other than 64 bits"));
                }
            }
            Some("section") => tokens.skip_past('}')?,
            Some("pragma") => tokens.skip_past(';')?,
            Some(kind @ ("entry" | "func")) => self.function(tokens, kind == "entry")?,
            Some(space @ ("global" | "const" | "shared")) => {
                self.variables(tokens, space == "shared", external)?;
            }
            Some(word @ ("alias" | "tex" | "local" | "reg")) => {
                return Err(before.at.unsupported(format!(".{word} outside a function")));
            }
            _ => return Err(before.expected("a directive")),
        }
        Ok(())
    }

    fn define(&mut self, name: &str, item: Item, at: Position) -> Parsed<()> {
        match self.items.insert(name.to_owned(), item) {
            None | Some(Item::Unsupported(_) | Item::DynamicShared) => Ok(()),
            Some(_) => Err(at.malformed(format!("`{name}` is defined twice"))),
        }
    }

    fn variables(&mut self, tokens: &mut Tokens, shared: bool, external: bool) -> Parsed<()> {
        let element = match tokens.element() {
            Err(ParseError {
                kind: ParseErrorKind::Unsupported(what),
                ..
            }) => {
                while !matches!(tokens.next, Token::Name(_) | Token::End) {
                    tokens.advance();
                }
                self.define(tokens.name()?, Item::Unsupported(what), tokens.at)?;
                return tokens.skip_past(';');
            }
            element => element?,
        };
        loop {
            let declared = tokens.declaration(element)?;
            let (name, at) = (declared.name.clone(), declared.at);
            match (shared, external) {
                (true, true) => self.define(&name, Item::DynamicShared, at)?,
                (true, false) => self.define(&name, Item::Shared(declared), at)?,
                (false, true) => {
                    let item = Item::Unsupported(format!("external variable {name}"));
                    self.items.entry(name).or_insert(item);
                }
                (false, false) => self.variable(tokens, declared)?,
            }
            if !tokens.eat(',') {
                return tokens.expect(';');
            }
        }
    }

    fn function(&mut self, tokens: &mut Tokens, is_kernel: bool) -> Parsed<()> {
        let mut function = Function {
            is_kernel,
            at: tokens.at,
            results: tokens.formals()?,
            name: tokens.name()?.to_owned(),
            parameters: tokens.formals()?,
            body: None,
            max_threads: limits::BLOCK_THREADS,
            required_block: None,
            address_taken: false,
            survey: lower::Survey::default(),
        };
        let refusal = function.tuning(tokens)?;
        function.body = (!tokens.eat(';') && tokens.next == Token::Mark('{')).then_some(tokens.at);
        let defines = function.body.is_some();
        let index = match self.items.get(&function.name) {
            Some(&Item::Function(_)) if !defines => return Ok(()),
            Some(&Item::Function(index)) if self.functions[index].body.is_none() => {
                let declared = &mut self.functions[index];
                if declared.shape() != function.shape() {
                    return Err(function.at.malformed("this differs from the declaration"));
                }
                function.address_taken = declared.address_taken;
                *declared = function;
                index
            }
            _ => {
                self.define(
                    &function.name,
                    Item::Function(self.functions.len()),
                    function.at,
                )?;
                self.functions.push(function);
                self.functions.len() - 1
            }
        };
        if defines {
            let mut survey = lower::survey(self, index, tokens)?;
            survey.refusal = refusal.or(survey.refusal);
            for &pointed in &survey.pointed_to {
                self.functions[pointed].address_taken = true;
            }
            self.functions[index].survey = survey;
        }
        Ok(())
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
