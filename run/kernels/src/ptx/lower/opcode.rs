//! An instruction's name and modifiers.

use crate::ir::float::Modifiers;
use crate::number::{Format, Rounding, Type};
use crate::ptx::tokens::{Parsed, Position, Tokens};
use crate::{ParseError, Scope, Space};
use smallvec::SmallVec;

/// Lowering takes the modifiers that it understands. One that is left over refuses the instruction.
pub struct Opcode<'a> {
    pub name: &'a str,
    left: SmallVec<[&'a str; 8]>,
    written: Tokens<'a>,
    at: Position,
}

impl<'a> Opcode<'a> {
    pub fn read(name: &'a str, at: Position, tokens: &mut Tokens<'a>) -> Self {
        let written = *tokens;
        let left = std::iter::from_fn(|| tokens.dotted()).collect();
        Self {
            name,
            left,
            written,
            at,
        }
    }

    pub fn unsupported(&self) -> ParseError {
        let mut tokens = self.written;
        let mut words = vec![self.name];
        words.extend(std::iter::from_fn(|| tokens.dotted()));
        self.at.unsupported(words.join("."))
    }

    /// To be called once the modifiers are taken, and before the operands are read, since an
    /// unsupported form may have other operands.
    pub fn done(&self) -> Parsed<()> {
        self.require(self.left.is_empty())
    }

    pub fn require(&self, supported: bool) -> Parsed<()> {
        if supported {
            Ok(())
        } else {
            Err(self.unsupported())
        }
    }

    pub fn take_with<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut words = self.left.iter().enumerate();
        let (index, value) = words.find_map(|(index, word)| Some((index, meaning(word)?)))?;
        self.left.remove(index);
        Some(value)
    }

    pub fn one_of(&mut self, words: &[&str]) -> Option<&'a str> {
        self.take_with(|word| words.contains(&word).then_some(word))
    }

    /// Like [`one_of`](Self::one_of), where one must be there.
    pub fn choice(&mut self, words: &[&str]) -> Parsed<&'a str> {
        self.one_of(words).ok_or_else(|| self.unsupported())
    }

    pub fn flag(&mut self, word: &str) -> bool {
        self.one_of(&[word]).is_some()
    }

    /// Drops modifiers that change nothing in a machine that runs one access at a time.
    pub fn ignore(&mut self, ignored: impl Fn(&str) -> bool) {
        self.left.retain(|word| !ignored(word));
    }

    pub fn ty(&mut self) -> Parsed<Type> {
        self.take_with(Type::named)
            .ok_or_else(|| match self.left.is_empty() {
                true => self.at.malformed(format!("`{}` lacks a type", self.name)),
                false => self.unsupported(),
            })
    }

    /// `.rn` and its kin, followed by `suffix`.
    pub fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.take_with(|word| match word.strip_suffix(suffix)? {
            "rn" => Some(Rounding::Nearest),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    pub fn modifiers(&mut self, format: Format) -> Modifiers {
        Modifiers {
            format,
            rounding: self.rounding("").unwrap_or(Rounding::Nearest),
            ftz: self.flag("ftz"),
            saturates: self.flag("sat"),
            relu: self.flag("relu"),
        }
    }

    pub fn scope(&mut self) -> Option<Scope> {
        self.take_with(|word| match word {
            "cta" | "cluster" => Some(Scope::Block),
            "gpu" | "gl" => Some(Scope::Device),
            "sys" => Some(Scope::System),
            _ => None,
        })
    }

    pub fn space(&mut self) -> Option<Space> {
        self.take_with(|word| match word {
            "global" | "const" => Some(Space::Global),
            // A launch has no clusters, so a cluster's shared memory is the block's.
            "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "local" | "param::func" => Some(Space::Local),
            "param" | "param::entry" => Some(Space::Parameter),
            _ => None,
        })
    }
}
