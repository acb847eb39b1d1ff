//! Executes operations for the active threads.

use super::block::{Block, Slice, State};
use super::lanes::Lanes;
use super::load_store::{Addresses, cells};
use super::print;
use crate::error::ThreadFault;
use crate::ir::{Formula, Op, Reg, Table, Transfer};
use crate::{FaultKind, Space, limits};
use std::ops::Range;

impl Block {
    /// Runs the active threads from `*op` until they part, wait, or reach operation `next`, and
    /// parks them. A fault leaves `*op` at its operation.
    pub(super) fn turn(
        &mut self,
        slice: &mut Slice,
        op: &mut usize,
        next: usize,
    ) -> Result<(), ThreadFault> {
        let (program, lanes, first) = (slice.program, self.active.lanes, self.active.span.start);
        while *op < next && slice.steps_left > 0 {
            slice.steps_left -= 1;
            let (mut following, mut spins) = (*op + 1, false);
            match program.ops[*op] {
                Op::Compute {
                    to,
                    ref from,
                    ref formula,
                } => {
                    self.registers.compute(to, from, &**formula, &self.active);
                }
                Op::Load {
                    to,
                    ref from,
                    polls,
                } => {
                    self.load(slice, to, from)?;
                    spins = polls && self.polled(*op, to);
                }
                Op::Store { ref to, from } => self.store(slice, to, from)?,
                Op::Atomic {
                    old,
                    ref at,
                    operands,
                    ref update,
                } => {
                    self.atomic(slice, old, at, operands, &**update)?;
                    spins = old != Reg::SINK && self.polled(*op, old);
                }
                Op::ReadClock(to) => {
                    self.registers.set(to, slice.clock.0, &self.active);
                    spins = self.spin.polled(*op, true, first);
                }
                Op::Jump(target) => following = program.labels[target.0],
                Op::Branch {
                    predicate,
                    when,
                    target,
                } => {
                    let (mut if_true, mut if_false) = (program.labels[target.0], following);
                    if !when {
                        std::mem::swap(&mut if_true, &mut if_false);
                    }
                    following = match self.registers.uniform(predicate) {
                        Some(value) if value & 1 == 1 => if_true,
                        Some(_) => if_false,
                        None => match lanes.where_odd(self.registers.column(predicate)) {
                            holding if holding == lanes => if_true,
                            holding if holding.is_empty() => if_false,
                            holding => {
                                self.send(program, if_true, holding);
                                self.send(program, if_false, lanes.without(&holding));
                                return Ok(());
                            }
                        },
                    };
                }
                Op::Switch { index, table } => return self.switch(slice, index, table),
                Op::GrowStack => self.grow_stack()?,
                Op::Barrier(ref barrier) => {
                    self.arrive(program, *op, barrier);
                    return Ok(());
                }
                Op::Warp(_) => {
                    self.park(*op, State::AtWarpOperation, lanes);
                    return Ok(());
                }
                Op::ActiveMask(to) => {
                    let column = self.registers.column_mut(to);
                    self.active
                        .iter()
                        .for_each(|lane| column[lane] = lanes.warp_of(lane).into());
                }
                Op::Print {
                    count,
                    format,
                    arguments,
                } => {
                    for lane in self.active.iter() {
                        let [format, arguments] =
                            [format, arguments].map(|r| self.registers.get(r, lane));
                        let mut read = |address, size| {
                            slice
                                .load_store
                                .read(&mut self.private, lane, address, size)
                        };
                        let (text, taken) = print::format(&mut read, format, arguments)?;
                        let room = slice.print_room - slice.printed.len();
                        slice.printed.extend(text.into_iter().take(room));
                        self.registers.column_mut(count)[lane] = taken;
                    }
                }
                Op::Assert(operands) => {
                    let operands = operands.map(|register| self.registers.get(register, first));
                    let mut read = |address, size| {
                        slice
                            .load_store
                            .read(&mut self.private, first, address, size)
                    };
                    return Err(Box::new((first, print::assertion(&mut read, operands)?)));
                }
                Op::Trap => return Err(Box::new((first, FaultKind::Trap))),
                Op::Exit => break,
            }
            *op = following;
            if spins {
                self.park(*op, State::Spinning, lanes);
                return Ok(());
            }
        }
        self.send(program, *op, lanes);
        Ok(())
    }

    /// Traces an access, and returns its base if it means the same bytes in all active threads.
    #[inline]
    fn note(&mut self, at: &Transfer) -> Option<u64> {
        let base = self.registers.get(at.place.base, self.active.span.start);
        self.spin.note(base);
        let is_local = || at.place.space.unwrap_or(Space::of(base)) == Space::Local;
        let uniform = || self.registers.uniform(at.place.base).is_some() && !is_local();
        (self.active.count == 1 || uniform()).then_some(base)
    }

    fn polled(&mut self, op: usize, values: Reg) -> bool {
        let values = self
            .active
            .iter()
            .map(|lane| self.registers.get(values, lane));
        self.spin.note(values.fold(0, u64::wrapping_add));
        self.spin.polled(op, false, self.active.span.start)
    }

    fn load(&mut self, slice: &mut Slice, to: Reg, at: &Transfer) -> Result<(), ThreadFault> {
        if let Some(base) = self.note(at) {
            let (addresses, mut value) = (Addresses::one(self.active.span.start, &base), [0]);
            slice
                .load_store
                .load(&mut self.private, at, addresses, &mut value)?;
            self.registers.set(to, value[0], &self.active);
            return Ok(());
        }
        self.registers.broadcast(at.place.base);
        self.registers
            .produce(to, &self.active, |registers, values| {
                let addresses = Addresses::all(&self.active, registers.column(at.place.base));
                slice
                    .load_store
                    .load(&mut self.private, at, addresses, values)
            })
    }

    fn store(&mut self, slice: &mut Slice, at: &Transfer, from: Reg) -> Result<(), ThreadFault> {
        if let Some(base) = self.note(at) {
            // Of several stores to the same bytes, any one may win.
            let lane = self.active.span.start;
            let value = [self.registers.get(from, lane)];
            return slice.load_store.store(
                &mut self.private,
                at,
                Addresses::one(lane, &base),
                &value,
            );
        }
        self.registers.broadcast(at.place.base);
        self.registers.broadcast(from);
        let addresses = Addresses::all(&self.active, self.registers.column(at.place.base));
        slice.load_store.store(
            &mut self.private,
            at,
            addresses,
            self.registers.column(from),
        )
    }

    fn atomic(
        &mut self,
        slice: &mut Slice,
        old: Reg,
        at: &Transfer,
        [b, c]: [Reg; 2],
        update: &dyn Formula,
    ) -> Result<(), ThreadFault> {
        self.note(at);
        self.registers.broadcast(at.place.base);
        self.registers
            .produce(old, &self.active, |registers, olds| {
                let addresses = Addresses::all(&self.active, registers.column(at.place.base));
                let olds = cells(olds);
                let olds = |lanes: Range<usize>| lanes.clone().zip(&olds[lanes]);
                slice.load_store.walk(
                    &mut self.private,
                    at,
                    addresses,
                    olds,
                    |bytes, index, (lane, old)| {
                        let (b, c) = (registers.get(b, lane), registers.get(c, lane));
                        old.set(
                            bytes.update(index, at.size, |old| Some(update.one([old, b, c, 0]))),
                        );
                    },
                )
            })
    }

    /// The active threads, parted by their value of `register`.
    pub(super) fn partition(&self, register: Reg) -> Vec<(u64, Lanes)> {
        if let Some(value) = self.registers.uniform(register) {
            return vec![(value, self.active.lanes)];
        }
        let mut parts: Vec<(u64, Lanes)> = Vec::new();
        for lane in self.active.iter() {
            let value = self.registers.get(register, lane);
            let part = parts
                .iter()
                .position(|part| part.0 == value)
                .unwrap_or_else(|| {
                    parts.push((value, Lanes::default()));
                    parts.len() - 1
                });
            parts[part].1.insert(lane);
        }
        parts
    }

    fn switch(&mut self, slice: &Slice, index: Reg, table: Table) -> Result<(), ThreadFault> {
        let program = slice.program;
        for (index, lanes) in self.partition(index) {
            let Some(&Some(target)) = program.tables[table.0].get(index as usize) else {
                return Err(Box::new((lanes.first(), FaultKind::BadTarget)));
            };
            self.send(program, program.labels[target.0], lanes);
        }
        Ok(())
    }

    fn grow_stack(&mut self) -> Result<(), ThreadFault> {
        for lane in self.active.iter() {
            let [bytes, depth] =
                [Reg::STACK, Reg::DEPTH].map(|r| self.registers.get(r, lane) as usize);
            if bytes > limits::LOCAL_BYTES || depth > limits::CALL_DEPTH {
                return Err(Box::new((lane, FaultKind::StackOverflow)));
            }
            self.private.grow_local(bytes, self.threads);
        }
        Ok(())
    }
}
