//! Global memory, which the caller owns.
#![allow(unsafe_code)]

use std::array::from_fn;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

/// The global memory that a kernel may address.
pub trait Memory {
    /// The live allocation that holds the byte at `address`, if there is one.
    fn resolve(&self, address: u64) -> Option<Allocation<'_>>;
}

/// The bytes behind a range of device addresses.
#[derive(Clone, Copy, Debug)]
pub struct Allocation<'a> {
    pub(crate) address: u64,
    bytes: *mut u8,
    len: usize,
    borrow: PhantomData<&'a [Cell<u8>]>,
}

impl<'a> Allocation<'a> {
    /// `bytes`, seen by kernels at `address`.
    pub fn new(address: u64, bytes: &'a [Cell<u8>]) -> Self {
        // SAFETY: cells may be read and written for as long as they are borrowed.
        unsafe { Self::from_raw(address, bytes.as_ptr().cast_mut().cast(), bytes.len()) }
    }

    /// The `len` bytes at `bytes`, seen by kernels at `address`.
    ///
    /// # Safety
    ///
    /// The bytes must be valid for reads and writes during `'a`. Other threads may share them only
    /// as a host shares mapped memory with a GPU: through the kernel's atomic and volatile accesses,
    /// which are atomic here too if `bytes` is aligned as `address` is.
    pub unsafe fn from_raw(address: u64, bytes: *mut u8, len: usize) -> Self {
        Self {
            address,
            bytes,
            len,
            borrow: PhantomData,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The scalars that start at `index` and lie in `shape`.
    #[inline(always)]
    pub(crate) fn tile(self, index: usize, shape: Shape) -> Tile<'a> {
        Tile {
            bytes: self,
            index,
            shape,
        }
    }
}

/// Rows of evenly spaced scalars, themselves evenly spaced. It has at least one scalar.
#[derive(Clone, Copy)]
pub(crate) struct Shape<Distance = i32> {
    pub width: usize,
    pub stride: Distance,
    pub rows: usize,
    pub pitch: Distance,
}

impl Shape {
    pub const ONE: Self = Self {
        width: 1,
        stride: 0,
        rows: 1,
        pitch: 0,
    };

    /// How far its scalars lie before the first one, and how far after.
    #[inline(always)]
    pub fn reach(&self) -> (usize, usize) {
        let along =
            |count: usize, distance: i32| i64::from((count - 1) as u16) * i64::from(distance);
        let (across, down) = (along(self.width, self.stride), along(self.rows, self.pitch));
        (
            -(across.min(0) + down.min(0)) as usize,
            (across.max(0) + down.max(0)) as usize,
        )
    }
}

/// The scalars that neighbouring threads access.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    bytes: Allocation<'a>,
    index: usize,
    shape: Shape,
}

/// The scalars that are moved together, by vector instructions.
const GROUP: usize = 16;

impl Tile<'_> {
    /// The first of its `count` scalars. Callers check bounds first, to report a fault. This check
    /// keeps a mistake there from being unsound.
    #[inline(always)]
    fn pointer(&self, size: usize, count: usize) -> *mut u8 {
        let (Shape { width, rows, .. }, (before, after)) = (self.shape, self.shape.reach());
        assert!(width | rows <= u16::MAX.into() && count > 0 && width * rows == count);
        assert!(
            before <= self.index
                && self.index <= self.bytes.len
                && after + size <= self.bytes.len - self.index
        );
        self.bytes.bytes.wrapping_add(self.index)
    }

    /// Calls `visit` for each group of `N` scalars, with its number and the offset of its first.
    /// `N` divides the width.
    #[inline(always)]
    fn walk<const N: usize>(&self, mut visit: impl FnMut(usize, isize)) {
        let Shape {
            width,
            stride,
            rows,
            pitch,
        } = self.shape;
        let (groups, step) = (width / N, N as isize * stride as isize);
        // The longer side is the inner loop.
        if rows > groups {
            for group in 0..groups {
                for row in 0..rows {
                    visit(
                        row * groups + group,
                        row as isize * pitch as isize + group as isize * step,
                    );
                }
            }
        } else {
            for row in 0..rows {
                for group in 0..groups {
                    visit(
                        row * groups + group,
                        row as isize * pitch as isize + group as isize * step,
                    );
                }
            }
        }
    }

    /// Reads its scalars, of `SIZE` bytes, into `values`.
    #[inline(always)]
    pub fn load<const SIZE: usize, W: Copy>(&self, values: &mut [W], cut: impl Fn(u64) -> W) {
        let first = self.pointer(SIZE, values.len());
        let read = |offset: isize| {
            let mut value = [0; 8];
            // SAFETY: `pointer` checked the tile's corners, and the allocation is valid for reads.
            value[..SIZE]
                .copy_from_slice(&unsafe { first.offset(offset).cast::<[u8; SIZE]>().read() });
            cut(u64::from_le_bytes(value))
        };
        let groups = values.as_chunks_mut::<GROUP>().0;
        // The two commonest strides compile to vector instructions.
        match (self.shape.width % GROUP, self.shape.stride as usize) {
            (0, 0) => self.walk::<GROUP>(
                #[inline(always)]
                |group, at| groups[group] = [read(at); GROUP],
            ),
            (0, stride) if stride == SIZE => self.walk::<GROUP>(
                #[inline(always)]
                |group, at| groups[group] = from_fn(|index| read(at + (index * SIZE) as isize)),
            ),
            _ => self.walk::<1>(|lane, at| values[lane] = read(at)),
        }
    }

    /// Writes the low `SIZE` bytes of each of `values`.
    #[inline(always)]
    pub fn store<const SIZE: usize, W: Copy + Into<u64>>(&self, values: &[W]) {
        let first = self.pointer(SIZE, values.len());
        let write = |&value: &W, offset: isize| {
            let bytes = value.into().to_le_bytes();
            // SAFETY: `pointer` checked the tile's corners, and the allocation is valid for writes.
            unsafe {
                first
                    .offset(offset)
                    .copy_from_nonoverlapping(bytes[..SIZE].as_ptr(), SIZE)
            };
        };
        if self.shape.width.is_multiple_of(GROUP) && self.shape.stride as usize == SIZE {
            self.walk::<GROUP>(
                #[inline(always)]
                |group, at| {
                    let group = values.as_chunks::<GROUP>().0[group];
                    (0..GROUP).for_each(|index| write(&group[index], at + (index * SIZE) as isize));
                },
            );
        } else {
            self.walk::<1>(|lane, at| write(&values[lane], at));
        }
    }

    /// Its one scalar.
    #[inline(always)]
    pub fn get(&self, size: usize) -> u64 {
        let (mut value, whole) = ([0], |value: u64| value);
        match size {
            1 => self.load::<1, _>(&mut value, whole),
            2 => self.load::<2, _>(&mut value, whole),
            4 => self.load::<4, _>(&mut value, whole),
            _ => self.load::<8, _>(&mut value, whole),
        }
        value[0]
    }

    /// Replaces its one scalar.
    #[inline(always)]
    pub fn set(&self, size: usize, value: u64, atomically: bool) {
        match size {
            _ if atomically => _ = self.update(size, |_| Some(value)),
            1 => self.store::<1, _>(&[value]),
            2 => self.store::<2, _>(&[value]),
            4 => self.store::<4, _>(&[value]),
            _ => self.store::<8, _>(&[value]),
        }
    }

    /// Replaces its one scalar by what `change` makes of it, if anything, and returns the old one.
    #[inline]
    pub fn update_plainly(&self, size: usize, change: &dyn Fn(u64) -> Option<u64>) -> u64 {
        let old = self.get(size);
        change(old).inspect(|&new| self.set(size, new, false));
        old
    }

    /// Like [`update_plainly`](Self::update_plainly), but atomically.
    pub fn update(&self, size: usize, change: impl Fn(u64) -> Option<u64>) -> u64 {
        let pointer = self.pointer(size, 1);
        macro_rules! update {
            ($atomic:ty) => {{
                // SAFETY: the bytes are aligned and valid, and other threads use them atomically.
                let atomic = unsafe { <$atomic>::from_ptr(pointer.cast()) };
                let change = |old| change(u64::from(old)).map(|new| new as _);
                u64::from(
                    atomic
                        .fetch_update(SeqCst, SeqCst, change)
                        .unwrap_or_else(|old| old),
                )
            }};
        }
        match (size, pointer.addr() & (size - 1)) {
            (1, _) => update!(AtomicU8),
            (2, 0) => update!(AtomicU16),
            (4, 0) => update!(AtomicU32),
            (8, 0) => update!(AtomicU64),
            _ => self.update_plainly(size, &change),
        }
    }
}
