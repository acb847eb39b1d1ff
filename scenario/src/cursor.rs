//! The words of one line of a scenario.

use inflight_model::{Malformed, Nanos, Position};

pub(super) type Parsed<T> = Result<T, Malformed>;

/// A position within a line, always at the start of a token.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
    pub at: Position,
}

fn in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

impl<'a> Cursor<'a> {
    pub fn new(line: u32, text: &'a str) -> Self {
        let mut cursor = Self {
            rest: text,
            at: Position { line, column: 1 },
        };
        cursor.skip(0);
        cursor
    }

    fn skip(&mut self, bytes: usize) {
        let rest = self.rest[bytes..].trim_start();
        self.at.column += self.rest[..self.rest.len() - rest.len()].chars().count() as u32;
        self.rest = if rest.starts_with('#') { "" } else { rest };
    }

    /// The next word or punctuation mark, which is empty at the end of the line.
    pub fn peek(&self) -> &'a str {
        let length = match self.rest.chars().next() {
            Some(first) if in_word(first) => {
                self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len())
            }
            Some('.') if self.rest.starts_with("..") => 2,
            first => first.map_or(0, char::len_utf8),
        };
        &self.rest[..length]
    }

    /// The token after the next one.
    pub fn peek_second(mut self) -> &'a str {
        self.take();
        self.peek()
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.skip(token.len());
        token
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// Takes the next token if it is `keyword`, in any case.
    pub fn accept(&mut self, keyword: &str) -> bool {
        let found = self.peek().eq_ignore_ascii_case(keyword);
        if found {
            self.take();
        }
        found
    }

    pub fn require(&mut self, keyword: &str) -> Parsed<()> {
        if self.accept(keyword) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{keyword}`")))
        }
    }

    pub fn require_end(&self) -> Parsed<()> {
        if self.is_done() {
            Ok(())
        } else {
            Err(self.expected("the end of the line"))
        }
    }

    /// Takes one of `choices`, or says which they are.
    pub fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<T> {
        let token = self.peek();
        let Some((_, value)) = choices
            .iter()
            .find(|(keyword, _)| token.eq_ignore_ascii_case(keyword))
        else {
            let keywords: Vec<String> = choices
                .iter()
                .map(|(keyword, _)| format!("`{keyword}`"))
                .collect();
            return Err(self.expected(&format!("one of {}", keywords.join(", "))));
        };
        self.take();
        Ok(*value)
    }

    pub fn expected(&self, what: &str) -> Malformed {
        self.at.error(match self.peek() {
            "" => format!("expected {what}, found the end of the line"),
            found => format!(
                "expected {what}, found `{}`",
                found.chars().take(40).collect::<String>()
            ),
        })
    }

    pub fn number<T: TryFrom<u64>>(&mut self, what: &str) -> Parsed<T> {
        let digits = self.peek().replace('_', "").to_ascii_lowercase();
        let number = digits
            .strip_prefix("0x")
            .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
        let number = number
            .ok()
            .and_then(|number| T::try_from(number).ok())
            .ok_or_else(|| self.expected(what))?;
        self.take();
        Ok(number)
    }

    /// A number of bytes, perhaps with a binary unit, as in `4MiB`.
    pub fn size(&mut self, what: &str) -> Parsed<usize> {
        const UNITS: &[(&str, usize)] = &[("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
        let (word, mut rest) = (self.peek(), *self);
        let digits = word
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(word.len());
        rest.skip(digits);
        let unit = UNITS.iter().find(|(name, _)| rest.accept(name));
        let Some((count, (_, unit))) = word[..digits].parse::<usize>().ok().zip(unit) else {
            return self.number(what);
        };
        *self = rest;
        Ok(count.saturating_mul(*unit))
    }

    pub fn duration(&mut self) -> Parsed<Nanos> {
        let digits = self
            .rest
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(self.rest.len());
        let count: u64 = self.rest[..digits]
            .parse()
            .map_err(|_| self.expected("a duration, such as `20ms`"))?;
        self.skip(digits);
        let unit = self.one_of(&[
            ("ns", 1),
            ("us", 1_000),
            ("µs", 1_000),
            ("ms", 1_000_000),
            ("s", 1_000_000_000),
        ])?;
        Ok(Nanos(count.saturating_mul(unit)))
    }
}
