//! Stand-ins for `std::sync`, on shuttle. Their synchronisation counts as happens-before.

mod arc;
mod locks;
pub mod mpsc;

pub use arc::{Arc, Weak};
pub use locks::{Condvar, Mutex, MutexGuard};
pub use shuttle_std::sync::{Barrier, Once, RwLock, RwLockReadGuard, RwLockWriteGuard, atomic};
