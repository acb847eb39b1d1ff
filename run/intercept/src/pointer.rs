//! The pointer parameters of entry points.
//!
//! The program makes these by calling an entry point, and its API obliges it to give pointers
//! that are null or valid. That is why their methods are safe.

use std::{ffi::CStr, ptr::NonNull};

/// The program gave null where the API needs a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NullPointer;

type Result<T = ()> = std::result::Result<T, NullPointer>;

/// A parameter through which the program takes a result.
#[repr(transparent)]
pub struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// An output that nobody wants.
    pub const NULL: Self = Self(None);

    /// Fails if the program gave null.
    pub fn check(&self) -> Result {
        self.0.map(drop).ok_or(NullPointer)
    }

    /// Writes a result that the program must take.
    pub fn set(&self, value: T) -> Result {
        self.set_if_wanted(value);
        self.check()
    }

    /// Writes a result, unless the program gave null.
    pub fn set_if_wanted(&self, value: T) {
        if let Some(out) = self.0 {
            // SAFETY: see the module's comment.
            unsafe { out.write_unaligned(value) };
        }
    }

    /// The same output, where the API says that it has another type.
    pub fn cast<U>(&self) -> Out<U> {
        Out(self.0.map(NonNull::cast))
    }

    /// The output `count` elements further on, where the API says that this is an array.
    pub fn at(&self, count: usize) -> Self {
        Self((self.0).and_then(|out| NonNull::new(out.as_ptr().wrapping_add(count))))
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits in `room` bytes with its terminator, and says how much.
    pub fn set_text(&self, text: &str, room: usize) -> usize {
        let bytes = text.bytes().take(room.saturating_sub(1)).chain([0]);
        (bytes.take(room).enumerate())
            .map(|(at, byte)| self.at(at).set_if_wanted(byte))
            .count()
    }
}

/// A parameter that points to the program's values.
#[repr(transparent)]
pub struct In<T>(Option<NonNull<T>>);

impl<T> In<T> {
    /// No input.
    pub const NULL: Self = Self(None);

    /// A pointer for a driver to give to the program.
    ///
    /// # Safety
    ///
    /// It is null, or valid for whatever is read through the result.
    pub unsafe fn new(pointer: *const T) -> Self {
        Self(NonNull::new(pointer.cast_mut()))
    }

    /// The input `count` elements further on, where the API says that there is one.
    pub fn at(&self, count: usize) -> Self {
        Self(self.as_output().at(count).0)
    }

    /// Whether the program gave null.
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// The same input, where the API says that it has another type.
    pub fn cast<U>(&self) -> In<U> {
        In(self.0.map(NonNull::cast))
    }

    /// The same values, where the API says that they are outputs too.
    pub fn as_output(&self) -> Out<T> {
        Out(self.0)
    }

    /// The element at `index`, where the API says that there is one.
    pub fn get(&self, index: usize) -> Result<T> {
        let start = self.0.ok_or(NullPointer)?;
        // SAFETY: see the module's comment.
        Ok(unsafe { start.add(index).read_unaligned() })
    }

    /// The first `count` elements, where the API says that there are so many. Null will do for none.
    pub fn array(&self, count: usize) -> Result<&[T]> {
        let start = self.0.or((count == 0).then(NonNull::dangling));
        // SAFETY: see the module's comment.
        Ok(unsafe { NonNull::slice_from_raw_parts(start.ok_or(NullPointer)?, count).as_ref() })
    }
}

impl In<u8> {
    /// The bytes before the first zero, where the API says that this is a string.
    pub fn text(&self) -> Result<&CStr> {
        let start = self.0.ok_or(NullPointer)?;
        // SAFETY: see the module's comment.
        Ok(unsafe { CStr::from_ptr(start.as_ptr().cast()) })
    }
}
