//! The lock around the device, and what happens to the device when the process forks or exits.

use super::Device;
use inflight_model::Api;
use std::{
    cell::Cell,
    ops::{Deref, DerefMut, Range},
    sync::{
        Condvar, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

static DEVICE: OnceLock<Mutex<Device>> = OnceLock::new();
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_SHOWN_LOST: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

pub(crate) fn is_shown_lost() -> bool {
    IS_SHOWN_LOST.load(Relaxed)
}

pub(super) fn show_lost() {
    IS_SHOWN_LOST.store(true, Relaxed);
}

/// The addresses of the lock, to recognise a thread that sleeps on it.
pub(super) fn addresses() -> Range<usize> {
    let start = (&raw const DEVICE).addr();
    start..start + size_of_val(&DEVICE)
}

/// The device, locked.
pub(crate) struct Locked {
    guard: MutexGuard<'static, Device>,
    _holding: Holding,
}

/// Tells a signal handler on this thread that it must not lock the device.
struct Holding;

impl Drop for Holding {
    fn drop(&mut self) {
        IS_HOLDING.set(false);
    }
}

impl Locked {
    /// Locks the device, which the first call creates.
    #[inline]
    pub fn new(api: Api) -> Self {
        // Not under a lock of ours: a thread that holds the dynamic linker's may be calling us.
        if DEVICE.get().is_none() {
            crate::io::watch();
        }
        Self::of(DEVICE.get_or_init(|| {
            // SAFETY: both functions stay loaded, since drivers are linked with `-z nodelete`.
            unsafe {
                libc::pthread_atfork(None, None, Some(in_forked_child));
                libc::atexit(at_exit);
            }
            Mutex::new(Device::new(api))
        }))
    }

    /// Locks the device if there is one and this thread can.
    pub fn existing() -> Option<Self> {
        let device = DEVICE.get().filter(|_| !IS_HOLDING.get() && !is_forked());
        device.map(Self::of)
    }

    #[inline]
    fn of(device: &'static Mutex<Device>) -> Self {
        let guard = device.lock().unwrap_or_else(PoisonError::into_inner);
        IS_HOLDING.set(true);
        let _holding = Holding;
        Self { guard, _holding }
    }

    /// Unlocks the device until `wake` is notified or `limit` has passed.
    pub(super) fn sleep(self, wake: &Condvar, limit: Option<Duration>) -> Self {
        let Self { guard, _holding } = self;
        let guard = match limit {
            Some(limit) => {
                let woken = wake.wait_timeout(guard, limit);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
            None => wake.wait(guard).unwrap_or_else(PoisonError::into_inner),
        };
        Self { guard, _holding }
    }
}

impl Deref for Locked {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.guard
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Device {
        &mut self.guard
    }
}

extern "C" fn in_forked_child() {
    IS_FORKED.store(true, Relaxed);
    if let Some(Ok(mut device)) = DEVICE.get().map(Mutex::try_lock) {
        device.guards.lift_all();
    }
}

/// Work that was held back may hold a finding, although the program never waited for it.
extern "C" fn at_exit() {
    let _ = std::panic::catch_unwind(|| Locked::existing().map(|mut device| device.drain()));
}
