//! What the driver knows about memory, beyond what the simulator does.

use crate::context::Context;
use inflight_cuda_rules::Memory;
use inflight_intercept::{Address, Handle};
use inflight_simulator::Placement;
use std::ffi::c_int;

pub const NULL: Address = Address(0);
pub const DEFAULT_POOL: Handle<Pool> = Handle::fixed(32);

/// The context that frees an allocation if the program does not.
pub struct Owner {
    pub context: Handle<Context>,
    pub flags: u32,
}

/// A placement as the ordering rules name it.
pub fn kind(placement: Placement) -> Memory {
    match placement {
        Placement::Device => Memory::Device,
        Placement::StreamOrdered => Memory::StreamOrdered,
        Placement::Pinned | Placement::Registered => Memory::Pinned,
        Placement::Managed => Memory::Managed,
    }
}

/// Stream-ordered memory is never reused, so pools differ only in the settings that they hold.
pub struct Pool {
    /// The three `REUSE` attributes.
    pub reuse: [c_int; 3],
    pub release_threshold: u64,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            reuse: [1; 3],
            release_threshold: 0,
        }
    }
}
