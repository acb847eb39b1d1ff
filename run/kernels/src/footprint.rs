//! The exact bytes of global memory that a launch touches.

use crate::ir::AccessClass;
use crate::memory::Shape;
use crate::{Access, SourceLine};
use rustc_hash::FxHashMap;
use std::ops::Range;

const WORDS: usize = 64;
/// The bytes that one bitmap covers.
const PAGE: usize = 64 * WORDS;

/// A bit for each byte, or `None` if all were touched.
type Page = Option<Box<[u64; WORDS]>>;

#[derive(Default)]
pub struct Footprint {
    sets: Vec<((u64, AccessClass), ByteSet)>,
    /// Where in `sets` each allocation and packed class is.
    index: FxHashMap<(u64, u64), usize>,
}

impl Footprint {
    /// The bytes of the allocation at `allocation` that accesses of `class` have touched.
    #[inline]
    pub fn of(&mut self, allocation: u64, class: AccessClass) -> &mut ByteSet {
        let index = self.index.get(&(allocation, class.packed())).copied();
        let index = index.unwrap_or_else(|| self.add(allocation, class));
        &mut self.sets[index].1
    }

    #[cold]
    fn add(&mut self, allocation: u64, class: AccessClass) -> usize {
        self.index
            .insert((allocation, class.packed()), self.sets.len());
        self.sets.push(((allocation, class), ByteSet::default()));
        self.sets.len() - 1
    }

    pub fn into_accesses(self, sources: &[SourceLine]) -> Vec<Access> {
        let mut sets = self.sets;
        sets.sort_unstable_by_key(|set| set.0);
        let mut accesses = Vec::new();
        for ((allocation, class), set) in sets {
            let pages = set.into_pages();
            for neighbours in pages.chunk_by(|a, b| a.0 + 1 == b.0) {
                let (range, mask) = join(neighbours);
                accesses.push(Access {
                    allocation,
                    range,
                    mask: mask.map(Into::into),
                    kind: class.kind,
                    scope: class.scope,
                    source: class.source.map(|id| sources[id.index()].clone()),
                });
            }
        }
        accesses
    }
}

/// A set of offsets. Its size follows the pages in use, however often they are touched.
#[derive(Default)]
pub struct ByteSet {
    /// The latest run, which is not yet in `pages` because the next access may extend it.
    open: Range<usize>,
    pages: Vec<(usize, Page)>,
    index: FxHashMap<usize, usize>,
    latest: usize,
}

impl ByteSet {
    #[inline(always)]
    fn insert(&mut self, bytes: Range<usize>) {
        if self.open.start <= bytes.start && bytes.start <= self.open.end {
            self.open.end = self.open.end.max(bytes.end);
        } else {
            let closed = std::mem::replace(&mut self.open, bytes);
            self.mark(closed);
        }
    }

    /// Inserts `size` bytes at each scalar of `shape`, whose lowest lies at `start`.
    #[inline(always)]
    pub fn insert_tile(&mut self, start: usize, size: usize, shape: Shape) {
        let [stride, pitch] =
            [shape.stride, shape.pitch].map(|distance| distance.unsigned_abs() as usize);
        let mut axes = [(shape.width, stride), (shape.rows, pitch)];
        if pitch < stride {
            axes.reverse();
        }
        // Along an axis with no gaps, the pieces are one.
        let mut size = size;
        for (count, distance) in &mut axes {
            if *distance <= size {
                (size, *count) = (size + (*count - 1) * *distance, 1);
            }
        }
        if axes[0].0 * axes[1].0 == 1 {
            self.insert(start..start + size);
        } else {
            self.insert_pieces(start, size, axes);
        }
    }

    /// `axes` are counts and distances, the inner first.
    fn insert_pieces(&mut self, start: usize, size: usize, [inner, outer]: [(usize, usize); 2]) {
        for row in 0..outer.0 {
            for column in 0..inner.0 {
                let at = start + row * outer.1 + column * inner.1;
                self.mark(at..at + size);
            }
        }
    }

    #[inline(always)]
    fn mark(&mut self, mut bytes: Range<usize>) {
        while !bytes.is_empty() {
            let number = bytes.start / PAGE;
            let is_whole = bytes.start.is_multiple_of(PAGE) && bytes.len() >= PAGE;
            if self
                .pages
                .get(self.latest)
                .is_none_or(|page| page.0 != number)
            {
                let known = self.index.get(&number).copied();
                self.latest = known.unwrap_or_else(|| self.add_page(number, is_whole));
            }
            match &mut self.pages[self.latest].1 {
                Some(words) if !is_whole => {
                    let (word, bit) = (bytes.start % PAGE / 64, bytes.start % 64);
                    let count = bytes.len().min(64 - bit);
                    words[word] |= u64::MAX >> (64 - count) << bit;
                    bytes.start += count;
                }
                page => (*page, bytes.start) = (None, (number + 1) * PAGE),
            }
        }
    }

    #[cold]
    fn add_page(&mut self, number: usize, is_whole: bool) -> usize {
        self.index.insert(number, self.pages.len());
        self.pages
            .push((number, (!is_whole).then(|| Box::new([0; WORDS]))));
        self.pages.len() - 1
    }

    fn into_pages(mut self) -> Vec<(usize, Page)> {
        self.mark(self.open.clone());
        self.pages.sort_unstable_by_key(|page| page.0);
        self.pages
    }
}

/// The range that neighbouring pages span, and its mask if it has gaps. No page is empty.
fn join(pages: &[(usize, Page)]) -> (Range<usize>, Option<Vec<u64>>) {
    let word = |index: usize| match pages.get(index / WORDS) {
        Some((_, Some(words))) => words[index % WORDS],
        Some((_, None)) => u64::MAX,
        None => 0,
    };
    let used = || (0..pages.len() * WORDS).filter(|&index| word(index) != 0);
    let (first, last) = (used().next().unwrap_or(0), used().next_back().unwrap_or(0));
    let shift = word(first).trailing_zeros();
    let len = 64 * (last + 1 - first) - (shift + word(last).leading_zeros()) as usize;
    let ones = |words: &[u64; WORDS]| words.iter().map(|word| word.count_ones() as usize).sum();
    let touched = pages
        .iter()
        .map(|page| page.1.as_deref().map_or(PAGE, ones));
    let shifted = |index| word(index) >> shift | word(index + 1).unbounded_shl(64 - shift);
    let has_gaps = touched.sum::<usize>() < len;
    let mask = has_gaps.then(|| (first..first + len.div_ceil(64)).map(shifted).collect());
    let start = pages[0].0 * PAGE + 64 * first + shift as usize;
    (start..start + len, mask)
}
