//! What a backend's call can answer instead of success.

use crate::Feature;

/// The result of a backend's call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed. The variants keep apart whose fault it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The device's contract does not have this feature.
    #[error("the device has no {0}")]
    Lacks(Feature),
    /// The device cannot do something else that is named here.
    #[error("the device does not support {0}")]
    Unsupported(String),
    /// The caller broke a precondition, such as a range past the end of its buffer.
    #[error("{0}")]
    Misuse(String),
    /// The awaited work failed, or an earlier fault has lost the device.
    #[error("the work failed: {0}")]
    Failed(String),
    /// The command has no stamps yet.
    #[error("the command is not complete, so it has no stamps yet")]
    NotReady,
    /// The command's queue does not profile.
    #[error("the queue was created without profiling")]
    ProfilingOff,
    /// A simulated device can tell that this call would never return.
    #[error("the call would block for ever")]
    WouldHang,
    /// The driver refused the call, or gave an answer that its API does not define.
    #[error("{call} answered {answer}")]
    Driver {
        /// The API's function.
        call: &'static str,
        /// The error's name and number, with any log that the driver gave.
        answer: String,
    },
}

impl Error {
    /// The error for a precondition that the caller broke.
    #[cold]
    pub fn misuse(what: &str) -> Self {
        Self::Misuse(what.into())
    }

    /// The error for a handle that another backend gave out.
    #[cold]
    pub fn foreign() -> Self {
        Self::misuse("the handle belongs to another device")
    }

    /// The error for a submission that a recording queue does not take.
    #[cold]
    pub fn not_recordable() -> Self {
        Self::misuse(
            "a queue records only built-in kernels, fills and copies on the device, with no event, wait list or gate",
        )
    }

    /// The error for a `call` that ran out of memory, which any API allows.
    #[cold]
    pub fn out_of_memory(call: &str, answer: &str) -> Self {
        Self::Unsupported(format!("so much memory ({call} answered {answer})"))
    }
}

/// The error of a host task or a command, delivered some time after its submission.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct AsyncError(pub String);
