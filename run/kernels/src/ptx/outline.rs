//! What the top level of a module declares.

use super::declaration::{Declaration, Formal};
use super::tokens::Position;
use crate::{ParseError, Variable};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a name at the top level stands for.
#[derive(Debug)]
pub enum Item {
    Variable(usize),
    Function(usize),
    Shared(Declaration),
    /// With the size of its elements.
    DynamicShared(usize),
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
    pub summary: Summary,
}

/// Everything at the top level of a module.
#[derive(Debug, Default)]
pub struct Outline {
    pub items: FxHashMap<String, Item>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The size of an element of each variable.
    pub strides: Vec<usize>,
    /// The source files, by their numbers in `.loc`.
    pub files: FxHashMap<u64, Arc<str>>,
}

/// What checking a function's body learnt.
#[derive(Debug, Default)]
pub struct Summary {
    /// The first thing in it that is unsupported or too large.
    pub refusal: Option<ParseError>,
    pub pointed_to: Vec<usize>,
    pub callees: Vec<usize>,
    pub calls_indirectly: bool,
}
