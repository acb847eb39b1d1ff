//! A kernel, whichever reader it came from.

use crate::Scope;
use crate::ir::{Parameter, Program};
use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct Linked {
    pub name: String,
    pub max_threads: u32,
    pub program: Program,
    pub required_block: Option<[u32; 3]>,
    pub variables: usize,
    pub max_grid: [u32; 3],
    pub max_block: [u32; 3],
    pub sub_group_size: u32,
}

/// A kernel that is ready to launch. Clones are cheap, and outlive the module.
#[derive(Clone, Debug)]
pub struct Kernel(pub(crate) Arc<Linked>);

impl Kernel {
    /// Its name in the module.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.0.program.parameters
    }

    /// The size of all its parameters, padding included.
    pub fn parameter_bytes(&self) -> usize {
        self.0.program.parameter_bytes
    }

    /// The bytes of static shared memory in each block.
    pub fn shared_bytes(&self) -> usize {
        self.0.program.shared_bytes
    }

    /// The bytes of local memory in each thread, before any call.
    pub fn local_bytes(&self) -> usize {
        self.0.program.local_bytes
    }

    /// The widest scope in which it can order its plain accesses with those of others: that of
    /// a fence, of an access that acquires or releases, or of a load that fetches again (`ld.cv`).
    pub fn fence(&self) -> Option<Scope> {
        self.0.program.fence
    }

    /// Whether it calls `malloc` or `free`, and so needs a [`Heap`](crate::Heap).
    pub fn uses_heap(&self) -> bool {
        self.0.program.uses_heap
    }

    /// The only size of block that it runs in, if it asks for one.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.0.required_block
    }

    /// The threads in a warp or sub-group.
    pub fn sub_group_size(&self) -> u32 {
        self.0.sub_group_size
    }

    /// The most threads that a block may have.
    pub fn max_threads(&self) -> u32 {
        self.0.max_threads
    }
}
