//! How a block's threads are numbered.

use crate::ir::Affine;
use std::ops::Range;

/// The block's axes that are longer than 1 come first here, so that rows are as long as possible.
#[derive(Debug)]
pub struct Layout {
    /// The coordinates of each thread.
    coordinates: Vec<[u16; 3]>,
    lengths: [u64; 3],
    block: [u32; 3],
}

impl Layout {
    pub fn new(block: [u32; 3]) -> Self {
        let mut lengths = block;
        lengths.sort_by_key(|&length| length == 1);
        let [nx, ny, nz] = lengths.map(|length| length as u16);
        let mut coordinates = Vec::with_capacity(block.iter().product::<u32>() as usize);
        for (y, z) in (0..nz).flat_map(|z| (0..ny).map(move |y| (y, z))) {
            coordinates.extend((0..nx).map(|x| [x, y, z]));
        }
        Self {
            coordinates,
            lengths: lengths.map(u64::from),
            block,
        }
    }

    #[inline]
    pub fn threads(&self) -> usize {
        self.coordinates.len()
    }

    #[inline]
    pub fn last(&self) -> [u16; 3] {
        self.lengths.map(|length| length as u16 - 1)
    }

    #[inline]
    pub fn value(&self, affine: &Affine, lane: usize) -> u64 {
        affine.at(self.coordinates[lane])
    }

    /// A thread's index along one of the block's own axes.
    pub fn thread_index(&self, axis: usize) -> Affine {
        let mut index = Affine::default();
        let skipped = self.block[..axis].iter().filter(|&&length| length == 1);
        index.strides[axis - skipped.count()] = (self.block[axis] > 1).into();
        index
    }

    /// A thread's index over all three axes.
    pub fn flat_index(&self) -> Affine {
        let [nx, ny, _] = self.lengths;
        let strides =
            std::array::from_fn(|axis| [1, nx, nx * ny][axis] * u64::from(self.lengths[axis] > 1));
        Affine { base: 0, strides }
    }

    /// Cuts `runs` of threads into rows, along each of which `affine` grows by its first stride.
    /// Calls `visit` with each row and the value at its start, until that returns false.
    #[inline(always)]
    pub fn rows(
        &self,
        affine: &Affine,
        runs: &[Range<usize>],
        mut visit: impl FnMut(Range<usize>, u64) -> bool,
    ) -> bool {
        let mut length = self.lengths[0];
        for axis in 1..3 {
            if affine.strides[axis] != affine.strides[0].wrapping_mul(length) {
                break;
            }
            length *= self.lengths[axis];
        }
        let length = length as usize;
        for run in runs {
            let mut start = run.start;
            let mut end = if start < length {
                length
            } else {
                (start + 1).next_multiple_of(length)
            };
            while start < run.end {
                if !visit(start..end.min(run.end), self.value(affine, start)) {
                    return false;
                }
                (start, end) = (end, end + length);
            }
        }
        true
    }
}
