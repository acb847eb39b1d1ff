//! Declarations of variables and parameters.

use super::tokens::{Parsed, Position, Token, Tokens};
use crate::limits;
use crate::number::Type;

/// What precedes the names in a declaration, after the state space.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    pub ty: Type,
    pub vector: usize,
    is_managed: bool,
    align: usize,
}

/// One declared name.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub ty: Type,
    /// Zero for an array of unstated length.
    pub size: usize,
    pub align: usize,
    pub is_managed: bool,
    /// The size of an element of an array.
    pub stride: usize,
    pub at: Position,
}

impl Declaration {
    /// Its offset in an area whose first `used` bytes are taken, which then include it.
    pub fn place(&self, used: &mut usize, limit: usize, what: &'static str) -> Parsed<usize> {
        let offset = used.next_multiple_of(self.align);
        *used = self.at.within(offset + self.size, limit, what)?;
        Ok(offset)
    }
}

/// A parameter or result of a function.
#[derive(Clone, Debug)]
pub struct Formal {
    pub declaration: Declaration,
    pub in_register: bool,
}

impl Tokens<'_> {
    pub fn element(&mut self) -> Parsed<Element> {
        let (mut ty, mut vector, mut align, mut pointer) = (None, 1, 1, false);
        let mut is_managed = false;
        while let Some(word) = self.dotted() {
            match word {
                "align" => {
                    let bytes = self.integer()?;
                    if !bytes.is_power_of_two() || bytes > 1 << 31 {
                        return Err(self.at.malformed(format!("{bytes} is no alignment")));
                    }
                    // After `.ptr` it is the alignment of what is pointed to.
                    align = if pointer { align } else { bytes as usize };
                }
                "v2" => vector = 2,
                "v4" => vector = 4,
                "ptr" => pointer = true,
                "global" | "shared" | "const" | "local" if pointer => {}
                "attribute" => {
                    is_managed =
                        self.eat('(') && self.eat_token(Token::Dotted("managed")) && self.eat(')');
                    if !is_managed {
                        return Err(self.at.unsupported(".attribute other than .managed"));
                    }
                }
                "texref" | "samplerref" | "surfref" | "b128" => {
                    return Err(self.at.unsupported(format!(".{word}")));
                }
                _ => {
                    let unknown = || self.at.malformed(format!("`.{word}` is no type"));
                    ty = Some(Type::named(word).ok_or_else(unknown)?);
                }
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type"))?;
        let align = align.max(ty.bytes() * vector);
        Ok(Element {
            ty,
            vector,
            is_managed,
            align,
        })
    }

    pub fn declaration(&mut self, element: Element) -> Parsed<Declaration> {
        let at = self.at;
        let name = self.name()?.to_owned();
        let stride = element.ty.bytes() * element.vector;
        let mut size = stride;
        while self.eat('[') {
            size = size.saturating_mul(match self.next {
                Token::Mark(']') => 0,
                _ => self.integer()? as usize,
            });
            self.expect(']')?;
        }
        Ok(Declaration {
            name,
            ty: element.ty,
            size: at.within(size, limits::VARIABLE_BYTES, "bytes in a variable")?,
            align: element.align,
            is_managed: element.is_managed,
            stride,
            at,
        })
    }

    /// A list of parameters in parentheses, if there is one.
    pub fn formals(&mut self) -> Parsed<Vec<Formal>> {
        let mut formals = Vec::new();
        if !self.eat('(') || self.eat(')') {
            return Ok(formals);
        }
        loop {
            let in_register = self.eat_token(Token::Dotted("reg"));
            if !in_register && !self.eat_token(Token::Dotted("param")) {
                return Err(self.expected("`.param`"));
            }
            let element = self.element()?;
            formals.push(Formal {
                declaration: self.declaration(element)?,
                in_register,
            });
            if !self.eat(',') {
                return self.expect(')').map(|()| formals);
            }
        }
    }
}
