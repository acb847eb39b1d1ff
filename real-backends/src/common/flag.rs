//! Words of host memory that a device watches.
//!
//! A flag is raised once its word has reached its target value, in wrapping order. The next user of
//! a word gets the next value, so the word can be reused at once: to a command that still watches
//! the old target it stays raised.

use super::Raw;
use inflight_model::backend::Result;
use parking_lot::Mutex;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Release};

const WORDS_PER_PAGE: usize = 4096;

/// One use of a word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flag {
    word: Raw<*mut u32>,
    /// The value that raises it.
    pub target: u32,
}

impl Flag {
    /// The word's address on the host.
    pub(crate) fn address(self) -> *mut u32 {
        self.word.0
    }

    /// The word.
    pub(crate) fn word(&self) -> &AtomicU32 {
        // SAFETY: `FlagPool::new`'s caller keeps the page allocated while its flags are in use.
        unsafe { AtomicU32::from_ptr(self.word.0) }
    }

    /// Lets through whatever watches the flag.
    pub(crate) fn raise(self) {
        self.word().store(self.target, Release);
    }
}

type Allocate = Box<dyn Fn(usize) -> Result<*mut c_void> + Send + Sync>;

/// The flags of one device.
pub(crate) struct FlagPool {
    allocate: Allocate,
    free: Mutex<Vec<Flag>>,
    pages: Mutex<Vec<Raw<*mut c_void>>>,
}

impl FlagPool {
    /// A pool that grows through `allocate`.
    ///
    /// # Safety
    ///
    /// `allocate(bytes)` gives that many bytes of host memory, aligned for `u32`. They are freed
    /// only through [`take_pages`](Self::take_pages), after the last use of any flag.
    pub(crate) unsafe fn new(
        allocate: impl Fn(usize) -> Result<*mut c_void> + Send + Sync + 'static,
    ) -> Self {
        Self {
            allocate: Box::new(allocate),
            free: Mutex::default(),
            pages: Mutex::default(),
        }
    }

    /// A flag that is not raised.
    pub(crate) fn take(&self) -> Result<Flag> {
        if let Some(flag) = self.free.lock().pop() {
            return Ok(flag);
        }
        let page = (self.allocate)(WORDS_PER_PAGE * size_of::<u32>())?;
        self.pages.lock().push(Raw(page));
        let words = page.cast::<u32>();
        // SAFETY: the page is new, and has this many words.
        unsafe { words.write_bytes(0, WORDS_PER_PAGE) };
        let flag = |index| Flag {
            word: Raw(words.wrapping_add(index)),
            target: 1,
        };
        self.free.lock().extend((1..WORDS_PER_PAGE).rev().map(flag));
        Ok(flag(0))
    }

    /// Raises `flag` and frees its word.
    pub(crate) fn give_back(&self, flag: Flag) {
        flag.raise();
        let target = flag.target.wrapping_add(1);
        self.free.lock().push(Flag { target, ..flag });
    }

    /// The allocations, for the device to free as it closes.
    pub(crate) fn take_pages(&mut self) -> Vec<Raw<*mut c_void>> {
        self.free.get_mut().clear();
        std::mem::take(self.pages.get_mut())
    }
}
