//! Streams and events.

use crate::context::Context;
use inflight_intercept::Handle;
use inflight_simulator::Ticket;

pub struct Stream {
    pub context: Handle<Context>,
    pub id: inflight_cuda_rules::Stream,
    /// A hint, which changes no schedule.
    pub priority: i32,
}

pub struct Event {
    pub context: Handle<Context>,
    pub is_timed: bool,
    /// The marker of its latest recording.
    pub recording: Option<Ticket>,
}
