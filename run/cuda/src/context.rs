//! Contexts, and each thread's stack of them.

use crate::device::{Device, Devices};
use inflight_cuda_rules::Streams;
use inflight_intercept::Handle;
use inflight_kernels::Heap;
use inflight_simulator::Ticket;
use smallvec::SmallVec;
use std::{
    cell::RefCell,
    mem::ManuallyDrop,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// The stack, `printf` buffer and heap sizes, and the further `CUlimit`s. Only the heap binds.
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

/// A number for this thread that no later thread has.
pub fn thread_number() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}

pub struct Context {
    /// Unlike the primary context's handle, this is never used again.
    pub id: Handle<Self>,
    pub device: Device,
    /// The devices whose memory its kernels may use, its own included.
    pub peers: Devices,
    pub flags: u32,
    pub limits: [usize; 7],
    pub cache_config: u32,
    /// What kernels' `malloc` takes from, once one needs it.
    pub heap: Option<Heap>,
    pub order: Streams<Ticket>,
}

impl Context {
    pub fn primary(device: Device) -> Handle<Self> {
        Handle::fixed(16 + device.index())
    }

    pub fn new(device: Device, flags: u32) -> Self {
        Self {
            id: Handle::unique(),
            device,
            peers: Devices::only(device),
            flags,
            limits: DEFAULT_LIMITS,
            cache_config: 0,
            heap: None,
            order: Streams::default(),
        }
    }
}
