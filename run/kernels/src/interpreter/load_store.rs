//! Finds the bytes that the accesses of many threads mean, checks them, and records the global ones.

use super::lanes::Active;
use super::layout::Layout;
use crate::error::ThreadFault;
use crate::footprint::{ByteSet, Footprint};
use crate::ir::{Affine, Transfer, vectorised, window};
use crate::memory::Row;
use crate::{Allocation, FaultKind, Memory, Space};
use std::cell::Cell;
use std::ops::Range;

/// A block's shared memory, and its threads' local memory.
#[derive(Debug)]
pub struct Private {
    shared: Vec<u8>,
    local: Vec<u8>,
    /// The bytes of `local` that each thread has.
    stride: usize,
}

impl Private {
    pub fn new(shared_bytes: usize, local_bytes: usize, threads: usize) -> Self {
        Self {
            shared: vec![0; shared_bytes],
            local: vec![0; local_bytes * threads],
            stride: local_bytes,
        }
    }

    pub fn bytes(&self) -> usize {
        self.shared.len() + self.local.len()
    }

    pub fn grow_local(&mut self, bytes: usize, threads: usize) {
        if bytes > self.stride {
            let stride = bytes.next_power_of_two();
            let mut local = vec![0; stride * threads];
            for (old, new) in self
                .local
                .chunks(self.stride.max(1))
                .zip(local.chunks_mut(stride))
            {
                new[..old.len()].copy_from_slice(old);
            }
            (self.local, self.stride) = (local, stride);
        }
    }
}

pub struct LoadStore<'a> {
    memory: &'a dyn Memory,
    parameters: &'a [Cell<u8>],
    recent: [Allocation<'a>; 4],
    footprint: Footprint,
}

fn cells(bytes: &mut [u8]) -> &[Cell<u8>] {
    Cell::from_mut(bytes).as_slice_of_cells()
}

impl<'a> LoadStore<'a> {
    pub fn new(memory: &'a dyn Memory, parameters: &'a mut [u8]) -> Self {
        Self {
            memory,
            parameters: cells(parameters),
            recent: [Allocation::new(0, &[]); 4],
            footprint: Footprint::default(),
        }
    }

    pub fn into_footprint(self) -> Footprint {
        self.footprint
    }

    /// The bytes of one thread's access.
    #[inline]
    pub fn one<'b>(
        &'b mut self,
        private: &'b mut Private,
        at: &Transfer,
        lane: usize,
        base: u64,
    ) -> Result<Row<'b>, ThreadFault> {
        let mut bounds = self.bounds(private, at, base);
        bounds
            .row(base, 0, lane..lane + 1)
            .ok_or_else(|| bounds.fault(at, lane, base))
    }

    /// Calls `visit` with each row of the active threads and its bytes, if all lie in one piece of
    /// memory. Otherwise it returns false, perhaps after some of the calls.
    #[inline]
    pub fn by_rows(
        &mut self,
        private: &mut Private,
        at: &Transfer,
        bases: &Affine,
        layout: &Layout,
        active: &Active,
        mut visit: impl FnMut(Row, Range<usize>),
    ) -> bool {
        let mut bounds = self.bounds(private, at, layout.value(bases, active.span.start));
        // A 32-bit register has garbage in its upper half.
        let stride = bases.strides[0] as i32;
        let is_small = (stride as u64 ^ bases.strides[0]) & bounds.mask == 0;
        is_small
            && stride as u64 & bounds.misalignment == 0
            && vectorised(
                #[inline(always)]
                move || {
                    layout.rows(
                        bases,
                        &active.runs,
                        #[inline(always)]
                        |lanes, base| {
                            let row = bounds.row(base, stride as isize, lanes.clone());
                            let Some(row) = row else { return false };
                            visit(row, lanes);
                            true
                        },
                    )
                },
            )
    }

    /// Calls `visit` with each active thread and its bytes.
    #[inline]
    pub fn by_threads(
        &mut self,
        private: &mut Private,
        at: &Transfer,
        bases: &[u64],
        active: &Active,
        mut visit: impl FnMut(Row, Range<usize>),
    ) -> Result<(), ThreadFault> {
        let mut next = active.span.start;
        'memories: loop {
            let (first, mut bounds) = (next, self.bounds(private, at, bases[next]));
            for run in &active.runs {
                let lanes = first.clamp(run.start, run.end)..run.end;
                for (lane, &base) in lanes.clone().zip(&bases[lanes]) {
                    match bounds.row(base, 0, lane..lane + 1) {
                        Some(row) => visit(row, lane..lane + 1),
                        None if lane == first => return Err(bounds.fault(at, lane, base)),
                        None => {
                            next = lane;
                            continue 'memories;
                        }
                    }
                }
            }
            return Ok(());
        }
    }

    /// The memory that `base` leads to.
    #[inline]
    fn bounds<'b>(&'b mut self, private: &'b mut Private, at: &Transfer, base: u64) -> Bounds<'b> {
        let address = base.wrapping_add(at.place.offset);
        let space = at.place.space.unwrap_or_else(|| Space::of(address));
        // Other addresses than global and generic ones may come from 32-bit registers.
        let (start, mask) = match at.place.space {
            None | Some(Space::Global) => (window(space), u64::MAX),
            Some(_) => (0, 0xffff_ffff),
        };
        let bytes = match space {
            Space::Global => self.resolve(address),
            Space::Shared => Allocation::new(start, cells(&mut private.shared)),
            Space::Local => Allocation::new(start, cells(&mut private.local)),
            Space::Parameter if at.class.kind.is_write() => Allocation::new(start, &[]),
            Space::Parameter => Allocation::new(start, self.parameters),
        };
        let (len, own) = match space {
            Space::Local => (private.stride, private.stride),
            _ => (bytes.len(), 0),
        };
        let is_recorded = space == Space::Global && at.span > 0;
        Bounds {
            space,
            bytes,
            own,
            mask,
            offset: at.place.offset,
            misalignment: at.align as u64 - 1,
            limit: (len + 1).saturating_sub(at.size.max(at.span)) as u64,
            span: at.span,
            touched: is_recorded.then(|| self.footprint.of(bytes.address, at.class)),
        }
    }

    /// The allocation that holds `address`, or an empty one.
    #[inline]
    fn resolve(&mut self, address: u64) -> Allocation<'a> {
        let holds = |bytes: &&Allocation| address.wrapping_sub(bytes.address) < bytes.len() as u64;
        if let Some(&bytes) = self.recent.iter().find(holds) {
            return bytes;
        }
        self.recent.rotate_right(1);
        self.recent[0] = self
            .memory
            .resolve(address)
            .unwrap_or(Allocation::new(0, &[]));
        self.recent[0]
    }
}

/// One piece of memory, as one operation addresses it.
struct Bounds<'a> {
    space: Space,
    bytes: Allocation<'a>,
    /// The distance between threads' own parts of `bytes`, or zero if they share it all.
    own: usize,
    offset: u64,
    mask: u64,
    misalignment: u64,
    /// The least index at which the access does not fit.
    limit: u64,
    span: usize,
    touched: Option<&'a mut ByteSet>,
}

impl<'a> Bounds<'a> {
    #[inline(always)]
    fn address(&self, base: u64) -> u64 {
        base.wrapping_add(self.offset) & self.mask
    }

    /// Records the accesses of `lanes`, whose bases go up from `base` by an aligned `stride`, if
    /// they are all within bounds and aligned.
    #[inline(always)]
    fn row(&mut self, base: u64, stride: isize, lanes: Range<usize>) -> Option<Row<'a>> {
        let (address, steps) = (self.address(base), lanes.end - lanes.start - 1);
        let first = address.wrapping_sub(self.bytes.address);
        let last = first.wrapping_add((stride * steps as isize) as u64);
        if first >= self.limit || last >= self.limit || address & self.misalignment != 0 {
            return None;
        }
        if let Some(touched) = &mut self.touched {
            let (least, gap) = (first.min(last) as usize, stride.unsigned_abs());
            if gap <= self.span {
                touched.insert(least..least + gap * steps + self.span);
            } else {
                touched.insert_strided(least..least + self.span, gap, steps + 1);
            }
        }
        let index = first as usize + lanes.start * self.own;
        Some(self.bytes.row(index, stride + self.own as isize))
    }

    #[cold]
    fn fault(&self, at: &Transfer, lane: usize, base: u64) -> ThreadFault {
        let (space, address) = (self.space, self.address(base));
        let address = if space == Space::Global {
            address
        } else {
            address.wrapping_sub(self.bytes.address)
        };
        let kind = match address & self.misalignment {
            0 => FaultKind::OutOfBounds {
                space,
                address,
                size: at.size.max(at.span),
                access: at.class.kind,
            },
            _ => FaultKind::Misaligned {
                space,
                address,
                size: at.align,
            },
        };
        Box::new((lane, kind))
    }
}
