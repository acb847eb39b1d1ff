//! `Mutex` and `RwLock`: the lock of `std`, behind one whose waiting the search controls.

use super::object::Object;
use crate::{run, turns};
use inflight_model::{Access, ThreadId};
use smallvec::SmallVec;
use std::{
    cell::RefCell,
    fmt,
    ops::{Deref, DerefMut},
    rc::Rc,
    sync::{self as standard, LockResult, PoisonError, TryLockError, TryLockResult},
};

#[derive(Debug, Default)]
pub(super) struct Lock {
    object: Object,
    /// What readers pass on, which only a writer follows.
    readers: Object,
}

#[derive(Default)]
struct Holders(SmallVec<[(ThreadId, Access); 2]>);

impl Holders {
    /// As in `std`, a thread that reads twice may deadlock.
    fn admit(&self, me: ThreadId, access: Access) -> bool {
        (self.0.iter()).all(|it| it.0 != me && !it.1.conflicts_with(access))
    }
}

/// A [`Lock`] that is held inside a search.
pub(super) struct Held<'a> {
    lock: &'a Lock,
    holders: Rc<RefCell<Holders>>,
    holder: (ThreadId, Access),
    /// Whether other threads may go before the unlock. That commutes with everything but a
    /// `try_lock`, so a mutex leaves the turn out until the program is seen to call one.
    pub offers_turn: bool,
}

impl Lock {
    pub const fn new() -> Self {
        Self {
            object: Object::new(),
            readers: Object::new(),
        }
    }

    pub fn take(&self, access: Access) -> Option<Held<'_>> {
        let holders = self.object.state::<Holders>()?;
        let (me, theirs) = (run::with(|run| run.threads.current()), holders.clone());
        let is_free = move || theirs.borrow().admit(me, access);
        if is_free() {
            turns::offer();
        }
        if !is_free() {
            self.object.touch(access);
            turns::block_until(is_free, None);
        }
        Some(self.enter(holders, (me, access)))
    }

    fn try_take<T>(&self, access: Access) -> Result<Option<Held<'_>>, TryLockError<T>> {
        let Some(holders) = self.object.state::<Holders>() else {
            return Ok(None);
        };
        run::with(|run| run.seen.unlocks = true);
        turns::offer();
        let me = run::with(|run| run.threads.current());
        self.object.touch(access);
        if !holders.borrow().admit(me, access) {
            return Err(TryLockError::WouldBlock);
        }
        Ok(Some(self.enter(holders, (me, access))))
    }

    fn enter(&self, holders: Rc<RefCell<Holders>>, holder: (ThreadId, Access)) -> Held<'_> {
        holders.borrow_mut().0.push(holder);
        self.object.touch(holder.1);
        self.object.acquire();
        if holder.1 == Access::Write {
            self.readers.acquire();
        }
        Held {
            lock: self,
            holders,
            holder,
            offers_turn: true,
        }
    }

    /// The lock has one user left, who follows all the others.
    fn end(&self) {
        if run::is_inside() {
            turns::offer();
        }
        self.object.acquire();
        self.readers.acquire();
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Some(shows) = run::try_with(|run| run.settings.branching.unlock_turns) else {
            return;
        };
        if self.offers_turn || shows || std::thread::panicking() {
            turns::offer();
        }
        if shows {
            self.lock.object.touch(self.holder.1);
        }
        self.holders.borrow_mut().0.retain(|it| *it != self.holder);
        match self.holder.1 {
            Access::Write => self.lock.object.release(),
            _ => self.lock.readers.release(),
        }
    }
}

pub(super) fn map<A, B>(result: LockResult<A>, wrap: impl FnOnce(A) -> B) -> LockResult<B> {
    match result {
        Ok(guard) => Ok(wrap(guard)),
        Err(poison) => Err(PoisonError::new(wrap(poison.into_inner()))),
    }
}

fn try_map<A, B>(result: TryLockResult<A>, wrap: impl FnOnce(A) -> B) -> TryLockResult<B> {
    match result {
        Ok(guard) => Ok(wrap(guard)),
        Err(TryLockError::Poisoned(poison)) => Ok(map(Err(poison), wrap)?),
        Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
    }
}

macro_rules! lock {
    ($name:ident: $($take:ident $try_take:ident $access:ident $guard:ident $offers_turn:literal),*) => {
        #[doc = concat!("Stands in for [`std::sync::", stringify!($name), "`].")]
        #[derive(Debug, Default)]
        pub struct $name<T: ?Sized> {
            lock: Lock,
            inner: standard::$name<T>,
        }

        impl<T> From<T> for $name<T> {
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        #[allow(missing_docs, reason = "each is documented in `std`")]
        impl<T: ?Sized> $name<T> {
            pub const fn new(value: T) -> Self where T: Sized {
                Self { lock: Lock::new(), inner: standard::$name::new(value) }
            }

            pub fn into_inner(self) -> LockResult<T> where T: Sized {
                self.lock.end();
                self.inner.into_inner()
            }

            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.inner.get_mut()
            }

            pub fn is_poisoned(&self) -> bool {
                self.inner.is_poisoned()
            }

            pub fn clear_poison(&self) {
                self.inner.clear_poison();
            }
            $(
            pub fn $take(&self) -> LockResult<$guard<'_, T>> {
                let held = self.lock.take(Access::$access);
                map(self.inner.$take(), |guard| $guard::new(guard, held, self))
            }

            pub fn $try_take(&self) -> TryLockResult<$guard<'_, T>> {
                let held = self.lock.try_take(Access::$access)?;
                try_map(self.inner.$try_take(), |guard| $guard::new(guard, held, self))
            }
            )*
        }
        $(
        #[doc = concat!("Stands in for [`std::sync::", stringify!($guard), "`].")]
        #[must_use = "the lock is let go at once unless this is kept"]
        #[allow(dead_code, reason = "only a condition variable takes a guard apart")]
        pub struct $guard<'a, T: ?Sized> {
            /// Dropped first, since other threads may have a turn as soon as `held` is.
            pub(super) guard: standard::$guard<'a, T>,
            pub(super) held: Option<Held<'a>>,
            pub(super) of: &'a $name<T>,
        }

        impl<'a, T: ?Sized> $guard<'a, T> {
            fn new(guard: standard::$guard<'a, T>, mut held: Option<Held<'a>>, of: &'a $name<T>) -> Self {
                if let Some(held) = &mut held {
                    held.offers_turn = $offers_turn;
                }
                Self { guard, held, of }
            }
        }

        impl<T: ?Sized> Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.guard
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.guard.fmt(f)
            }
        }

        impl<T: ?Sized + fmt::Display> fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.guard.fmt(f)
            }
        }
        )*
    };
}

lock!(Mutex: lock try_lock Write MutexGuard false);
lock!(RwLock: read try_read Read RwLockReadGuard true, write try_write Write RwLockWriteGuard true);

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
