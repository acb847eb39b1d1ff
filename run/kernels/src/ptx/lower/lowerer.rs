//! The state of lowering: the names in scope, and the function's frame.

use crate::SourceLine;
use crate::ir::{Builder, Formula, Label, Place, Reg, Table, Width};
use crate::number::Type;
use crate::ptx::outline::{Outline, Summary};
use crate::ptx::tokens::{Position, Tokens};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Symbol {
    Register(Reg),
    /// A variable, and the size of its elements.
    Memory(Place, usize),
    Function(usize),
    Targets(Table),
    /// Its declaration has refused the function.
    Refused,
}

/// What is declared between a pair of braces.
#[derive(Default)]
pub struct Scope<'a> {
    pub symbols: FxHashMap<Cow<'a, str>, Symbol>,
    /// The prefix, count and type of each `%r<9>`. A register is made when it is first named.
    pub families: FxHashMap<&'a str, (u64, Type)>,
    pub labels: FxHashMap<&'a str, usize>,
    /// Labels that were named here or further in, and may be defined later.
    pub wanted: Vec<(&'a str, Label, Position)>,
}

/// The function being lowered.
#[derive(Default)]
pub struct Frame {
    pub registers: Vec<Reg>,
    pub bytes: usize,
    /// The register that holds the frame's address, and where `ret` leads. A kernel has neither.
    pub callee: Option<(Reg, Label)>,
}

pub struct Lowerer<'a> {
    pub outline: &'a Outline,
    pub tokens: Tokens<'a>,
    /// The start of the statement being lowered.
    pub at: Position,
    pub ir: Builder,
    pub summary: Summary,
    pub functions: FxHashMap<usize, Label>,
    /// The offsets of the module's shared variables that are in use, by line and name.
    pub shared: FxHashMap<(u32, &'a str), usize>,
    /// The registers that were declared as predicates.
    pub predicates: FxHashSet<usize>,
    /// The unit of the function being lowered.
    pub unit: usize,
    /// How many of the registers were made for one instruction.
    pub temporaries: usize,
    /// Registers that carry a call's return site and the addresses of its results and arguments.
    pub arguments: Vec<Reg>,
    pub scopes: Vec<Scope<'a>>,
    pub frame: Frame,
    /// The line that each file, line and column of a `.loc` was last attributed to.
    pub sources: FxHashMap<[u64; 3], SourceLine>,
}

impl<'a> Lowerer<'a> {
    pub fn new(outline: &'a Outline, tokens: Tokens<'a>) -> Self {
        Self {
            outline,
            tokens,
            at: tokens.at,
            ir: Builder::new(),
            summary: Summary::default(),
            functions: FxHashMap::default(),
            shared: FxHashMap::default(),
            predicates: FxHashSet::default(),
            unit: 0,
            temporaries: 0,
            arguments: Vec::new(),
            scopes: Vec::new(),
            frame: Frame::default(),
            sources: FxHashMap::default(),
        }
    }

    pub fn move_to(&mut self, at: Position) {
        (self.at, self.ir.at) = (at, at.location());
    }

    /// Computes into a temporary.
    pub fn derive<const N: usize>(
        &mut self,
        from: [Reg; N],
        function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
    ) -> Reg {
        let to = self.temporary(Width::Wide);
        self.ir.compute(to, from, function);
        to
    }

    /// Computes a shared formula into a temporary.
    pub fn evaluate(&mut self, width: Width, operands: &[Reg], formula: Formula) -> Reg {
        self.temporaries += 1;
        self.ir.derive(width, operands, formula)
    }

    pub fn temporary(&mut self, width: Width) -> Reg {
        self.temporaries += 1;
        self.ir.register(width)
    }
}
