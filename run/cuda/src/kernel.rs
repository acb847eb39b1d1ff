//! A launch on the device: the PTX interpreter, given memory and virtual time.

use crate::error::Error;
use inflight_kernels::{
    AccessKind, Allocation, Clock, Fault, FaultKind, Geometry, Launch, Memory, Space, Status,
    limits,
};
use inflight_model::{Nanos, Rule};
use inflight_report::printable;
use inflight_simulator::{AccessKind as Touch, Address, Progress, Run};
use std::{
    io::Write,
    sync::{Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

/// The virtual time of a launch, and of each instruction of a block.
const LAUNCH_TIME: Nanos = Nanos::micros(2);
const STEP_TIME: u64 = 4;
/// A kernel that watches only the clock is hurried on, unless it has waited this long.
const LONGEST_DELAY: Nanos = Nanos::millis(3_600_000);
const SLICE_STEPS: u64 = 1 << 17;
/// A kernel that runs this long may be waiting, in a way that was not recognised, for other work.
const FIRST_TURN: Duration = Duration::from_secs(5);
const LATER_TURNS: Duration = Duration::from_millis(100);

static FAULT: OnceLock<Error> = OnceLock::new();
/// What kernels have printed. As on a GPU, it appears when the host next waits.
static OUTPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// The error that every call returns once the device is lost.
pub fn fault() -> Error {
    FAULT.get().copied().unwrap_or(Error::IllegalAddress)
}

pub fn print_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let output = std::mem::take(&mut *OUTPUT.lock().unwrap_or_else(PoisonError::into_inner));
    if !output.is_empty() {
        // SAFETY: the C library's own stream, which keeps this in order with the program's `printf`.
        unsafe {
            libc::fwrite(output.as_ptr().cast(), 1, output.len(), stdout);
            libc::fflush(stdout);
        }
    }
}

struct DeviceMemory<'a, 'b>(&'a Run<'b>);

impl Memory for DeviceMemory<'_, '_> {
    fn resolve(&self, address: u64) -> Option<Allocation<'_>> {
        let region = self.0.region(Address(address))?;
        // SAFETY: a region lasts as long as its run. The host shares only pinned ones, which are
        // at their own addresses.
        Some(unsafe { Allocation::from_raw(region.start.0, region.bytes, region.size) })
    }
}

pub struct Running {
    launch: Launch,
    /// Whether it may synchronise through memory: it has a fence, or has been seen to poll.
    synchronises: bool,
    /// How many of its blocks run side by side.
    width: u64,
    steps: u64,
    /// The time that it has spent watching the clock.
    delay: Nanos,
    turn: Duration,
}

impl Running {
    pub fn new(launch: Launch, geometry: Geometry, has_fence: bool) -> Self {
        let blocks = geometry.grid.into_iter().fold(1, u32::saturating_mul);
        Self {
            launch,
            synchronises: has_fence,
            width: blocks.clamp(1, limits::MULTIPROCESSORS).into(),
            steps: 0,
            delay: Nanos(0),
            turn: FIRST_TURN,
        }
    }

    fn elapsed(&self) -> Nanos {
        LAUNCH_TIME + Nanos(self.steps * STEP_TIME / self.width) + self.delay
    }

    pub fn resume(&mut self, run: &mut Run<'_>) -> Progress {
        let mut began = None;
        loop {
            let clock = Clock((run.now() + self.elapsed()).0);
            let slice = self.launch.run(&DeviceMemory(run), clock, SLICE_STEPS);
            self.steps += slice.steps;
            self.synchronises |= matches!(
                slice.status,
                Status::Spinning {
                    on_memory: true,
                    ..
                }
            );
            if self.synchronises {
                run.fence();
            }
            let runs = slice.accesses.iter().flat_map(|access| {
                let at = |offset| Address(access.allocation).offset(offset);
                access
                    .runs()
                    .map(move |bytes| (at(bytes.start)..at(bytes.end), touch(access.kind)))
            });
            run.touched(runs.collect::<Vec<_>>().into_iter());
            if !slice.printed.is_empty() {
                OUTPUT
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .extend(slice.printed);
            }
            match slice.status {
                Status::Finished => return Progress::Done(self.elapsed()),
                Status::Faulted(fault) => return report(run, &fault),
                Status::Spinning {
                    on_memory: false,
                    on_clock: true,
                } if self.delay < LONGEST_DELAY => {
                    self.delay = self.delay + Nanos::micros(1) + Nanos(self.delay.0 / 64);
                }
                Status::Spinning { .. } => return Progress::Spinning,
                Status::Running => {}
            }
            if began.get_or_insert_with(Instant::now).elapsed() > self.turn {
                self.turn = LATER_TURNS;
                return Progress::Running;
            }
        }
    }
}

fn touch(kind: AccessKind) -> Touch {
    match kind {
        AccessKind::Read => Touch::Read,
        AccessKind::Write => Touch::Write,
        AccessKind::AtomicRead | AccessKind::VolatileRead => Touch::AtomicRead,
        AccessKind::AtomicWrite | AccessKind::VolatileWrite => Touch::AtomicWrite,
    }
}

/// A trap or a failed assertion is the program's way of failing, and it may expect the error. Any
/// other fault is a finding.
fn report(run: &mut Run<'_>, fault: &Fault) -> Progress {
    let mut broke = |rule, error| {
        run.report(rule, fault);
        error
    };
    let error = match fault.kind {
        FaultKind::Trap => Error::LaunchFailed,
        FaultKind::Assert { .. } => {
            let _ = writeln!(std::io::stderr(), "{}", printable(&fault.to_string()));
            Error::Assert
        }
        FaultKind::Misaligned { .. } => broke(Rule::ApiMisuse, Error::MisalignedAddress),
        FaultKind::StackOverflow => broke(Rule::OutOfBounds, Error::StackOverflow),
        FaultKind::BadTarget => broke(Rule::OutOfBounds, Error::InvalidPc),
        FaultKind::Deadlock => broke(Rule::Deadlock, Error::LaunchFailed),
        FaultKind::OutOfBounds { space, address, .. } => {
            run.out_of_bounds(fault, (space == Space::Global).then_some(Address(address)));
            Error::IllegalAddress
        }
    };
    FAULT.get_or_init(|| error);
    Progress::Fault
}
