//! The memory that kernels get from `malloc`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const ALIGNMENT: u64 = 16;

/// Hands out parts of one allocation of global memory. Clones share them.
///
/// Accesses to it are not reported: launches that are not ordered may use the same bytes in turn.
#[derive(Clone, Debug)]
pub struct Heap {
    addresses: Range<u64>,
    parts: Arc<Mutex<Parts>>,
}

/// The start and the end of each part.
#[derive(Debug)]
struct Parts {
    free: BTreeMap<u64, u64>,
    taken: BTreeMap<u64, u64>,
}

impl Heap {
    /// A heap in the allocation of `size` bytes at `address`, which is aligned to 16 bytes.
    pub fn new(address: u64, size: usize) -> Self {
        let addresses = address..address.saturating_add(size as u64);
        let parts = Parts {
            free: [(address, addresses.end)].into(),
            taken: BTreeMap::new(),
        };
        Self {
            addresses,
            parts: Arc::new(Mutex::new(parts)),
        }
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }

    fn parts(&self) -> MutexGuard<'_, Parts> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first free part that is large enough.
    pub(crate) fn allocate(&self, size: u64) -> Option<u64> {
        let (mut parts, size) = (
            self.parts(),
            size.max(1).checked_next_multiple_of(ALIGNMENT)?,
        );
        let (&start, &end) = parts
            .free
            .iter()
            .find(|&(start, end)| end - start >= size)?;
        parts.free.remove(&start);
        parts
            .free
            .extend((start + size < end).then_some((start + size, end)));
        parts.taken.insert(start, start + size);
        Some(start)
    }

    /// Returns whether `address` had been allocated.
    pub(crate) fn free(&self, address: u64) -> bool {
        let mut parts = self.parts();
        let Some(end) = parts.taken.remove(&address) else {
            return false;
        };
        let end = parts.free.remove(&end).unwrap_or(end);
        let before = parts
            .free
            .range(..address)
            .next_back()
            .filter(|part| *part.1 == address);
        let start = before.map_or(address, |part| *part.0);
        parts.free.insert(start, end);
        true
    }
}
