//! The arguments of a driver call, which the Sanitizer API gives as a C struct.

use std::{ffi::c_void, slice};

/// Reads the fields in turn.
///
/// Each method trusts its caller to name the type that the call has at that place. The program's
/// pointers are trusted as the driver trusts them: they are null or valid.
pub struct Arguments(*const u8);

impl Arguments {
    /// # Safety
    ///
    /// `fields` must stay valid while this lives, and be read with the types that they have.
    pub unsafe fn new(fields: *const c_void) -> Self {
        Self(fields.cast())
    }

    pub fn next<T: Copy>(&mut self) -> T {
        let field = self.0.map_addr(|at| at.next_multiple_of(align_of::<T>()));
        self.0 = field.wrapping_add(size_of::<T>());
        // SAFETY: the promise of `new`. C aligns fields as above.
        unsafe { field.cast::<T>().read() }
    }

    pub fn skip<T: Copy>(&mut self) -> &mut Self {
        self.next::<T>();
        self
    }

    /// What the next argument points to.
    pub fn pointee<T: Copy>(&mut self) -> Option<T> {
        Self::array(self.next(), 1).first().copied()
    }

    /// An array of the program, for use within the call.
    pub fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
        if first.is_null() || !first.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
            return &[];
        }
        // SAFETY: the driver reads as many elements during the same call.
        unsafe { slice::from_raw_parts(first, count) }
    }
}

/// Where the driver puts a result.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*const T);

impl<T: Copy> Out<T> {
    /// The result, once the call has succeeded.
    pub fn get(self) -> Option<T> {
        Arguments::array(self.0, 1).first().copied()
    }
}
