//! Lowers a kernel, and the functions that it calls, to a [`Program`].
//!
//! A value of any type is a list of registers, one for each of its scalars. OpenCL allows no
//! recursion, so each function has registers and private memory of its own, at fixed places.

mod arithmetic;
mod builtin;
mod composite;
mod function;
mod group;
mod instruction;
mod lowerer;
mod maths;
mod memory;
mod opencl;

use super::binary::Id;
use super::outline::{EntryPoint, Outline};
use crate::error::Parsed;
use crate::ir::Program;
use lowerer::Lowerer;
use rustc_hash::FxHashMap;
use spirv::Op;

pub fn link(outline: &Outline, entry: &EntryPoint, sub_group_size: u32) -> Parsed<Program> {
    let mut lowerer = Lowerer::new(outline, sub_group_size);
    for id in callees_first(outline, entry)? {
        lowerer.function(id, id == entry.function)?;
    }
    lowerer.ir.finish()
}

fn callees_first(outline: &Outline, entry: &EntryPoint) -> Parsed<Vec<Id>> {
    let (mut order, mut is_finished) = (Vec::new(), FxHashMap::default());
    let mut stack = vec![(entry.function, outline.function(entry.function, entry.at)?)];
    is_finished.insert(entry.function, false);
    while let Some((id, rest)) = stack.last_mut() {
        let Some(call) = rest.find(|it| it.op() == Some(Op::FunctionCall)) else {
            is_finished.insert(*id, true);
            order.push(*id);
            stack.pop();
            continue;
        };
        let callee = call.id(2)?;
        match is_finished.get(&callee) {
            Some(true) => {}
            Some(false) => return Err(call.at.unsupported("recursion")),
            None => {
                is_finished.insert(callee, false);
                stack.push((callee, outline.function(callee, call.at)?));
            }
        }
    }
    Ok(order)
}
