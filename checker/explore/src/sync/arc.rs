//! `std`'s `Arc`, whose last owner follows the others.
//!
//! Which thread is last seldom shows, and trying each would multiply the runs. So a search starts
//! without that, and starts again with it once a program reads a count or a destructor acts.

use super::owners;
use std::{fmt, ops::Deref, sync as standard};

/// Stands in for [`std::sync::Arc`]. One of a slice or a trait object comes from
/// [`from_std`](Self::from_std).
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arc<T: ?Sized>(Option<standard::Arc<T>>);

/// Stands in for [`std::sync::Weak`].
#[derive(Debug)]
pub struct Weak<T: ?Sized>(standard::Weak<T>);

const PRESENT: &str = "it is taken only when the `Arc` goes";

impl<T> Arc<T> {
    /// The first owner of `value`.
    pub fn new(value: T) -> Self {
        Self::from_std(value.into())
    }

    /// The value, if this is its only owner.
    pub fn try_unwrap(mut this: Self) -> Result<T, Self> {
        this.claim();
        standard::Arc::try_unwrap(this.0.take().expect(PRESENT)).map_err(Self::from_std)
    }

    /// The value, if this is its last owner. Otherwise this owner is dropped.
    pub fn into_inner(mut this: Self) -> Option<T> {
        if !this.claim() {
            owners::leave(this.address());
        }
        this.0.take().and_then(standard::Arc::into_inner)
    }
}

impl<T: ?Sized> Arc<T> {
    /// Takes over an `Arc` of `std`, which should have no other owner.
    pub fn from_std(shared: standard::Arc<T>) -> Self {
        Self(Some(shared))
    }

    /// The value, if nothing else points to it.
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        this.claim();
        this.0.as_mut().and_then(standard::Arc::get_mut)
    }

    /// How many owners there are. As in `std`, the answer orders nothing.
    pub fn strong_count(this: &Self) -> usize {
        owners::observe();
        this.owners()
    }

    /// Whether both own the same value.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.address() == other.address()
    }

    /// A pointer that does not keep the value alive.
    pub fn downgrade(this: &Self) -> Weak<T> {
        Weak(standard::Arc::downgrade(this.shared()))
    }

    fn shared(&self) -> &standard::Arc<T> {
        self.0.as_ref().expect(PRESENT)
    }

    fn address(&self) -> usize {
        standard::Arc::as_ptr(self.shared()).addr()
    }

    fn owners(&self) -> usize {
        standard::Arc::strong_count(self.shared())
    }

    /// Whether this is the only owner. If so, the thread follows the former ones.
    fn claim(&self) -> bool {
        owners::observe();
        let is_last = self.owners() == 1;
        if is_last {
            owners::inherit(self.address(), || ());
        }
        is_last
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    fn drop(&mut self) {
        if self.0.is_none() {
            return;
        }
        owners::change();
        match self.owners() {
            1 => owners::inherit(self.address(), || self.0 = None),
            _ => owners::leave(self.address()),
        }
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    fn clone(&self) -> Self {
        owners::change();
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.shared()
    }
}

impl<T: ?Sized> AsRef<T> for Arc<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T> From<T> for Arc<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for Arc<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Arc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared().fmt(f)
    }
}

impl<T: ?Sized> Weak<T> {
    /// A new owner, if the value still has one.
    pub fn upgrade(&self) -> Option<Arc<T>> {
        owners::observe();
        self.0.upgrade().map(Arc::from_std)
    }
}

impl<T> Weak<T> {
    /// A pointer to nothing.
    pub const fn new() -> Self {
        Self(standard::Weak::new())
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
