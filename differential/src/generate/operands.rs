//! Chooses what a command does, and on which bytes, so that it races with no other.

use super::{Ingredient, dice::Set, draft::Draft, submit::Links};
use inflight_model::{Access, BufferId, Kind, Place, Span};
use inflight_scenario::Op;

impl Draft<'_> {
    pub(super) fn op(&mut self, links: &mut Links) -> Op {
        let zero_bytes = self.sometimes(Ingredient::ZeroBytes);
        let cut = |span: Span, len: usize| {
            Span::new(
                span.buffer,
                span.start..span.start + if zero_bytes { 0 } else { len },
            )
        };
        let op = match links.kind {
            Kind::Kernel => {
                let (input, output) = self.operands(links, Place::Device, Place::Device);
                let faults = self.sometimes(Ingredient::KernelFault) && self.dice.one_in(2);
                Some(Op::Kernel {
                    input,
                    output,
                    faults,
                })
            }
            Kind::HostTask => {
                let (input, output) = self.operands(links, Place::Host, Place::Host);
                let throws = self.sometimes(Ingredient::Throw);
                Some(Op::HostTask {
                    input,
                    output,
                    throws,
                })
            }
            Kind::Copy => {
                let has_host = self
                    .scenario
                    .buffers
                    .iter()
                    .any(|buffer| buffer.place == Place::Host);
                let host = if has_host { Place::Host } else { Place::Device };
                let device = Place::Device;
                let (from, to) =
                    self.dice
                        .among([(device, device), (host, device), (device, host)]);
                let (from, to) = self.operands(links, from, to);
                from.zip(to).map(|(from, to)| {
                    let len = from.len().min(to.len());
                    Op::Copy {
                        from: cut(from, len),
                        to: cut(to, len),
                    }
                })
            }
            Kind::Fill => self
                .operand(links, Place::Device, Access::Write)
                .map(|to| Op::Fill {
                    to: cut(to, to.len()),
                    value: self.dice.below(256) as u8,
                }),
            Kind::Marker => Some(Op::Marker),
            Kind::Barrier => Some(Op::Barrier),
            Kind::Blank => Some(Op::Blank),
        };
        op.unwrap_or_else(|| {
            links.kind = Kind::Kernel;
            Op::Kernel {
                input: None,
                output: None,
                faults: false,
            }
        })
    }

    /// A range to read and a range to write that do not overlap, where such can be had.
    fn operands(
        &mut self,
        links: &mut Links,
        from: Place,
        to: Place,
    ) -> (Option<Span>, Option<Span>) {
        let optional = links.kind != Kind::Copy;
        if optional && self.dice.one_in(6) {
            return (None, None);
        }
        let output = self.operand(links, to, Access::Write);
        if optional && self.dice.one_in(2) {
            return (None, output);
        }
        match (self.operand(links, from, Access::Read), output) {
            (Some(input), Some(output)) if input.overlaps(&output) => {
                let middle = output.start + output.len() / 2;
                let input = Span::new(output.buffer, output.start..middle);
                let output = Span::new(output.buffer, middle..output.end);
                (Some(input).filter(|input| !input.is_empty()), Some(output))
            }
            both => both,
        }
    }

    /// A range whose other users the command follows. The wait list grows if that takes it.
    fn operand(&mut self, links: &mut Links, place: Place, access: Access) -> Option<Span> {
        let (past, count) = (self.past(links), self.buffers.len());
        let start = self.dice.below(count);
        // A link that is added for the data's sake takes away from the independent work.
        let events = if self.dice.one_in(2) {
            self.listable(links.queue)
        } else {
            Set::EMPTY
        };
        let (at, cover) = (start..count).chain(0..start).find_map(|at| {
            let buffer = &self.buffers[at];
            if buffer.owner != Some(self.view.thread) || self.scenario.buffers[at].place != place {
                return None;
            }
            let is_read_at_once =
                place == Place::Host && access == Access::Read && !self.contract.uploads_in_order;
            if is_read_at_once && !(buffer.writer - self.view.seen).is_empty() {
                return None;
            }
            Some((at, self.cover(buffer.conflicts(access) - past, events)?))
        })?;
        links.after |= cover;
        Some(self.span(at))
    }

    /// Some bytes of a buffer, and mostly all.
    pub(super) fn span(&mut self, buffer: usize) -> Span {
        let bytes = self.scenario.buffers[buffer].bytes;
        let range = if self.dice.one_in(3) {
            let start = self.dice.below(bytes);
            start..start + 1 + self.dice.below(bytes - start)
        } else {
            0..bytes
        };
        Span::new(BufferId::at(buffer), range)
    }
}
