//! Which copies, memsets and frees make the host wait.
//!
//! This follows "API synchronization behavior" in the driver's manual. Where that lets an `Async`
//! copy with pageable memory go either way, an upload is staged and a download blocks.

/// What an address points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Memory of any device, from `cuMemAlloc` or mapped with `cuMemMap`.
    Device,
    /// Device memory from a pool or a graph.
    StreamOrdered,
    /// Unified memory.
    Managed,
    /// Page-locked host memory, allocated or registered.
    Pinned,
    /// Host memory that CUDA does not know.
    Pageable,
}

/// Which form of a copy or a memset was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The one with no stream, which uses the default stream.
    Plain,
    /// As that, under `CU_CTX_SYNC_MEMOPS` or on memory with `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    SyncMemops,
    /// The one whose name ends in `Async`.
    Async,
}

/// What the host does around a copy or a memset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocking {
    /// It first waits for [the stream's work](crate::Streams::work_of).
    pub waits_before: bool,
    /// The calling thread reads the source during the call, and the command only writes.
    pub is_staged: bool,
    /// It waits for the command itself.
    pub waits_after: bool,
}

impl Blocking {
    /// The rule for a copy of any shape.
    pub fn of_copy(from: Memory, to: Memory, form: Form) -> Self {
        // Unified memory counts as the host's in the plain forms, so the host can use it afterwards.
        let on_device = |memory| match memory {
            Memory::Device | Memory::StreamOrdered => true,
            Memory::Managed => form == Form::Async,
            Memory::Pinned | Memory::Pageable => false,
        };
        let is_staged = from == Memory::Pageable && on_device(to);
        let waits_after = match (on_device(from), on_device(to)) {
            _ if form == Form::SyncMemops => true,
            _ if is_staged => false,
            (true, true) => false,
            (false, false) => true,
            _ => form == Form::Plain || to == Memory::Pageable,
        };
        Self {
            waits_before: is_staged && form != Form::Async,
            is_staged,
            waits_after,
        }
    }

    /// The rule for a memset of any shape.
    pub fn of_memset(to: Memory, form: Form) -> Self {
        Self {
            waits_before: false,
            is_staged: false,
            waits_after: match form {
                Form::Plain => matches!(to, Memory::Pinned | Memory::Managed),
                Form::SyncMemops => true,
                Form::Async => false,
            },
        }
    }
}

/// Whether freeing or unregistering this memory from the host waits for
/// [all work](crate::Streams::all_work) of the context. NVIDIA's driver does, but the manual only
/// says that it may, so a program that needs this wait is non-portable.
pub fn free_waits(memory: Memory) -> bool {
    matches!(memory, Memory::Device | Memory::Managed | Memory::Pinned)
}
