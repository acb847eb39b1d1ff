//! Asynchronous copies, which here finish at once, and the barriers in memory that wait for them.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::{Op, Place, Reg, Transfer, Width, formula, integer};
use crate::number::{Integer, Type};
use crate::ptx::tokens::{Parsed, Token};
use crate::{AccessKind, Space};

/// The state of an `mbarrier`, whose layout PTX leaves open.
#[derive(Clone, Copy)]
struct State {
    expected: u64,
    pending: u64,
    /// The bytes still to be copied. They wrap around if a copy ends before it is announced.
    bytes: u64,
    phase: u64,
}

const FIELD: u64 = (1 << 21) - 1;

impl State {
    fn unpack(bits: u64) -> Self {
        Self {
            expected: bits & FIELD,
            pending: bits >> 21 & FIELD,
            bytes: bits >> 42 & FIELD,
            phase: bits >> 63,
        }
    }

    fn pack(self) -> u64 {
        self.expected & FIELD
            | (self.pending & FIELD) << 21
            | (self.bytes & FIELD) << 42
            | self.phase << 63
    }

    /// After `arrivals`, which `drop` out of later phases too, and after `bytes` more are announced.
    fn after(mut self, arrivals: u64, drop: bool, bytes: u64) -> Self {
        self.expected = self.expected.wrapping_sub(if drop { arrivals } else { 0 });
        self.pending = self.pending.wrapping_sub(arrivals) & FIELD;
        self.bytes = self.bytes.wrapping_add(bytes) & FIELD;
        if (self.pending, self.bytes) == (0, 0) {
            (self.pending, self.phase) = (self.expected, self.phase ^ 1);
        }
        self
    }
}

impl Lowerer<'_> {
    /// Updates the barrier at `place`, and leaves its old state in `old`.
    fn update_barrier(&mut self, old: Reg, place: Place, operands: [Reg; 2], drop: bool) {
        let update = formula(move |[old, arrivals, bytes]| {
            State::unpack(old).after(arrivals, drop, bytes).pack()
        });
        let at = Transfer::scalar(place, 8, AccessKind::AtomicWrite);
        self.ir.emit(Op::Atomic {
            old,
            at,
            operands,
            update,
            polls: false,
        });
    }

    fn complete_bytes(&mut self, place: Place, bytes: Reg) {
        let operands = [
            self.ir.constant(0),
            self.evaluate(Width::Narrow, &[bytes], integer::negate()),
        ];
        self.update_barrier(Reg::SINK, place, operands, false);
    }

    pub fn memory_barrier(&mut self, op: &mut Opcode) -> Parsed<()> {
        let action = op.choice(&[
            "init",
            "inval",
            "arrive",
            "arrive_drop",
            "expect_tx",
            "complete_tx",
            "test_wait",
            "try_wait",
            "pending_count",
        ])?;
        let (space, expects, by_parity) = (op.space(), op.flag("expect_tx"), op.flag("parity"));
        op.ignore(|word| {
            [
                "b64",
                "noComplete",
                "relaxed",
                "acquire",
                "release",
                "cta",
                "cluster",
            ]
            .contains(&word)
        });
        op.done()?;
        if action == "pending_count" {
            return self.simple(Type::U64, |[state]| State::unpack(state).pending);
        }
        let mut to = Reg::SINK;
        if action.starts_with("arrive") || action.ends_with("wait") {
            to = self.destination()?;
            self.tokens.expect(',')?;
        }
        let (place, zero, one) = (self.place(space)?, self.ir.constant(0), self.ir.constant(1));
        let operand = self.optional(Type::U64)?.unwrap_or(one);
        match action {
            "inval" => {}
            "init" => {
                let state = self.derive([operand], |[count]| {
                    State {
                        expected: count,
                        pending: count,
                        bytes: 0,
                        phase: 0,
                    }
                    .pack()
                });
                self.ir.store(place, state, 8);
            }
            "expect_tx" => self.update_barrier(to, place, [zero, operand], false),
            "complete_tx" => self.complete_bytes(place, operand),
            "arrive" | "arrive_drop" => {
                let operands = if expects {
                    [one, operand]
                } else {
                    [operand, zero]
                };
                self.update_barrier(to, place, operands, action == "arrive_drop");
            }
            _ => {
                // A limit on the wait, which never blocks here.
                self.optional(Type::U32)?;
                let (now, from) = (
                    self.temporary(Width::Wide),
                    Transfer::scalar(place, 8, AccessKind::AtomicRead),
                );
                self.ir.emit(Op::Load {
                    to: now,
                    from,
                    polls: true,
                });
                self.ir.compute(to, [now, operand], move |[now, then]| {
                    State::unpack(now).phase
                        ^ if by_parity {
                            then
                        } else {
                            State::unpack(then).phase
                        }
                });
            }
        }
        Ok(())
    }

    /// `cp.async`, except its forms for tensors and clusters.
    pub fn asynchronous_copy(&mut self, op: &mut Opcode) -> Parsed<()> {
        op.choice(&["async"])?;
        let is_bulk = op.flag("bulk");
        if op
            .one_of(&["commit_group", "wait_group", "wait_all", "prefetch"])
            .is_some()
        {
            self.tokens.skip_to(';');
            return Ok(());
        }
        if op.flag("mbarrier") {
            // Without `.noinc` it adds an arrival to those pending, and makes it.
            let (space, arrivals) = (op.space(), u64::from(op.flag("noinc")));
            op.ignore(|word| ["arrive", "b64"].contains(&word));
            op.done()?;
            let (place, operands) = (
                self.place(space)?,
                [arrivals, 0].map(|value| self.ir.constant(value)),
            );
            self.update_barrier(Reg::SINK, place, operands, false);
            return Ok(());
        }
        let (spaces, signals, has_policy) = (
            [op.space(), op.space()],
            op.flag("mbarrier::complete_tx::bytes"),
            op.flag("L2::cache_hint"),
        );
        op.ignore(|word| ["ca", "cg", "bulk_group"].contains(&word) || word.starts_with("L2::"));
        op.done()?;
        let to = self.place(spaces[0])?;
        self.tokens.expect(',')?;
        let from = self.place(spaces[1])?;
        if is_bulk {
            let size = self.source(Type::U32)?;
            self.copy_counted(to, from, size);
            if signals {
                self.tokens.expect(',')?;
                let barrier = self.place(Some(Space::Shared))?;
                self.complete_bytes(barrier, size);
            }
        } else {
            self.tokens.expect(',')?;
            self.copy_with_zeros(to, from, has_policy)?;
        }
        self.optional(Type::U64).map(drop)
    }

    fn copy_counted(&mut self, to: Place, from: Place, size: Reg) {
        let widen = integer::convert(Integer::new(32, false), Integer::new(64, false));
        let size = self.evaluate(Width::Wide, &[size], widen);
        self.ir.copy_bytes(to, from, size);
    }

    /// Reads the size to write, and then perhaps how much of it is read, or a predicate for none.
    fn copy_with_zeros(&mut self, to: Place, from: Place, has_policy: bool) -> Parsed<()> {
        let size = self.tokens.integer()?;
        if ![4, 8, 16].contains(&size) {
            return Err(self
                .at
                .malformed(format!("`cp.async` cannot copy {size} bytes")));
        }
        let (whole, first) = (self.ir.constant(size), self.optional(Type::U32)?);
        let is_policy = has_policy && self.tokens.next != Token::Mark(',');
        let Some(mut read) = first.filter(|&read| !is_policy && read != whole) else {
            self.ir.copy_known_bytes(to, from, size);
            return Ok(());
        };
        let zero = self.ir.constant(0);
        if self.predicates.contains(&read.index()) {
            read = self.evaluate(Width::Narrow, &[zero, whole, read], integer::select());
        }
        for offset in (0..size).step_by(4) {
            self.ir.store(
                Place {
                    offset: to.offset.wrapping_add(offset),
                    ..to
                },
                zero,
                4,
            );
        }
        self.copy_counted(to, from, read);
        Ok(())
    }
}
