//! Barriers, and operations across a warp.

use super::lowerer::Lowerer;
use super::opcode::Opcode;
use crate::ir::{Barrier, Exchange, Op, Preset, Reg, Warp};
use crate::number::Type;
use crate::ptx::tokens::Parsed;

/// The mask of the lanes whose predicate holds.
const BALLOT: Exchange = Exchange::Fold(|offer, lane| (offer & 1) << lane, |a, b| a | b);

impl Lowerer<'_> {
    pub fn barrier(&mut self, op: &mut Opcode) -> Parsed<()> {
        op.ignore(|word| ["cta", "aligned", "u32", "pred"].contains(&word));
        let of_warp = op.flag("warp");
        let action = op.choice(&["sync", "arrive", "red"])?;
        let reduction = (action == "red")
            .then(|| op.choice(&["popc", "and", "or"]))
            .transpose()?;
        op.done()?;
        if of_warp {
            let members = self.value(Type::U32)?;
            self.exchange(members, members, BALLOT);
            return Ok(());
        }
        let Some(reduction) = reduction else {
            let id = self.value(Type::U32)?;
            let threads = self.optional(Type::U32)?;
            self.ir.emit(Op::Barrier(Barrier {
                id,
                threads,
                waits: action == "sync",
                count: None,
            }));
            return Ok(());
        };
        let (to, [id, mut predicate]) = self.operands(Type::U32)?;
        let last = self.optional(Type::Predicate)?;
        let threads = last.map(|last| std::mem::replace(&mut predicate, last));
        // It holds in all threads if it fails in none.
        let all = reduction == "and";
        let predicate = self.derive([predicate], move |[a]| a ^ u64::from(all));
        let count = Some((predicate, to));
        self.ir.emit(Op::Barrier(Barrier {
            id,
            threads,
            waits: true,
            count,
        }));
        if reduction != "popc" {
            self.ir
                .compute(to, [to], move |[count]| ((count == 0) == all).into());
        }
        Ok(())
    }

    fn optional(&mut self, ty: Type) -> Parsed<Option<Reg>> {
        self.tokens.eat(',').then(|| self.value(ty)).transpose()
    }

    fn exchange(&mut self, value: Reg, members: Reg, exchange: Exchange) -> Reg {
        let to = self.temporary();
        self.ir.emit(Op::Warp(Warp {
            to,
            value,
            members,
            exchange,
        }));
        to
    }

    pub fn warp(&mut self, op: &mut Opcode) -> Parsed<()> {
        let ty = op.ty()?;
        if op.name == "activemask" {
            op.done()?;
            let to = self.destination()?;
            self.ir.emit(Op::ActiveMask(to));
            return Ok(());
        }
        op.choice(&["sync"])?;
        let mode = op.choice(match op.name {
            "shfl" => &["up", "down", "bfly", "idx"],
            "vote" => &["all", "any", "uni", "ballot"],
            "match" => &["all", "any"],
            _ => &["add", "min", "max", "and", "or", "xor"],
        })?;
        op.done()?;
        let (to, second) = (self.destination()?, self.second_destination()?);
        let value = self.source(ty)?;
        if op.name == "shfl" {
            return self.shuffle(mode, to, second, value);
        }
        let members = self.source(Type::U32)?;
        let result = match (op.name, mode, ty) {
            ("vote", "ballot", _) => self.exchange(value, members, BALLOT),
            ("vote", ..) => {
                // Bit 0 says that some lane's predicate fails, and bit 1 that some lane's holds.
                let fold = Exchange::Fold(|offer, _| 1 << (offer & 1), |a, b| a | b);
                let seen = self.exchange(value, members, fold);
                let answers: u64 = match mode {
                    "all" => 0b0100,
                    "any" => 0b1100,
                    _ => 0b0110,
                };
                self.derive([seen], move |[seen]| answers >> (seen & 3))
            }
            ("match", _, Type::Integer(int)) => {
                let value = self.derive([value], move |[a]| a & int.mask);
                let same = self.exchange(value, members, Exchange::Match);
                if mode == "any" {
                    same
                } else {
                    let one = self.ir.constant(1);
                    let present = self.exchange(one, members, BALLOT);
                    let from = [same, present];
                    self.ir
                        .compute(second.unwrap_or(Reg::SINK), from, |[a, b]| (a == b).into());
                    self.derive(from, |[a, b]| if a == b { a } else { 0 })
                }
            }
            (_, _, Type::Integer(int)) => {
                let value = self.derive([value], move |[a]| int.extend(a));
                let combine: fn(u64, u64) -> u64 = match mode {
                    "add" => u64::wrapping_add,
                    "min" => |a, b| (a as i64).min(b as i64) as u64,
                    "max" => |a, b| (a as i64).max(b as i64) as u64,
                    "and" => |a, b| a & b,
                    "or" => |a, b| a | b,
                    _ => |a, b| a ^ b,
                };
                self.exchange(value, members, Exchange::Fold(|offer, _| offer, combine))
            }
            _ => return Err(op.unsupported()),
        };
        self.ir.copy(to, result);
        Ok(())
    }

    fn shuffle(&mut self, mode: &str, to: Reg, in_range: Option<Reg>, value: Reg) -> Parsed<()> {
        let from = [
            self.ir.preset(Preset::FlatThread),
            self.source(Type::U32)?,
            self.source(Type::U32)?,
        ];
        let members = self.source(Type::U32)?;
        let [up, down, butterfly] = ["up", "down", "bfly"].map(|name| mode == name);
        // The lane to read, with whether it was in range above it.
        let source = self.derive(from, move |[thread, b, c]| {
            let [lane, b, segment, clamp] = [thread, b, c >> 8, c].map(|x| (x & 31) as i64);
            let bound = lane & segment | clamp & !segment;
            let source = match () {
                () if up => lane - b,
                () if down => lane + b,
                () if butterfly => lane ^ b,
                () => lane & segment | b & !segment,
            };
            let valid = if up { source >= bound } else { source <= bound };
            (if valid { source | 32 } else { lane }) as u64
        });
        let result = self.exchange(value, members, Exchange::Shuffle(source));
        self.ir.copy(to, result);
        in_range.inspect(|&to| self.ir.compute(to, [source], |[source]| source >> 5));
        Ok(())
    }
}
