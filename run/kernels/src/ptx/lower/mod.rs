//! Lowers function bodies, straight from their tokens, to a [`Program`].
//!
//! Each body is lowered once when its module is read, to check it, and again for each kernel that
//! is asked for and reaches it.

mod asynchronous;
mod bits;
mod body;
mod call;
mod collective;
mod compare;
mod convert;
mod float;
mod function;
mod instruction;
mod integer;
mod lowerer;
mod memory;
mod opcode;
mod operand;

use super::outline::{Outline, Summary};
use super::tokens::{Parsed, Position, Tokens};
use crate::ir::{Program, Table};
use lowerer::Lowerer;
use rustc_hash::FxHashSet;

/// Checks the body of function `index`, and moves `tokens` past it.
pub fn check(outline: &Outline, index: usize, tokens: &mut Tokens) -> Parsed<Summary> {
    let mut lowerer = Lowerer::new(outline, *tokens);
    lowerer.function(index, false)?;
    *tokens = tokens.resume(lowerer.tokens.at);
    Ok(lowerer.summary)
}

/// Lowers a kernel with every function that it can reach.
pub fn link(outline: &Outline, kernel: usize, source: &str) -> Parsed<Program> {
    let (order, reentrant) = callees_first(outline, kernel);
    let mut lowerer = Lowerer::new(outline, Tokens::new(source, Position::START));
    for index in order {
        let function = &outline.functions[index];
        let Some(body) = function.body else {
            return Err(function
                .at
                .unsupported(format!("external function {}", function.name)));
        };
        if let Some(refusal) = function
            .refusal
            .as_ref()
            .or(function.summary.refusal.as_ref())
        {
            return Err(refusal.clone());
        }
        lowerer.tokens = Tokens::new(source, body);
        lowerer.function(index, reentrant)?;
    }
    for (&index, &label) in &lowerer.functions {
        if outline.functions[index].address_taken {
            let table = &mut lowerer.ir.program.tables[Table::FUNCTIONS.0];
            table.resize(table.len().max(index + 1), None);
            table[index] = Some(label);
        }
    }
    lowerer
        .summary
        .refusal
        .map_or_else(|| lowerer.ir.finish(), Err)
}

/// The functions that `kernel` reaches, and whether any may be called while it runs.
fn callees_first(outline: &Outline, kernel: usize) -> (Vec<usize>, bool) {
    let (mut order, mut reentrant, mut indirect) = (Vec::new(), false, false);
    let (mut entered, mut left) = (FxHashSet::default(), FxHashSet::default());
    let mut stack = vec![(kernel, false)];
    while let Some((index, leaving)) = stack.pop() {
        let summary = &outline.functions[index].summary;
        if leaving {
            left.insert(index);
            order.push(index);
        } else if entered.insert(index) {
            stack.push((index, true));
            stack.extend(summary.callees.iter().map(|&callee| (callee, false)));
            if summary.calls_indirectly && !std::mem::replace(&mut indirect, true) {
                let functions = outline.functions.iter().enumerate();
                let targets = functions.filter(|(_, f)| f.address_taken && !f.is_kernel);
                stack.extend(targets.map(|(target, _)| (target, false)));
            }
        } else {
            reentrant |= !left.contains(&index);
        }
    }
    (order, reentrant || indirect)
}
