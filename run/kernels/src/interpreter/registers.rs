//! The registers of a block. One that is the same in all threads is held and computed once.

use super::lanes::Active;
use crate::ir::{Formula, OPERANDS, Reg};

#[derive(Clone, Debug)]
struct Register {
    /// The value, if every live thread has the same.
    uniform: Option<u64>,
    /// Whether `column` is up to date, as it always is without `uniform`.
    broadcast: bool,
    column: Vec<u64>,
}

#[derive(Debug)]
pub struct Registers {
    registers: Vec<Register>,
    threads: usize,
    /// Results are made here, so that an operation may read the register that it writes.
    scratch: Vec<u64>,
}

impl Registers {
    pub fn new(count: usize, threads: usize) -> Self {
        let zero = Register {
            uniform: Some(0),
            broadcast: false,
            column: Vec::new(),
        };
        Self {
            registers: vec![zero; count],
            threads,
            scratch: Vec::new(),
        }
    }

    /// The most memory that they can take.
    pub fn bytes(&self) -> usize {
        self.registers.len() * (size_of::<Register>() + 8 * self.threads)
    }

    #[inline]
    pub fn uniform(&self, register: Reg) -> Option<u64> {
        self.registers[register.index()].uniform
    }

    #[inline]
    pub fn get(&self, register: Reg, lane: usize) -> u64 {
        let register = &self.registers[register.index()];
        register.uniform.unwrap_or_else(|| register.column[lane])
    }

    /// Makes [`column`](Self::column) valid for `register`.
    #[inline]
    pub fn broadcast(&mut self, register: Reg) {
        let register = &mut self.registers[register.index()];
        if let (false, Some(value)) = (register.broadcast, register.uniform) {
            register.column.clear();
            register.column.resize(self.threads, value);
            register.broadcast = true;
        }
    }

    #[inline]
    pub fn column(&self, register: Reg) -> &[u64] {
        &self.registers[register.index()].column
    }

    /// For writing some threads' values.
    #[inline]
    pub fn column_mut(&mut self, register: Reg) -> &mut [u64] {
        self.broadcast(register);
        let register = &mut self.registers[register.index()];
        register.uniform = None;
        &mut register.column
    }

    #[inline]
    pub fn set_all(&mut self, register: Reg, value: u64) {
        let register = &mut self.registers[register.index()];
        register.broadcast &= register.uniform == Some(value);
        register.uniform = Some(value);
    }

    #[inline]
    pub fn set(&mut self, register: Reg, value: u64, active: &Active) {
        if active.alone {
            self.set_all(register, value);
        } else if self.uniform(register) != Some(value) {
            let column = self.column_mut(register);
            for run in &active.runs {
                column[run.clone()].fill(value);
            }
        }
    }

    /// Sets `to` in the active threads to what `make` leaves in the column that it is given.
    #[inline]
    pub fn produce<T>(
        &mut self,
        to: Reg,
        active: &Active,
        make: impl FnOnce(&Self, &mut [u64]) -> T,
    ) -> T {
        let mut results = std::mem::take(&mut self.scratch);
        results.resize(self.threads, 0);
        let made = make(self, &mut results);
        if active.alone {
            let register = &mut self.registers[to.index()];
            (register.uniform, register.broadcast) = (None, true);
            std::mem::swap(&mut register.column, &mut results);
        } else {
            let column = self.column_mut(to);
            for run in &active.runs {
                column[run.clone()].copy_from_slice(&results[run.clone()]);
            }
        }
        self.scratch = results;
        made
    }

    #[inline]
    pub fn compute(
        &mut self,
        to: Reg,
        from: &[Reg; OPERANDS],
        formula: &dyn Formula,
        active: &Active,
    ) {
        let one = |this: &Self, lane| formula.one(from.map(|register| this.get(register, lane)));
        if active.count == 1
            || from
                .iter()
                .all(|&register| self.uniform(register).is_some())
        {
            self.set(to, one(self, active.span.start), active);
        } else if 4 * active.count < active.span.len() {
            for lane in active.iter() {
                self.column_mut(to)[lane] = one(self, lane);
            }
        } else {
            from.iter().for_each(|&register| self.broadcast(register));
            self.produce(to, active, |this, results| {
                let operands = from.map(|register| &this.column(register)[active.span.clone()]);
                formula.many(&mut results[active.span.clone()], operands);
            });
        }
    }
}
