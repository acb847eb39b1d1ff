//! The tokens of PTX text.

use crate::{Location, ParseError};
use std::fmt;

pub(crate) use crate::error::Parsed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Name(&'a str),
    /// A directive or modifier, without its dot.
    Dotted(&'a str),
    Number(&'a str),
    Quoted(&'a str),
    Mark(char),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(text) | Self::Number(text) => write!(f, "`{text:.80}`"),
            Self::Dotted(text) => write!(f, "`.{text:.80}`"),
            Self::Quoted(_) => f.write_str("a string"),
            Self::Mark(mark) => write!(f, "`{}`", mark.escape_debug()),
            Self::End => f.write_str("the end of the text"),
        }
    }
}

/// Where a token begins.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: usize,
    pub line: u32,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };

    pub fn location(self) -> Location {
        Location::Line(self.line)
    }

    pub fn malformed(self, message: impl Into<String>) -> ParseError {
        self.location().malformed(message)
    }

    /// The error for a `name` that `is` something that it must not be.
    pub fn misused(self, name: &str, is: &str) -> ParseError {
        self.malformed(format!("`{name}` {is}"))
    }

    pub fn unsupported(self, name: impl Into<String>) -> ParseError {
        self.location().unsupported(name)
    }

    pub fn within(self, amount: usize, limit: usize, what: &'static str) -> Parsed<usize> {
        self.location().within(amount, limit, what)
    }
}

/// A reader that looks one token ahead.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    source: &'a str,
    pub next: Token<'a>,
    pub at: Position,
    end: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str, at: Position) -> Self {
        let mut tokens = Self {
            source,
            next: Token::End,
            at,
            end: at.offset,
        };
        tokens.advance();
        tokens
    }

    /// The same text, from another token on.
    pub fn resume(&self, at: Position) -> Self {
        Self::new(self.source, at)
    }

    /// Moves on, and returns the token that was next.
    pub fn advance(&mut self) -> Token<'a> {
        let rest = self.skip_blanks();
        let (token, len) = match rest.as_bytes() {
            [] => (Token::End, 0),
            [b'.', first, ..] if is_word(*first) => {
                let len = span(rest, |before, byte, after| {
                    is_word(byte) || byte == b':' && (before == b':' || after == b':')
                });
                (Token::Dotted(&rest[1..len]), len)
            }
            [b'0'..=b'9', ..] => {
                let decimal = !rest
                    .as_bytes()
                    .get(1)
                    .is_some_and(|b| b"xXfFdD".contains(b));
                let len = span(rest, |before, byte, _| {
                    let exponent = decimal && before | 0x20 == b'e' && b"+-".contains(&byte);
                    is_word(byte) || byte == b'.' || exponent
                });
                (Token::Number(&rest[..len]), len)
            }
            [first, ..] if is_word(*first) || *first == b'%' => {
                let len = span(rest, |_, byte, _| is_word(byte));
                (Token::Name(&rest[..len]), len)
            }
            [b'"', ..] => match rest[1..].find(['"', '\n']) {
                Some(len) if rest[1 + len..].starts_with('"') => {
                    (Token::Quoted(&rest[1..=len]), len + 2)
                }
                _ => (Token::Mark('"'), 1),
            },
            _ => {
                let mark = rest.chars().next().unwrap_or_default();
                (Token::Mark(mark), mark.len_utf8())
            }
        };
        self.at.offset = self.source.len() - rest.len();
        self.end = self.at.offset + len;
        std::mem::replace(&mut self.next, token)
    }

    fn skip_blanks(&mut self) -> &'a str {
        let mut rest = &self.source[self.end..];
        loop {
            let len = match rest.as_bytes() {
                [b'\n', ..] => {
                    self.at.line += 1;
                    1
                }
                [b' ' | b'\t' | b'\r' | b'\x0c', ..] => 1,
                [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => {
                    let len = rest[2..].find("*/").map_or(rest.len(), |len| len + 4);
                    self.at.line += rest[..len].matches('\n').count() as u32;
                    len
                }
                _ => return rest,
            };
            rest = &rest[len..];
        }
    }

    pub fn expected(&self, what: impl fmt::Display) -> ParseError {
        self.at
            .malformed(format!("expected {what}, found {}", self.next))
    }

    pub fn eat(&mut self, mark: char) -> bool {
        self.eat_token(Token::Mark(mark))
    }

    pub fn eat_token(&mut self, token: Token) -> bool {
        let found = self.next == token;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, mark: char) -> Parsed<()> {
        match self.eat(mark) {
            true => Ok(()),
            false => Err(self.expected(Token::Mark(mark))),
        }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        let Token::Name(name) = self.next else {
            return Err(self.expected("a name"));
        };
        self.advance();
        Ok(name)
    }

    pub fn dotted(&mut self) -> Option<&'a str> {
        let Token::Dotted(word) = self.next else {
            return None;
        };
        self.advance();
        Some(word)
    }

    pub fn skip_to(&mut self, mark: char) {
        while ![Token::Mark(mark), Token::End].contains(&self.next) {
            self.advance();
        }
    }

    pub fn skip_past(&mut self, mark: char) -> Parsed<()> {
        self.skip_to(mark);
        self.expect(mark)
    }

    /// Skips from an opening brace past the one that closes it.
    pub fn skip_braces(&mut self) -> Parsed<()> {
        let mut open = 0;
        loop {
            match self.advance() {
                Token::Mark('{') => open += 1,
                Token::Mark('}') if open <= 1 => return Ok(()),
                Token::Mark('}') => open -= 1,
                Token::End => return Err(self.expected("`}`")),
                _ => {}
            }
        }
    }

    /// Skips a debugging directive that ends with its line.
    pub fn skip_line(&mut self) {
        let line = self.at.line;
        while self.at.line == line && self.advance() != Token::End {}
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

/// The length of the token that starts `text`. `continues` sees each later byte and its neighbours.
fn span(text: &str, continues: impl Fn(u8, u8, u8) -> bool) -> usize {
    let bytes = text.as_bytes();
    let after = |index: usize| bytes.get(index + 1).copied().unwrap_or(0);
    (1..bytes.len())
        .find(|&index| !continues(bytes[index - 1], bytes[index], after(index)))
        .unwrap_or(bytes.len())
}
