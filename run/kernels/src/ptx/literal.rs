//! Numbers written in PTX.

use super::tokens::{Parsed, Token, Tokens};
use crate::number::{Format, Rounding, Type};

#[derive(Clone, Copy)]
pub enum Literal {
    Integer(u64),
    Float(Format, u64),
}

impl Literal {
    fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_suffix('U').unwrap_or(text);
        let radix = |skip, radix| u64::from_str_radix(&digits[skip..], radix).ok();
        Some(match text.as_bytes() {
            [b'0', b'f' | b'F', ..] if text.len() == 10 => Self::Float(Format::F32, radix(2, 16)?),
            [b'0', b'd' | b'D', ..] if text.len() == 18 => Self::Float(Format::F64, radix(2, 16)?),
            [b'0', b'x' | b'X', ..] => Self::Integer(radix(2, 16)?),
            [b'0', b'b' | b'B', ..] => Self::Integer(radix(2, 2)?),
            _ if text.contains(['.', 'e', 'E']) => {
                Self::Float(Format::F64, text.parse::<f64>().ok()?.to_bits())
            }
            [b'0', ..] => Self::Integer(radix(0, 8)?),
            _ => Self::Integer(radix(0, 10)?),
        })
    }

    /// Its bits as an operand of type `ty`.
    pub fn bits(self, ty: Type) -> u64 {
        match (self, ty.format()) {
            (Self::Integer(value), Some(to)) => to.narrow(value as i64 as f64, Rounding::Nearest),
            (Self::Float(from, bits), Some(to)) if from != to => {
                to.narrow(from.widen(bits), Rounding::Nearest)
            }
            (Self::Integer(bits) | Self::Float(_, bits), _) => bits,
        }
    }
}

impl Tokens<'_> {
    pub fn literal(&mut self) -> Parsed<Literal> {
        let negative = self.eat('-');
        let literal = match self.next {
            Token::Number(text) => Literal::parse(text),
            Token::Mark('(' | '~') => return Err(self.at.unsupported("constant expression")),
            _ => None,
        };
        let literal = literal.ok_or_else(|| self.expected("a number"))?;
        self.advance();
        Ok(match literal {
            Literal::Integer(value) if negative => Literal::Integer(value.wrapping_neg()),
            Literal::Float(format, bits) if negative => {
                Literal::Float(format, bits ^ format.sign())
            }
            literal => literal,
        })
    }

    pub fn integer(&mut self) -> Parsed<u64> {
        let before = *self;
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            Literal::Float(..) => Err(before.expected("an integer")),
        }
    }

    /// The `+4` or `-4` after an address, or zero.
    pub fn offset(&mut self) -> Parsed<u64> {
        match self.eat('+') || self.next == Token::Mark('-') {
            true => self.integer(),
            false => Ok(0),
        }
    }
}
