//! Whether a process is so near a limit on its memory that a hang or a crash proves nothing.

use inflight_scenario::Scenario;
use rustix::process::{Resource, getrlimit};

/// What a driver may ask for at any time: threads, each with its arena, and a compiler.
const SLACK: u64 = 1 << 30;
/// The device, the host and the expected contents may each hold a copy of a buffer, or two.
const PER_BYTE: u64 = 4;
const PER_STEP: u64 = 4096;

/// What to say of a hang or a crash in a process that is short of memory.
pub(crate) const EXCUSE: &str = "near a limit on memory; \
    raise `ulimit -v` and `ulimit -d` to tell whether the driver is at fault";

/// The limits of this process, and so of its workers, each with the line of /proc that it bounds.
fn caps() -> impl Iterator<Item = (u64, &'static str)> {
    [(Resource::As, "VmPeak:"), (Resource::Data, "VmData:")]
        .into_iter()
        .filter_map(|(resource, label)| Some((getrlimit(resource).current?, label)))
}

/// Whether this process has a limit on its address space.
pub fn memory_is_capped() -> bool {
    caps().next().is_some()
}

/// A number of bytes that a process has left under its limits, or that it may need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Room(u64);

impl Room {
    /// What opening a device or running a generated scenario may need.
    pub const USUAL: Self = Self(SLACK);

    /// What running a scenario may need.
    pub fn needed_by(scenario: &Scenario) -> Self {
        let bytes = scenario.buffers.iter().map(|buffer| buffer.bytes as u64);
        Self(SLACK + PER_BYTE * bytes.sum::<u64>() + PER_STEP * scenario.steps.len() as u64)
    }

    /// What this process or one of its workers has left, unless it has ended or cannot be seen.
    pub fn left_to(pid: u32) -> Option<Self> {
        caps().try_fold(Self(u64::MAX), |least, (cap, label)| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let mut words = status.split_whitespace().skip_while(|word| *word != label);
            let kibibytes: u64 = words.nth(1)?.parse().ok()?;
            Some(least.min(Self(cap.saturating_sub(kibibytes << 10))))
        })
    }
}
