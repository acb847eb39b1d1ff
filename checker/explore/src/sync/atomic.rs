//! Stands in for [`std::sync::atomic`]. In a search, every operation is sequentially consistent.

#![allow(missing_docs, reason = "each is documented in `std`")]

use super::object::Object;
use crate::{run, turns};
use inflight_model::Access;
use std::{fmt, sync::atomic as standard};

pub use std::sync::atomic::{Ordering, compiler_fence, fence};

/// Performs `operation`, whose result tells whether it has stored a value.
fn operate<R>(
    object: &Object,
    loads: bool,
    operation: impl FnOnce() -> R,
    stored: fn(&R) -> bool,
) -> R {
    if !run::is_inside() {
        return operation();
    }
    turns::offer();
    if loads {
        object.acquire();
    }
    let result = operation();
    if stored(&result) {
        object.release();
    }
    object.touch(if stored(&result) {
        Access::Write
    } else {
        Access::Read
    });
    result
}

macro_rules! atomic {
    ($name:ident $(<$target:ident>)?, $value:ty: $($update:ident)*) => {
        #[doc = concat!("Stands in for [`std::sync::atomic::", stringify!($name), "`].")]
        pub struct $name$(<$target>)?(Object, standard::$name$(<$target>)?);

        impl$(<$target>)? $name$(<$target>)? {
            pub const fn new(value: $value) -> Self {
                Self(Object::new(), standard::$name::new(value))
            }

            pub fn get_mut(&mut self) -> &mut $value {
                self.0.acquire();
                self.1.get_mut()
            }

            pub fn into_inner(mut self) -> $value {
                *self.get_mut()
            }

            pub fn load(&self, order: Ordering) -> $value {
                operate(&self.0, true, || self.1.load(order), |_| false)
            }

            pub fn store(&self, value: $value, order: Ordering) {
                operate(&self.0, false, || self.1.store(value, order), |_| true);
            }

            pub fn compare_exchange(&self, old: $value, new: $value, set: Ordering, fetch: Ordering) -> Result<$value, $value> {
                operate(&self.0, true, || self.1.compare_exchange(old, new, set, fetch), Result::is_ok)
            }

            pub fn compare_exchange_weak(&self, old: $value, new: $value, set: Ordering, fetch: Ordering) -> Result<$value, $value> {
                self.compare_exchange(old, new, set, fetch)
            }

            pub fn try_update(&self, set: Ordering, fetch: Ordering, f: impl FnMut($value) -> Option<$value>) -> Result<$value, $value> {
                operate(&self.0, true, || self.1.try_update(set, fetch, f), Result::is_ok)
            }

            pub fn fetch_update(&self, set: Ordering, fetch: Ordering, f: impl FnMut($value) -> Option<$value>) -> Result<$value, $value> {
                self.try_update(set, fetch, f)
            }

            pub fn update(&self, set: Ordering, fetch: Ordering, f: impl FnMut($value) -> $value) -> $value {
                operate(&self.0, true, || self.1.update(set, fetch, f), |_| true)
            }
            $(
            pub fn $update(&self, value: $value, order: Ordering) -> $value {
                operate(&self.0, true, || self.1.$update(value, order), |_| true)
            }
            )*
        }

        impl$(<$target>)? Default for $name$(<$target>)? {
            fn default() -> Self {
                Self(Object::new(), Default::default())
            }
        }

        impl$(<$target>)? From<$value> for $name$(<$target>)? {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$target>)? fmt::Debug for $name$(<$target>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.1.fmt(f)
            }
        }
    };
}

macro_rules! integers {
    ($($name:ident $value:ty),*) => {$(
        atomic!($name, $value: swap fetch_add fetch_sub fetch_and fetch_nand fetch_or fetch_xor fetch_max fetch_min);
    )*};
}

atomic!(AtomicPtr<T>, *mut T: swap);
atomic!(AtomicBool, bool: swap fetch_and fetch_nand fetch_or fetch_xor);
integers!(AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicU64 u64, AtomicUsize usize);
integers!(AtomicI8 i8, AtomicI16 i16, AtomicI32 i32, AtomicI64 i64, AtomicIsize isize);

impl AtomicBool {
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}
