//! A handle together with its backend.

use inflight_model::{
    Backend,
    backend::{AnyBackend, AnyHandle},
};
use std::fmt;

/// A backend's handle, which is dropped before its backend can be.
pub(super) struct Owned {
    pub handle: AnyHandle,
    backend: AnyBackend,
}

impl fmt::Debug for Owned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.describe().name.fmt(f)
    }
}

impl Owned {
    pub fn new(backend: &AnyBackend, handle: AnyHandle) -> Self {
        let backend = backend.clone();
        Self { handle, backend }
    }

    #[inline]
    pub fn backend(&self) -> &AnyBackend {
        &self.backend
    }
}
