//! Carries the accesses of many threads to memory, checks them, and records the global ones.

use super::bounds::Bounds;
use super::lanes::Active;
use crate::error::ThreadFault;
use crate::footprint::Footprint;
use crate::ir::{Place, Reg, Transfer, window};
use crate::{AccessKind, Allocation, Memory, Space};
use std::cell::Cell;
use std::ops::Range;

/// A block's shared memory, and its threads' local memory.
#[derive(Debug)]
pub struct Private {
    pub shared: Vec<u8>,
    pub local: Vec<u8>,
    /// The bytes of `local` that each thread has.
    pub stride: usize,
}

impl Private {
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

/// The threads that make an access, and the base address of each.
#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    /// Indices into `bases`.
    runs: &'a [Range<usize>],
    bases: &'a [u64],
    /// The thread that index 0 stands for.
    first: usize,
}

impl<'a> Addresses<'a> {
    pub fn all(active: &'a Active, bases: &'a [u64]) -> Self {
        Self {
            runs: &active.runs,
            bases,
            first: 0,
        }
    }

    pub fn one(lane: usize, base: &'a u64) -> Self {
        const FIRST: &[Range<usize>] = std::slice::from_ref(&(0..1));
        Self {
            runs: FIRST,
            bases: std::slice::from_ref(base),
            first: lane,
        }
    }
}

pub struct LoadStore<'a> {
    memory: &'a dyn Memory,
    parameters: &'a [Cell<u8>],
    recent: [Allocation<'a>; 4],
    pub footprint: Footprint,
}

pub fn cells<T>(values: &mut [T]) -> &[Cell<T>] {
    Cell::from_mut(values).as_slice_of_cells()
}

/// Gives a body a constant size, so that each access is one instruction.
macro_rules! sized {
    ($size:expr, $name:ident => $body:expr) => {
        sized!($size, $name, $body, 1, 2, 4, 8)
    };
    ($size:expr, $name:ident, $body:expr, $($each:literal),*) => {
        match $size {
            $($each => { const $name: usize = $each; $body })*
            _ => unreachable!("scalars have 1, 2, 4 or 8 bytes"),
        }
    };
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

    pub fn load(
        &mut self,
        private: &mut Private,
        at: &Transfer,
        addresses: Addresses,
        values: &mut [u64],
    ) -> Result<(), ThreadFault> {
        let values = cells(values);
        let items = |range: Range<usize>| values[range].iter();
        if !at.class.kind.is_plain() {
            return self.walk(private, at, addresses, items, |bytes, index, value| {
                value.set(bytes.update(index, at.size, |_| None));
            });
        }
        sized!(at.size, SIZE => self.walk(private, at, addresses, items, |bytes, index, value| {
            value.set(bytes.load(index, SIZE));
        }))
    }

    pub fn store(
        &mut self,
        private: &mut Private,
        at: &Transfer,
        addresses: Addresses,
        values: &[u64],
    ) -> Result<(), ThreadFault> {
        let items = |range: Range<usize>| values[range].iter();
        if !at.class.kind.is_plain() {
            return self.walk(private, at, addresses, items, |bytes, index, &value| {
                bytes.update(index, at.size, |_| Some(value));
            });
        }
        sized!(at.size, SIZE => self.walk(private, at, addresses, items, |bytes, index, &value| {
            bytes.store(index, SIZE, value);
        }))
    }

    /// One thread's read of a generic address.
    pub fn read(
        &mut self,
        private: &mut Private,
        lane: usize,
        address: u64,
        size: usize,
    ) -> Result<u64, ThreadFault> {
        let place = Place::new(None, Reg::SINK, 0);
        let (at, mut value) = (Transfer::scalar(place, size, AccessKind::Read), [0]);
        self.load(private, &at, Addresses::one(lane, &address), &mut value)?;
        Ok(value[0])
    }

    /// Calls `visit` for each sender, with the memory and the index there that its address means,
    /// and its item. `items` gives those of a range of addresses.
    #[inline]
    pub fn walk<I: Iterator>(
        &mut self,
        private: &mut Private,
        at: &Transfer,
        addresses: Addresses,
        items: impl Fn(Range<usize>) -> I,
        mut visit: impl FnMut(Allocation, usize, I::Item),
    ) -> Result<(), ThreadFault> {
        for run in addresses.runs {
            let mut taken = run.start;
            while taken < run.end {
                let (bases, lane) = (&addresses.bases[taken..run.end], addresses.first + taken);
                let bounds = self.bounds(private, at, bases[0]);
                let (count, dense) = match taken == run.start && bases.len() > 4 {
                    true => bounds.survey(bases),
                    false => (bounds.leading(bases), false),
                };
                if count == 0 {
                    return Err(Box::new((lane, bounds.refusal(at, bases[0]))));
                }
                let (bases, mut own) = (&bases[..count], lane * bounds.stride);
                for (&base, item) in bases.iter().zip(items(taken..taken + count)) {
                    visit(bounds.bytes, own + bounds.index(base) as usize, item);
                    own += bounds.stride;
                }
                if bounds.space == Space::Global {
                    let (pieces, size) = if dense {
                        (1, count * at.size)
                    } else {
                        (count, at.size)
                    };
                    let touched = self.footprint.of(bounds.bytes.address, at.class);
                    for &base in &bases[..pieces] {
                        let start = bounds.index(base) as usize;
                        touched.insert(start..start + size);
                    }
                }
                taken += count;
            }
        }
        Ok(())
    }

    /// The memory that `base` leads to.
    #[inline]
    fn bounds<'b>(&mut self, private: &'b mut Private, at: &Transfer, base: u64) -> Bounds<'b>
    where
        'a: 'b,
    {
        let address = base.wrapping_add(at.place.offset);
        let space = at.place.space.unwrap_or(Space::of(address));
        let start = if at.place.space.is_none() {
            window(space)
        } else {
            0
        };
        let bytes = match space {
            Space::Global => self.resolve(address),
            Space::Shared => Allocation::new(start, cells(&mut private.shared)),
            Space::Local => Allocation::new(start, cells(&mut private.local)),
            Space::Parameter if !at.class.kind.is_write() => {
                Allocation::new(start, self.parameters)
            }
            Space::Parameter => Allocation::new(start, &[]),
        };
        Bounds::new(at, space, bytes, private.stride)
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
