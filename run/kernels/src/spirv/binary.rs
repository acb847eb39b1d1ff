//! A module as a list of instructions.

use crate::error::Parsed;
use crate::{Location, ParseError, limits};
use spirv::Op;
use std::ops::Range;

const HEADER_WORDS: usize = 5;

/// The result of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u32);

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "%{}", self.0)
    }
}

#[derive(Debug)]
pub struct Binary {
    words: Vec<u32>,
    /// Where each instruction begins.
    starts: Vec<u32>,
}

impl Binary {
    pub fn read(bytes: &[u8]) -> Parsed<Self> {
        let header = Location::Instruction(0);
        header.within(bytes.len(), limits::SOURCE_BYTES, "bytes of SPIR-V")?;
        let (words, rest) = bytes.as_chunks();
        let mut words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
        if words.first() == Some(&spirv::MAGIC_NUMBER.swap_bytes()) {
            words.iter_mut().for_each(|word| *word = word.swap_bytes());
        }
        if words.len() < HEADER_WORDS || words[0] != spirv::MAGIC_NUMBER || !rest.is_empty() {
            return Err(header.malformed("this is not a SPIR-V module"));
        }
        let (mut starts, mut next) = (Vec::new(), HEADER_WORDS);
        while let Some(first) = words.get(next) {
            starts.push(next as u32);
            let length = (first >> 16) as usize;
            next += length;
            if length == 0 || next > words.len() {
                let at = Location::Instruction(starts.len() as u32);
                return Err(at.malformed("the instruction's length is wrong"));
            }
        }
        Ok(Self { words, starts })
    }

    pub fn all(&self) -> Range<usize> {
        0..self.starts.len()
    }

    pub fn get(&self, index: usize) -> Instruction<'_> {
        let words = &self.words[self.starts[index] as usize..];
        Instruction {
            opcode: words[0] & 0xffff,
            operands: &words[1..words[0] as usize >> 16],
            at: Location::Instruction(index as u32 + 1),
        }
    }
}

/// An instruction. Its result's type and id, if it has them, are its first two operands.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub opcode: u32,
    pub operands: &'a [u32],
    pub at: Location,
}

impl<'a> Instruction<'a> {
    /// `None` for an opcode that Khronos has not published.
    pub fn op(&self) -> Option<Op> {
        Op::from_u32(self.opcode)
    }

    pub fn name(&self) -> String {
        self.op().map_or_else(
            || format!("opcode {}", self.opcode),
            |op| format!("Op{op:?}"),
        )
    }

    pub fn unsupported(&self) -> ParseError {
        self.at.unsupported(self.name())
    }

    /// The error for an instruction that `has` something wrong.
    pub fn malformed(&self, has: &str) -> ParseError {
        self.at.malformed(format!("{} has {has}", self.name()))
    }

    pub fn word(&self, index: usize) -> Parsed<u32> {
        let word = self.operands.get(index).copied();
        word.ok_or_else(|| self.malformed("too few operands"))
    }

    pub fn id(&self, index: usize) -> Parsed<Id> {
        self.word(index).map(Id)
    }

    /// The operands from `index` on.
    pub fn rest(&self, index: usize) -> &'a [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    pub fn ids(&self, index: usize) -> impl ExactSizeIterator<Item = Id> + use<'a> {
        self.rest(index).iter().copied().map(Id)
    }

    /// A literal number of `bytes`, which takes one word or two.
    pub fn number(&self, index: usize, bytes: usize) -> Parsed<u64> {
        let high = if bytes > 4 { self.word(index + 1)? } else { 0 };
        Ok(u64::from(high) << 32 | u64::from(self.word(index)?))
    }

    pub fn string(&self, index: usize) -> String {
        let bytes = self.rest(index).iter().flat_map(|word| word.to_le_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
