//! Operands. Each is read into a register, constants included.

use super::lowerer::{Lowerer, Symbol};
use crate::ir::{FUNCTION_WINDOW, Formula, Op, Place, Preset, Reg, Width, formula, integer};
use crate::number::Type;
use crate::ptx::tokens::{Parsed, Token};
use crate::{Space, limits};
use smallvec::SmallVec;

/// How the names of the special registers that are not simulated begin.
const UNSUPPORTED: [&str; 10] = [
    "%cluster",
    "%ncluster",
    "%is_explicit_cluster",
    "%envreg",
    "%pm",
    "%reserved_smem",
    "%total_smem_size",
    "%aggr_smem_size",
    "%current_graph_exec",
    "%gridid",
];

impl<'a> Lowerer<'a> {
    pub fn symbol(&mut self, name: &'a str) -> Parsed<Symbol> {
        match self.lookup(name)? {
            Some(Symbol::Refused) => Err(self.at.unsupported(name)),
            Some(symbol) => Ok(symbol),
            None => self.special(name).map(Symbol::Register),
        }
    }

    fn special(&mut self, name: &str) -> Parsed<Reg> {
        let of_thread = |this: &mut Self, formula| {
            let thread = this.ir.preset(Preset::FlatThread);
            Ok(this.evaluate(Width::Narrow, &[thread], formula))
        };
        let preset = match name {
            "%tid" => Preset::Thread(self.axis()?),
            "%ntid" => Preset::BlockExtent(self.axis()?),
            "%ctaid" => Preset::Block(self.axis()?),
            "%nctaid" => Preset::GridExtent(self.axis()?),
            "%smid" => Preset::Multiprocessor,
            "%nsmid" => Preset::Value(limits::MULTIPROCESSORS.into()),
            "%nwarpid" => Preset::Value(limits::MULTIPROCESSOR_THREADS as u64 / 32),
            "WARP_SZ" => Preset::Value(32),
            // Cooperative groups keep 288 bytes there for tiles of several warps.
            "%reserved_smem_offset_1" => {
                let used = &mut self.ir.program.shared_bytes;
                let offset = *self.shared.entry((0, "")).or_insert_with(|| {
                    *used = used.next_multiple_of(16) + 288;
                    *used - 288
                });
                Preset::Value(offset as u64)
            }
            "%dynamic_smem_size" => Preset::DynamicSharedSize,
            // Cooperative groups find their workspace here, and fail without one.
            "%envreg2" => Preset::Workspace,
            "%envreg1" => {
                let workspace = self.ir.preset(Preset::Workspace);
                return Ok(self.shifted(workspace, 32));
            }
            "%warpid" => return of_thread(self, formula(|[thread]| thread / 32)),
            "%laneid" => return of_thread(self, formula(|[thread]| thread % 32)),
            "%lanemask_eq" => return of_thread(self, formula(|[thread]| 1 << (thread % 32))),
            "%lanemask_lt" => return of_thread(self, formula(|[thread]| (1 << (thread % 32)) - 1)),
            "%lanemask_le" => return of_thread(self, formula(|[thread]| (2 << (thread % 32)) - 1)),
            "%lanemask_ge" => return of_thread(self, formula(|[thread]| !0 << (thread % 32))),
            "%lanemask_gt" => return of_thread(self, formula(|[thread]| !1 << (thread % 32))),
            "%clock" | "%clock64" | "%clock_hi" | "%globaltimer" | "%globaltimer_lo"
            | "%globaltimer_hi" => {
                let to = self.temporary(Width::Wide);
                self.ir.emit(Op::ReadClock(to));
                return Ok(if name.ends_with("hi") {
                    self.shifted(to, 32)
                } else {
                    to
                });
            }
            _ if UNSUPPORTED.iter().any(|start| name.starts_with(start)) => {
                return Err(self.at.unsupported(name));
            }
            _ => return Err(self.at.misused(name, "is not declared")),
        };
        Ok(self.ir.preset(preset))
    }

    fn axis(&mut self) -> Parsed<usize> {
        let axis = ["x", "y", "z"]
            .into_iter()
            .position(|axis| self.tokens.eat_token(Token::Dotted(axis)));
        axis.ok_or_else(|| self.tokens.expected("`.x`, `.y` or `.z`"))
    }

    /// A temporary that holds `from >> shift`.
    pub fn shifted(&mut self, from: Reg, shift: u32) -> Reg {
        self.derive([from], move |[a]| a >> shift)
    }

    pub fn destination(&mut self) -> Parsed<Reg> {
        match self.tokens.name()? {
            "_" => Ok(Reg::SINK),
            name => match self.lookup(name)? {
                Some(Symbol::Register(register)) => Ok(register),
                Some(Symbol::Refused) => Err(self.at.unsupported(name)),
                _ => Err(self.at.misused(name, "is not a declared register")),
            },
        }
    }

    /// The `|p` after a destination.
    pub fn second_destination(&mut self) -> Parsed<Option<Reg>> {
        self.tokens.eat('|').then(|| self.destination()).transpose()
    }

    pub fn value(&mut self, ty: Type) -> Parsed<Reg> {
        let negated = self.tokens.eat('!');
        let Token::Name(name) = self.tokens.next else {
            let bits = self.tokens.literal()?.bits(ty);
            let truth = u64::from((bits != 0) != negated);
            return Ok(self
                .ir
                .constant(if ty == Type::Predicate { truth } else { bits }));
        };
        self.tokens.advance();
        let (register, offset) = match self.symbol(name)? {
            Symbol::Register(register) => (register, 0),
            Symbol::Memory(place, stride) => {
                let place = self.element(place, stride)?;
                (place.base, place.offset)
            }
            Symbol::Function(index) => {
                self.summary.pointed_to.push(index);
                (self.ir.constant(FUNCTION_WINDOW + index as u64), 0)
            }
            _ => return Err(self.at.misused(name, "has no value")),
        };
        Ok(match offset.wrapping_add(self.tokens.offset()?) {
            _ if negated => self.evaluate(Width::Narrow, &[register], integer::not()),
            0 => register,
            offset => self.evaluate(Width::Wide, &[register], integer::offset(offset)),
        })
    }

    /// A comma and a value.
    pub fn source(&mut self, ty: Type) -> Parsed<Reg> {
        self.tokens.expect(',')?;
        self.value(ty)
    }

    /// A destination and `N` sources.
    pub fn operands<const N: usize>(&mut self, ty: Type) -> Parsed<(Reg, [Reg; N])> {
        let (to, mut from) = (self.destination()?, [Reg::SINK; N]);
        for register in &mut from {
            *register = self.source(ty)?;
        }
        Ok((to, from))
    }

    /// Reads a destination and `N` sources, and computes the one from the others.
    pub fn simple<const N: usize>(
        &mut self,
        ty: Type,
        function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
    ) -> Parsed<()> {
        self.apply(ty, formula(function))
    }

    /// Like [`simple`](Self::simple), with as many sources as `formula` takes.
    pub fn apply(&mut self, ty: Type, formula: Formula) -> Parsed<()> {
        let to = self.destination()?;
        let sources = (0..formula.arity()).map(|_| self.source(ty));
        let sources: SmallVec<[Reg; 4]> = sources.collect::<Parsed<_>>()?;
        self.ir.apply(to, &sources, formula);
        Ok(())
    }

    /// One element, or several in braces.
    pub fn vector(
        &mut self,
        element: impl Fn(&mut Self) -> Parsed<Reg>,
    ) -> Parsed<SmallVec<[Reg; 4]>> {
        let braced = self.tokens.eat('{');
        let mut elements = SmallVec::from_slice(&[element(self)?]);
        while braced && !self.tokens.eat('}') {
            self.tokens.expect(',')?;
            elements.push(element(self)?);
        }
        Ok(elements)
    }

    /// The element of the array at `place` that a following `[index]` chooses, or else `place`.
    fn element(&mut self, mut place: Place, stride: usize) -> Parsed<Place> {
        if !self.tokens.eat('[') {
            return Ok(place);
        }
        let mut index = 0;
        if let Token::Name(name) = self.tokens.next {
            self.tokens.advance();
            let Symbol::Register(register) = self.symbol(name)? else {
                return Err(self.at.misused(name, "is not an index"));
            };
            place.base = self.derive([place.base, register], move |[base, index]| {
                base.wrapping_add((index as i32 as u64).wrapping_mul(stride as u64))
            });
        } else {
            index = self.tokens.integer()?;
        }
        let index = index.wrapping_add(self.tokens.offset()?);
        place.offset = place.offset.wrapping_add(index.wrapping_mul(stride as u64));
        self.tokens.expect(']').map(|()| place)
    }

    /// An address in brackets, or an element of an array.
    pub fn place(&mut self, space: Option<Space>) -> Parsed<Place> {
        if let Token::Name(name) = self.tokens.next
            && let Some(Symbol::Memory(place, stride)) = self.lookup(name)?
        {
            self.tokens.advance();
            if self.tokens.next != Token::Mark('[') {
                return Err(self.tokens.expected("`[`"));
            }
            return self.element(place, stride);
        }
        self.tokens.expect('[')?;
        // Outside a kernel, the parameters that a register can point to are on the stack.
        let space = match space {
            Some(Space::Parameter) if self.frame.callee.is_some() => Some(Space::Local),
            space => space,
        };
        let mut place = if let Token::Name(name) = self.tokens.next {
            self.tokens.advance();
            match self.symbol(name)? {
                Symbol::Memory(place, stride) => self.element(place, stride)?,
                Symbol::Register(base) => Place::new(space, base, 0),
                _ => return Err(self.at.misused(name, "is not an address")),
            }
        } else {
            Place::new(space, self.ir.constant(0), self.tokens.integer()?)
        };
        place.offset = place.offset.wrapping_add(self.tokens.offset()?);
        self.tokens.expect(']')?;
        Ok(place)
    }
}
