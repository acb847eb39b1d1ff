//! Stand-ins for `std::sync`.
//!
//! Inside a search, other threads may take a turn before each operation, and its synchronisation
//! counts as happens-before. Outside one, each type acts as that of `std`.

mod arc;
pub mod atomic;
mod channel;
mod locks;
pub mod mpsc;
pub(crate) mod object;
mod owners;
mod waiting;

pub use arc::{Arc, Weak};
pub use locks::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};
pub use waiting::{Barrier, BarrierWaitResult, Condvar, Once, WaitTimeoutResult};
