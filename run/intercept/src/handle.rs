//! The handles that a driver gives to the program, and the objects behind them.

use rustc_hash::FxHashMap;
use std::{
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Handles are aligned like pointers, since programs keep flags in the low bits of those.
const SPACING: usize = 16;
/// How many handles are kept for objects that always exist.
const FIXED: usize = 256;

/// A handle to a `T`: a number that is never given out twice, so a stale one is always noticed.
#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    /// The handle of nothing.
    pub const NULL: Self = Self::fixed(0);

    /// The handle of an object that always exists, `number` being under 256.
    pub const fn fixed(number: usize) -> Self {
        Self(number * SPACING, PhantomData)
    }

    /// A handle that no other object has had.
    pub fn unique() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(FIXED);
        Self::fixed(NEXT.fetch_add(1, Relaxed))
    }

    /// The number that the program holds.
    pub fn raw(self) -> usize {
        self.0
    }

    /// The handle, unless it is null.
    pub fn optional(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// The error for this handle, if it names no `noun`.
    pub fn bad(self, noun: &'static str) -> BadHandle {
        self.optional()
            .map_or(BadHandle::Null(noun), |_| BadHandle::Stale(noun))
    }
}

// Deriving these would ask the same of `T`.
impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> Hash for Handle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A handle that names no object, and the noun for the kind of object that it should name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadHandle {
    /// It is null.
    Null(&'static str),
    /// Its object was destroyed, or never created.
    Stale(&'static str),
}

/// The live objects of one kind.
pub struct Table<T> {
    noun: &'static str,
    live: FxHashMap<Handle<T>, T>,
}

impl<T> Table<T> {
    /// An empty table of what messages call `noun`.
    pub fn of(noun: &'static str) -> Self {
        let live = FxHashMap::default();
        Self { noun, live }
    }

    /// Adds an object under a new handle.
    pub fn add(&mut self, object: T) -> Handle<T> {
        let handle = Handle::unique();
        self.insert(handle, object);
        handle
    }

    /// Adds an object under a handle that the caller chose.
    pub fn insert(&mut self, handle: Handle<T>, object: T) {
        self.live.insert(handle, object);
    }

    /// The object of a handle.
    #[inline]
    pub fn get(&mut self, handle: Handle<T>) -> Result<&mut T, BadHandle> {
        self.live.get_mut(&handle).ok_or(handle.bad(self.noun))
    }

    /// Removes an object.
    pub fn remove(&mut self, handle: Handle<T>) -> Result<T, BadHandle> {
        self.live.remove(&handle).ok_or(handle.bad(self.noun))
    }

    /// Removes an object if it passes `check`.
    pub fn destroy<E: From<BadHandle>>(
        &mut self,
        handle: Handle<T>,
        check: impl FnOnce(&T) -> Result<(), E>,
    ) -> Result<T, E> {
        check(self.get(handle)?)?;
        Ok(self.remove(handle)?)
    }

    /// Removes the objects that fail `keeps`.
    pub fn retain(&mut self, mut keeps: impl FnMut(&T) -> bool) {
        self.live.retain(|_, object| keeps(object));
    }

    /// All objects, in no particular order.
    pub fn values(&mut self) -> impl Iterator<Item = &mut T> {
        self.live.values_mut()
    }
}
