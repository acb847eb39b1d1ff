//! Global memory, which the caller owns.
#![allow(unsafe_code)]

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

    /// The scalars that start at `index` and lie `stride` bytes apart.
    #[inline(always)]
    pub(crate) fn row(self, index: usize, stride: isize) -> Row<'a> {
        Row {
            bytes: self,
            index,
            stride,
        }
    }
}

/// The evenly spaced scalars that neighbouring threads access.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    bytes: Allocation<'a>,
    index: usize,
    stride: isize,
}

impl Row<'_> {
    /// The first of `count` scalars. Callers check bounds first, to report a fault. This check keeps
    /// a mistake there from being unsound.
    #[inline(always)]
    fn pointer(&self, size: usize, count: usize) -> *mut u8 {
        let reach = self.stride.checked_mul(count.saturating_sub(1) as isize);
        let last = reach.and_then(|reach| self.index.checked_add_signed(reach));
        let room = self.bytes.len.checked_sub(size);
        assert!(
            last.zip(room)
                .is_some_and(|(last, room)| last.max(self.index) <= room)
        );
        self.bytes.bytes.wrapping_add(self.index)
    }

    /// Reads a scalar of `SIZE` bytes into each of `values`.
    #[inline(always)]
    pub fn load<const SIZE: usize, W: Copy>(&self, values: &mut [W], cut: impl Fn(u64) -> W) {
        let first = self.pointer(SIZE, values.len());
        let read = |offset: isize| {
            let mut value = [0; 8];
            // SAFETY: `pointer` checked both ends of the row, and the allocation is valid for reads.
            value[..SIZE]
                .copy_from_slice(&unsafe { first.offset(offset).cast::<[u8; SIZE]>().read() });
            cut(u64::from_le_bytes(value))
        };
        // The two commonest strides compile to vector instructions.
        match self.stride {
            0 => values.fill(read(0)),
            stride if stride == SIZE as isize => (0..)
                .zip(values)
                .for_each(|(at, value)| *value = read(at * SIZE as isize)),
            stride => (0..)
                .zip(values)
                .for_each(|(at, value)| *value = read(at * stride)),
        }
    }

    /// Writes the low `SIZE` bytes of each of `values`.
    #[inline(always)]
    pub fn store<const SIZE: usize, W: Copy + Into<u64>>(&self, values: &[W]) {
        let first = self.pointer(SIZE, values.len());
        let write = |offset: isize, &value: &W| {
            let bytes = value.into().to_le_bytes();
            // SAFETY: `pointer` checked both ends of the row, and the allocation is valid for writes.
            unsafe {
                first
                    .offset(offset)
                    .copy_from_nonoverlapping(bytes[..SIZE].as_ptr(), SIZE)
            };
        };
        match self.stride {
            stride if stride == SIZE as isize => (0..)
                .zip(values)
                .for_each(|(at, value)| write(at * SIZE as isize, value)),
            stride => (0..)
                .zip(values)
                .for_each(|(at, value)| write(at * stride, value)),
        }
    }

    /// The first scalar.
    #[inline]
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

    /// Replaces the first scalar.
    #[inline]
    pub fn set(&self, size: usize, value: u64, atomically: bool) {
        match size {
            _ if atomically => _ = self.update(size, |_| Some(value)),
            1 => self.store::<1, _>(&[value]),
            2 => self.store::<2, _>(&[value]),
            4 => self.store::<4, _>(&[value]),
            _ => self.store::<8, _>(&[value]),
        }
    }

    /// Replaces the first scalar by what `change` makes of it, if anything, and returns the old one.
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
