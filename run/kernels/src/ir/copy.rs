//! Loops, and copies of any length.

use super::builder::Builder;
use super::integer;
use super::program::{Label, Op, Place, Reg, Transfer, Width};
use crate::AccessKind;
use crate::number::{Integer, Outcomes};

/// The longest copy of known size that is not a loop.
const UNROLLED_BYTES: u64 = 256;

/// The labels of a loop that [`Builder::begin_loop`] began.
pub struct Loop([Label; 2]);

impl Builder {
    /// Repeats what comes before [`end_loop`](Self::end_loop) while the wide `counter` is below `end`.
    pub fn begin_loop(&mut self, counter: Reg, end: Reg) -> Loop {
        let (again, after) = (self.label(), self.label());
        self.bind(again);
        let is_below = integer::compare(Integer::new(64, false), Outcomes::LESS);
        let is_below = self.derive(Width::Narrow, &[counter, end], is_below);
        self.branch(is_below, false, after);
        Loop([again, after])
    }

    pub fn end_loop(&mut self, Loop([again, after]): Loop, counter: Reg, step: Reg) {
        self.apply(counter, &[counter, step], integer::add());
        self.emit(Op::Jump(again));
        self.bind(after);
    }

    /// Copies bytes of any alignment.
    pub fn copy_known_bytes(&mut self, to: Place, from: Place, size: u64) {
        if size > UNROLLED_BYTES {
            let size = self.constant(size);
            return self.copy_bytes(to, from, size);
        }
        let mut done = 0;
        while done < size {
            let piece = 1 << (size - done).min(8).ilog2();
            let transfer = |place: Place, kind| {
                let place = Place {
                    offset: place.offset.wrapping_add(done),
                    ..place
                };
                let span = if done == 0 { size as usize } else { 0 };
                Transfer {
                    span,
                    align: 1,
                    ..Transfer::scalar(place, piece, kind)
                }
            };
            let value = self.register(Width::of_bytes(piece));
            self.emit(Op::Load {
                to: value,
                from: transfer(from, AccessKind::Read),
                polls: false,
            });
            self.emit(Op::Store {
                to: transfer(to, AccessKind::Write),
                from: value,
            });
            done += piece as u64;
        }
    }

    /// `size` has 64 bits.
    pub fn copy_bytes(&mut self, to: Place, from: Place, size: Reg) {
        let (done, zero) = (self.register(Width::Wide), self.constant(0));
        self.copy(done, zero);
        for piece in [32, 4, 1] {
            let (step, whole) = (self.constant(piece), self.constant(!(piece - 1)));
            let end = self.derive(Width::Wide, &[size, whole], integer::and());
            let pieces = self.begin_loop(done, end);
            let [to, from] = [to, from].map(|place| Place {
                base: self.derive(Width::Wide, &[place.base, done], integer::add()),
                ..place
            });
            self.copy_known_bytes(to, from, piece);
            self.end_loop(pieces, done, step);
        }
    }
}
