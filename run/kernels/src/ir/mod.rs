//! The intermediate representation, which readers produce and the interpreter runs.

mod builder;
mod formula;
mod program;

pub use builder::Builder;
pub use formula::{Formula, OPERANDS, formula, vectorised};
pub use program::*;
