//! Module variables and their initial values.

use super::{Declaration, Item, Outline, Parsed, Token, Tokens};
use crate::program::FUNCTION_WINDOW;

/// A `.global` or `.const` variable of a module.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the PTX.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    initial: Vec<u8>,
    pointers: Vec<Pointer>,
}

/// Initial bytes that hold the address of a variable, or one byte of that address.
#[derive(Clone, Debug)]
struct Pointer {
    at: usize,
    size: usize,
    variable: usize,
    offset: u64,
    shift: u32,
}

impl Variable {
    /// The bytes that it starts with; the rest are zero. `addresses` are those of all the module's
    /// variables, in order, since one may point to another.
    pub fn initial_bytes(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.initial.clone();
        for pointer in &self.pointers {
            let base = addresses.get(pointer.variable).copied().unwrap_or(0);
            let value = base.wrapping_add(pointer.offset) >> pointer.shift;
            bytes[pointer.at..][..pointer.size]
                .copy_from_slice(&value.to_le_bytes()[..pointer.size]);
        }
        bytes
    }
}

impl Outline {
    /// Adds a declared variable, reading its `= …` if it has one.
    pub(super) fn variable(&mut self, tokens: &mut Tokens, declared: Declaration) -> Parsed<()> {
        self.define(
            &declared.name,
            Item::Variable(self.variables.len()),
            tokens.at,
        )?;
        let mut variable = Variable {
            name: declared.name.clone(),
            size: declared.size,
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
        match self.items.get(name) {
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
            None => Err(tokens.at.malformed(format!("`{name}` is not declared"))),
        }
    }
}
