//! Lowers function bodies, straight from their tokens, to a [`Program`].
//!
//! Each body is lowered once when its module is read, to check it, and again for each kernel that
//! is asked for and reaches it.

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
mod memory;
mod opcode;
mod operand;

use crate::ParseError;
use crate::formula::{Formula, OPERANDS, formula};
use crate::program::{Label, Op, Preset, Program, Reg, Table};
use crate::read::{Outline, Parsed, Position, Tokens};
use body::Scope;
use rustc_hash::{FxHashMap, FxHashSet};

/// What checking a function's body learnt.
#[derive(Debug, Default)]
pub struct Survey {
    /// The first thing in it that is unsupported or too large.
    pub refusal: Option<ParseError>,
    pub pointed_to: Vec<usize>,
    callees: Vec<usize>,
    calls_indirectly: bool,
}

/// Checks the body of function `index`, and moves `tokens` past it.
pub fn survey(outline: &Outline, index: usize, tokens: &mut Tokens) -> Parsed<Survey> {
    let mut lowerer = Lowerer::new(outline, *tokens);
    lowerer.function(index, false)?;
    *tokens = tokens.resume(lowerer.tokens.at);
    Ok(lowerer.survey)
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
        if let Some(refusal) = &function.survey.refusal {
            return Err(refusal.clone());
        }
        lowerer.tokens = Tokens::new(source, body);
        lowerer.function(index, reentrant)?;
    }
    for (&index, &label) in &lowerer.functions {
        if outline.functions[index].address_taken {
            let table = &mut lowerer.program.tables[Table::FUNCTIONS.0];
            table.resize(table.len().max(index + 1), None);
            table[index] = Some(label);
        }
    }
    lowerer.survey.refusal.map_or(Ok(lowerer.program), Err)
}

/// The functions that `kernel` reaches, and whether any may be called while it runs.
fn callees_first(outline: &Outline, kernel: usize) -> (Vec<usize>, bool) {
    let (mut order, mut reentrant, mut indirect) = (Vec::new(), false, false);
    let (mut entered, mut left) = (FxHashSet::default(), FxHashSet::default());
    let mut stack = vec![(kernel, false)];
    while let Some((index, leaving)) = stack.pop() {
        let survey = &outline.functions[index].survey;
        if leaving {
            left.insert(index);
            order.push(index);
        } else if entered.insert(index) {
            stack.push((index, true));
            stack.extend(survey.callees.iter().map(|&callee| (callee, false)));
            if survey.calls_indirectly && !std::mem::replace(&mut indirect, true) {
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

struct Lowerer<'a> {
    outline: &'a Outline,
    tokens: Tokens<'a>,
    /// The start of the statement being lowered.
    at: Position,
    program: Program,
    survey: Survey,
    presets: FxHashMap<Preset, Reg>,
    functions: FxHashMap<usize, Label>,
    /// Where each of the module's variables that is in use stands among the program's.
    variables: FxHashMap<usize, usize>,
    /// The offsets of the module's shared variables that are in use.
    shared: FxHashMap<&'a str, usize>,
    /// Registers that last for one instruction, and how many of them it has taken.
    temporaries: Vec<Reg>,
    temporaries_taken: usize,
    /// Registers that carry a call's return site and the addresses of its results and arguments.
    arguments: Vec<Reg>,
    scopes: Vec<Scope<'a>>,
    frame: function::Frame,
}

impl<'a> Lowerer<'a> {
    fn new(outline: &'a Outline, tokens: Tokens<'a>) -> Self {
        Self {
            outline,
            tokens,
            at: tokens.at,
            program: Program {
                registers: Reg::RESERVED,
                tables: vec![Vec::new(); 2],
                ..Program::default()
            },
            survey: Survey::default(),
            presets: FxHashMap::default(),
            functions: FxHashMap::default(),
            variables: FxHashMap::default(),
            shared: FxHashMap::default(),
            temporaries: Vec::new(),
            temporaries_taken: 0,
            arguments: Vec::new(),
            scopes: Vec::new(),
            frame: function::Frame::default(),
        }
    }

    fn emit(&mut self, op: Op) {
        self.program.ops.push(op);
        self.program.lines.push(self.at.line);
    }

    fn compute<const N: usize>(
        &mut self,
        to: Reg,
        from: [Reg; N],
        function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
    ) {
        self.apply(to, &from, formula(function));
    }

    fn apply(&mut self, to: Reg, operands: &[Reg], formula: Box<dyn Formula>) {
        let mut from = [operands[0]; OPERANDS];
        from[..operands.len()].copy_from_slice(operands);
        self.emit(Op::Compute { to, from, formula });
    }

    /// Computes into a temporary.
    fn derive<const N: usize>(
        &mut self,
        from: [Reg; N],
        function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
    ) -> Reg {
        let to = self.temporary();
        self.compute(to, from, function);
        to
    }

    fn copy(&mut self, to: Reg, from: Reg) {
        self.add(to, from, 0);
    }

    fn add(&mut self, to: Reg, from: Reg, addend: u64) {
        self.compute(to, [from], move |[a]| a.wrapping_add(addend));
    }

    fn register(&mut self) -> Reg {
        self.program.registers += 1;
        Reg(self.program.registers as u32 - 1)
    }

    fn temporary(&mut self) -> Reg {
        if self.temporaries_taken == self.temporaries.len() {
            let register = self.register();
            self.temporaries.push(register);
        }
        self.temporaries_taken += 1;
        self.temporaries[self.temporaries_taken - 1]
    }

    fn preset(&mut self, preset: Preset) -> Reg {
        if let Some(&register) = self.presets.get(&preset) {
            return register;
        }
        let register = self.register();
        self.presets.insert(preset, register);
        self.program.presets.push((register, preset));
        register
    }

    fn constant(&mut self, value: u64) -> Reg {
        self.preset(Preset::Value(value))
    }

    fn label(&mut self) -> Label {
        self.program.labels.push(0);
        Label(self.program.labels.len() - 1)
    }

    /// Makes `label` stand for the next operation.
    fn bind(&mut self, label: Label) {
        self.program.labels[label.0] = self.program.ops.len();
    }
}
