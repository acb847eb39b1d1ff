//! What a queue shares with its commands and events.

use super::Device;
use inflight_model::{
    Backend,
    backend::{AnyHandle, Error, Result},
};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

#[derive(Debug)]
pub(super) struct QueueState {
    handle: AnyHandle,
    device: Device,
    /// Whether a host task has ever failed. Until then, a wait has no errors to ask for.
    task_failed: Arc<AtomicBool>,
}

impl QueueState {
    pub fn new(handle: AnyHandle, device: Device) -> Arc<Self> {
        let task_failed = Arc::default();
        Arc::new(Self {
            handle,
            device,
            task_failed,
        })
    }

    #[inline]
    pub fn handle(&self) -> &AnyHandle {
        &self.handle
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn task_failed(&self) -> Arc<AtomicBool> {
        self.task_failed.clone()
    }

    #[track_caller]
    pub fn report_errors(&self) -> Result<()> {
        if !self.task_failed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let errors = self.device.backend().take_errors(&self.handle)?;
        let errors: Vec<_> = errors.into_iter().map(|e| e.0).collect();
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::Failed(errors.join("; ")))
        }
    }
}
