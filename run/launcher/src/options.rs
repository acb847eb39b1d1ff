//! What the user asks for.

use crate::device::Device;
use inflight_intercept::{Token, channel::DEFAULT_PATIENCE};
use inflight_results::{
    Reporting,
    output::{program, quoted},
};
use std::{
    ffi::OsString,
    num::{NonZeroU64, NonZeroUsize},
};

/// The options of `inflight run`.
pub struct Options<'a> {
    /// The program and its arguments. It is not empty.
    pub program: &'a [OsString],
    /// What it runs on.
    pub device: Device,
    /// Whether no launch on a GPU may reuse the footprint of earlier ones.
    pub measures_all: bool,
    /// How many schedules to try.
    pub runs: Option<NonZeroUsize>,
    /// The only schedule to run.
    pub replay: Option<Token>,
    /// The seconds for which the program may make no progress.
    pub patience: NonZeroU64,
    /// What to do with findings.
    pub reporting: &'a Reporting,
    /// The libraries to offer the program.
    pub libraries: &'a [Library],
}

impl Options<'_> {
    /// Whether the program is Inflight itself, as in `inflight run -- inflight diff`. That checks a
    /// layer above the driver and gives a verdict of its own.
    pub(crate) fn is_nested(&self) -> bool {
        let program = which::which(&self.program[0]).ok();
        let paths = [program, std::env::current_exe().ok()];
        matches!(paths.map(|path| path?.canonicalize().ok()), [Some(a), Some(b)] if a == b)
    }

    /// The command that checks the program on `device`. `more` is options, each after a space.
    pub(crate) fn command(&self, device: Device, more: &str) -> String {
        let mut command = format!("{} run", program());
        if device != Device::Simulated {
            command += &format!(" --device {device}");
        }
        command += more;
        if self.patience != DEFAULT_PATIENCE {
            command += &format!(" --patience {}", self.patience);
        }
        let words = self.program.iter().map(|it| quoted(&it.to_string_lossy()));
        format!("{command} -- {}", Vec::from_iter(words).join(" "))
    }

    pub(crate) fn replay_command(&self, token: &Token) -> String {
        self.command(self.device, &format!(" --replay {token}"))
    }
}

/// A shared library that the command carries.
pub struct Library {
    /// Its file name.
    pub name: &'static str,
    /// Its contents.
    pub bytes: &'static [u8],
}
