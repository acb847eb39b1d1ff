//! Contexts, and each thread's stack of them.

use inflight_cuda_rules::Streams;
use inflight_intercept::Handle;
use inflight_simulator::Ticket;
use smallvec::SmallVec;
use std::{cell::RefCell, mem::ManuallyDrop};

pub const PRIMARY_CONTEXT: Handle<Context> = Handle::fixed(16);
/// The stack, `printf` buffer and heap sizes, and the further `CUlimit`s. They bind nothing here.
const DEFAULT_LIMITS: [usize; 7] = [1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0];

type Stack = SmallVec<[Handle<Context>; 4]>;

/// Gives `change` this thread's contexts, with the current one last.
pub fn with_stack<R>(change: impl FnOnce(&mut Stack) -> R) -> R {
    thread_local! {
        // It has no destructor, since programs make calls from their own.
        static STACK: ManuallyDrop<RefCell<Stack>> =
            const { ManuallyDrop::new(RefCell::new(SmallVec::new_const())) };
    }
    STACK.with(|stack| change(&mut stack.borrow_mut()))
}

pub struct Context {
    /// Unlike the primary context's handle, this is never used again.
    pub id: Handle<Self>,
    pub flags: u32,
    pub limits: [usize; 7],
    pub cache_config: u32,
    pub order: Streams<Ticket>,
}

impl Context {
    pub fn new(flags: u32) -> Self {
        Self {
            id: Handle::unique(),
            flags,
            limits: DEFAULT_LIMITS,
            cache_config: 0,
            order: Streams::default(),
        }
    }
}
