//! A launch on the device: the interpreter, given memory and virtual time.

use crate::{
    run::Run,
    work::{Progress, Work},
};
use inflight_intercept::Address;
use inflight_kernels::{
    Allocation, Clock, Fault, FaultKind, Geometry, Launch, Memory, Scope, Space, Status, limits,
};
use inflight_model::{Nanos, Rule};
use inflight_report::printable;
use std::{
    io::Write,
    sync::{Arc, Mutex, OnceLock, PoisonError},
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

static FAULT: OnceLock<FaultKind> = OnceLock::new();
/// What kernels have printed. As on a GPU, it appears when the host next waits.
static OUTPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// The first fault of a kernel, which lost the device.
pub fn fault() -> Option<&'static FaultKind> {
    FAULT.get()
}

/// Writes what kernels have printed to the C library's standard output.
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

struct Running {
    launch: Launch,
    fence: Option<Scope>,
    has_polled: bool,
    /// How many of its blocks run side by side.
    width: u64,
    steps: u64,
    /// The time that it has spent watching the clock.
    delay: Nanos,
    turn: Duration,
}

impl Work {
    /// A kernel for the interpreter. `fence` is the widest that it can reach.
    pub fn launch(
        name: Arc<str>,
        launch: Launch,
        geometry: Geometry,
        fence: Option<Scope>,
    ) -> Self {
        let blocks = geometry.grid.into_iter().fold(1, u32::saturating_mul);
        let mut running = Running {
            launch,
            fence,
            has_polled: false,
            width: blocks.clamp(1, limits::MULTIPROCESSORS).into(),
            steps: 0,
            delay: Nanos(0),
            turn: FIRST_TURN,
        };
        let body = Box::new(move |run: &mut Run<'_>| running.resume(run));
        Self::Kernel { name, body }
    }
}

impl Running {
    fn elapsed(&self) -> Nanos {
        LAUNCH_TIME + Nanos(self.steps * STEP_TIME / self.width) + self.delay
    }

    fn resume(&mut self, run: &mut Run<'_>) -> Progress {
        let mut began = None;
        loop {
            let clock = Clock((run.now() + self.elapsed()).0);
            let slice = self.launch.run(&DeviceMemory(run), clock, SLICE_STEPS);
            self.steps += slice.steps;
            self.has_polled |= matches!(
                slice.status,
                Status::Spinning {
                    on_memory: true,
                    ..
                }
            );
            run.touched(&slice.accesses, self.fence, self.has_polled);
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

/// A trap or a failed assertion is the program's way of failing, and it may expect the error. Any
/// other fault is a finding.
fn report(run: &mut Run<'_>, fault: &Fault) -> Progress {
    match fault.kind {
        FaultKind::Trap => {}
        FaultKind::Assert { .. } => {
            let _ = writeln!(std::io::stderr(), "{}", printable(&fault.to_string()));
        }
        FaultKind::Misaligned { .. } => run.report(Rule::ApiMisuse, fault),
        FaultKind::StackOverflow | FaultKind::BadTarget => run.report(Rule::OutOfBounds, fault),
        FaultKind::Deadlock => run.report(Rule::Deadlock, fault),
        FaultKind::OutOfBounds { space, address, .. } => {
            run.out_of_bounds(fault, (space == Space::Global).then_some(Address(address)));
        }
    }
    FAULT.get_or_init(|| fault.kind.clone());
    Progress::Fault
}
