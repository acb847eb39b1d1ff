//! What the program is told of its kernels.

use crate::error::Error;
use inflight_kernels::FaultKind;
pub use inflight_simulator::kernel::print_output;

/// The error that every call returns once the device is lost.
pub fn fault() -> Error {
    match inflight_simulator::kernel::fault() {
        Some(FaultKind::Trap | FaultKind::Deadlock) => Error::LaunchFailed,
        Some(FaultKind::Assert { .. }) => Error::Assert,
        Some(FaultKind::Misaligned { .. }) => Error::MisalignedAddress,
        Some(FaultKind::StackOverflow) => Error::StackOverflow,
        Some(FaultKind::BadTarget) => Error::InvalidPc,
        Some(FaultKind::OutOfBounds { .. }) | None => Error::IllegalAddress,
    }
}
