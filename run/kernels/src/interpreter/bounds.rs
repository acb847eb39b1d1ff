//! Which base addresses of an access fall within one piece of memory.

use crate::ir::{Transfer, vectorised};
use crate::{Allocation, FaultKind, Space};

#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    pub space: Space,
    pub bytes: Allocation<'a>,
    /// The distance between threads' parts of `bytes`, or zero if they share it all.
    pub stride: usize,
    offset: u64,
    mask: u64,
    size: u64,
    misalignment: u64,
    /// The least index at which the access does not fit.
    limit: u64,
}

impl<'a> Bounds<'a> {
    #[inline]
    pub fn new(at: &Transfer, space: Space, bytes: Allocation<'a>, local_bytes: usize) -> Self {
        let (len, stride) = match space {
            Space::Local => (local_bytes, local_bytes),
            _ => (bytes.len(), 0),
        };
        Self {
            space,
            bytes,
            stride,
            offset: at.place.offset,
            // Other addresses than global and generic ones may come from 32-bit registers.
            mask: match at.place.space {
                None | Some(Space::Global) => u64::MAX,
                Some(_) => 0xffff_ffff,
            },
            size: at.size as u64,
            misalignment: at.align as u64 - 1,
            limit: (len + 1).saturating_sub(at.size) as u64,
        }
    }

    #[inline(always)]
    fn address(&self, base: u64) -> u64 {
        base.wrapping_add(self.offset) & self.mask
    }

    #[inline(always)]
    pub fn index(&self, base: u64) -> u64 {
        self.address(base).wrapping_sub(self.bytes.address)
    }

    /// How many of the first bases are within reach and aligned.
    #[inline]
    pub fn leading(&self, bases: &[u64]) -> usize {
        let fits = |&&base: &&u64| {
            self.index(base) < self.limit && self.address(base) & self.misalignment == 0
        };
        bases.iter().take_while(fits).count()
    }

    /// [`leading`](Self::leading), but quicker if that is all of them, and whether their accesses
    /// are known to follow one another without gaps.
    pub fn survey(self, bases: &[u64]) -> (usize, bool) {
        let (strays, gaps) = vectorised(
            #[inline(always)]
            move || {
                let (mut signs, mut addresses, mut gaps, mut next) = (0, 0, 0, bases[0]);
                for &base in bases {
                    signs |= self.index(base)
                        | self.limit.wrapping_sub(1).wrapping_sub(self.index(base));
                    addresses |= self.address(base);
                    gaps |= base ^ next;
                    next = next.wrapping_add(self.size);
                }
                (signs >> 63 | addresses & self.misalignment, gaps)
            },
        );
        (
            if strays == 0 {
                bases.len()
            } else {
                self.leading(bases)
            },
            gaps == 0,
        )
    }

    #[cold]
    pub fn refusal(&self, at: &Transfer, base: u64) -> FaultKind {
        let space = self.space;
        let address = if space == Space::Global {
            self.address(base)
        } else {
            self.index(base)
        };
        match address & self.misalignment {
            0 => FaultKind::OutOfBounds {
                space,
                address,
                size: at.size,
                access: at.class.kind,
            },
            _ => FaultKind::Misaligned {
                space,
                address,
                size: at.align,
            },
        }
    }
}
