//! The queues, events and gates of the simulated device.

use crate::device::Device;
use inflight_model::{CommandId, GateId, QueueId, QueueKind, Stamps, machine::GateState};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Tells one device's handles from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(pub u64);

/// A queue of a [`Sim`](crate::Sim).
#[derive(Debug)]
pub struct SimQueue {
    pub(crate) owner: Owner,
    pub(crate) id: QueueId,
    pub(crate) profiling: bool,
    pub(crate) kind: QueueKind,
    /// Present where a release is also a flush.
    pub(crate) to_flush: Option<Weak<Device>>,
}

impl Drop for SimQueue {
    fn drop(&mut self) {
        if let Some(device) = self.to_flush.as_ref().and_then(Weak::upgrade) {
            let mut state = device.state.lock();
            state.engine.flush(self.id);
            device.idle(&mut state);
        }
    }
}

/// An event of a [`Sim`](crate::Sim).
#[derive(Debug)]
pub struct SimEvent {
    pub(crate) owner: Owner,
    pub(crate) id: CommandId,
    pub(crate) queue: QueueId,
    pub(crate) stamps: Option<Arc<Mutex<Stamps>>>,
}

/// A gate of a [`Sim`](crate::Sim).
#[derive(Debug)]
pub struct SimGate {
    pub(crate) owner: Owner,
    pub(crate) id: GateId,
    pub(crate) device: Weak<Device>,
}

impl SimGate {
    pub(crate) fn settle(&self, how: GateState) {
        if let Some(device) = self.device.upgrade() {
            let mut state = device.state.lock();
            state.engine.settle_gate(self.id, how);
            device.idle(&mut state);
        }
    }
}

impl Drop for SimGate {
    fn drop(&mut self) {
        self.settle(GateState::Open);
    }
}
