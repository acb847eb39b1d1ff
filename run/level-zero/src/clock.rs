//! The device's timer.
//!
//! It counts virtual time, but never runs slower than the host's clock: runtimes such as DPC++
//! derive a submit stamp by adding the host's elapsed time to an earlier reading. Only stamps see
//! the difference, so real time changes no schedule.

use inflight_model::Nanos;
use inflight_simulator::Call;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A whole number, so that the resolution's two units agree.
pub(crate) const NANOS_PER_TICK: u64 = 80;
pub(crate) const TICKS_PER_SECOND: u64 = 1_000_000_000 / NANOS_PER_TICK;
pub(crate) const GLOBAL_BITS: u32 = 36;
pub(crate) const KERNEL_BITS: u32 = 32;
/// The first reading. Programs take one of zero for one that is missing.
const ORIGIN: Nanos = Nanos::millis(1_000);
/// Only so many jumps are kept. A stamp from before them reads early.
const MOST_JUMPS: usize = 1 << 20;

struct Timer {
    /// From each virtual instant on, how far the timer is ahead of virtual time. Both rise.
    jumps: Vec<(Nanos, Nanos)>,
    /// The host's clock and the timer when they were last read together.
    paired: Option<(Nanos, Nanos)>,
}

fn timer() -> MutexGuard<'static, Timer> {
    static TIMER: Mutex<Timer> = Mutex::new(Timer {
        jumps: Vec::new(),
        paired: None,
    });
    TIMER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Timer {
    fn at(&self, instant: Nanos) -> Nanos {
        let later = self.jumps.partition_point(|(from, _)| *from <= instant);
        let jump = later.checked_sub(1).map(|last| self.jumps[last].1);
        instant + jump.unwrap_or(ORIGIN)
    }

    /// Jumps ahead if the host's clock has gained since the last pairing.
    fn keep_up(&mut self, instant: Nanos, host: Nanos) {
        let due = self.paired.map(|(then, reading)| reading + (host - then));
        if let Some(due) = due.filter(|due| *due > self.at(instant)) {
            if self.jumps.len() == MOST_JUMPS {
                self.jumps.drain(..MOST_JUMPS / 2);
            }
            // Another thread may have read a later instant first.
            let from = self
                .jumps
                .last()
                .map_or(instant, |(last, _)| instant.max(*last));
            self.jumps.push((from, due - instant));
        }
    }
}

fn host_clock() -> Nanos {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the result goes to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    Nanos(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// The reading, at a virtual instant, of a counter with `bits` valid bits.
pub(crate) fn ticks(instant: Nanos, bits: u32) -> u64 {
    timer().at(instant).0 / NANOS_PER_TICK % (1 << bits)
}

/// Comes before the host submits or releases a command whose stamps it can read.
pub(crate) fn keep_up(call: &Call) {
    let instant = call.now();
    timer().keep_up(instant, host_clock());
}

/// The host's clock and the global counter, read together.
pub(crate) fn pair(call: &Call) -> (Nanos, u64) {
    let (instant, mut timer, host) = (call.now(), timer(), host_clock());
    timer.keep_up(instant, host);
    timer.paired = Some((host, timer.at(instant)));
    drop(timer);
    (host, ticks(instant, GLOBAL_BITS))
}
