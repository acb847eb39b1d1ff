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
    pub is_weak: bool,
    pub unit: usize,
    /// The directive before its body that is unsupported.
    pub refusal: Option<ParseError>,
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
    pub units: Vec<Unit>,
    /// The names that all units see.
    pub linked: FxHashMap<String, Item>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The size of an element of each variable.
    pub strides: Vec<usize>,
    /// The greatest `sm_NN` that a unit is for.
    pub target: u32,
}

impl Outline {
    /// What `name` stands for in a unit.
    pub fn item(&self, unit: usize, name: &str) -> Option<&Item> {
        self.units[unit]
            .items
            .get(name)
            .or_else(|| self.linked.get(name))
    }
}

/// The text from one `.version` to the next, as one run of a compiler wrote it.
#[derive(Debug, Default)]
pub struct Unit {
    /// The names that other units do not see.
    pub items: FxHashMap<String, Item>,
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
