//! The largest inputs that are accepted.

use crate::Nanos;

/// Bytes in a scenario file.
pub const SCENARIO_BYTES: u64 = 256 << 20;
/// Bytes in a history file.
pub const HISTORY_BYTES: u64 = 4 << 30;
/// Bytes in one line of either.
pub const LINE_BYTES: usize = 1 << 20;
/// Queues in a scenario.
pub const QUEUES: usize = 4096;
/// Gates in a scenario.
pub const GATES: usize = 4096;
/// Graphs in a scenario, and also the commands of one.
pub const GRAPHS: usize = 256;
/// Levels of `repeat` in a scenario.
pub const NESTING: usize = 16;
/// Host threads in a scenario, besides the main one.
pub const THREADS: usize = 64;
/// Steps in a scenario, and also its commands and its buffers.
pub const STEPS: usize = 4_000_000;
/// Bytes in all the buffers of a scenario together.
pub const BUFFER_BYTES: usize = 1 << 30;
/// One delay or sleep of a scenario.
pub const DELAY: Nanos = Nanos::millis(1_000);
