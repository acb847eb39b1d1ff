//! What a driver tells `inflight run`.
//!
//! Each record is one line of JSON, written to a named pipe as soon as it is known. So threads and
//! processes share the pipe, and neither a crash nor a full disk loses anything.

use crate::Stack;
use inflight_model::Api;
use inflight_report::Report;
use serde::{Deserialize, Serialize};
use std::{
    fs::File,
    io::{self, Write},
    num::NonZeroU64,
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// Names the pipe that takes the records. Without it, findings go to standard error.
pub const CHANNEL_VARIABLE: &str = "INFLIGHT_CHANNEL";
/// Holds the [`Schedule`](crate::Schedule)'s token.
pub const SCHEDULE_VARIABLE: &str = "INFLIGHT_SCHEDULE";
/// Holds the seconds after which a call that makes no progress is [`Record::Stalled`].
pub const PATIENCE_VARIABLE: &str = "INFLIGHT_PATIENCE";
/// If set, no page is protected for a command that covers only part of it.
pub const WHOLE_PAGES_VARIABLE: &str = "INFLIGHT_WHOLE_PAGES";

/// The patience, in seconds, if none is given.
pub const DEFAULT_PATIENCE: NonZeroU64 = NonZeroU64::new(90).unwrap();
/// A process sends a [`Record::Queue`] for so many queues, and for the one that its schedule holds.
pub const COUNTED_QUEUES: u32 = 64;

/// One message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// A process began to use this API's device.
    Reached(Api),
    /// A queue got its first command, and so its number for [`Schedule::Hold`](crate::Schedule::Hold).
    Queue(u32),
    /// The program broke a rule.
    Finding(Finding),
    /// The program made no progress for too long, and was ended. It may not have been stuck.
    Stalled(Finding),
    /// The program needs something that is not simulated.
    Unsupported {
        /// What that is.
        what: String,
        /// Where it was asked for.
        stack: Stack,
    },
    /// A page was protected although the program may use part of it. A system call that
    /// bypasses the preloaded library fails on that part, so a failure of the program needs
    /// confirming under [`WHOLE_PAGES_VARIABLE`].
    SharedPage,
    /// A kernel faulted, so that no later work of its process ran.
    Lost,
    /// The host refused so many bytes, which the device had room for. The program was told that it
    /// is out of memory, so what it does next may be no fault of its own.
    Denied(usize),
    /// The host had no memory, mapping or thread left for the driver, which ended the process.
    Exhausted,
    /// The driver itself failed, in this function.
    Broken(String),
}

/// A report whose sites are still addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The API of the device.
    pub api: Api,
    /// The report.
    pub report: Report,
    /// The program's stack for each row of the timeline.
    pub stacks: Vec<Stack>,
}

fn path() -> Option<&'static Path> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| std::env::var_os(CHANNEL_VARIABLE).map(PathBuf::from))
        .as_deref()
}

/// Opening it for reading too never blocks, and a write never raises `SIGPIPE`.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// Says that this process uses the device, and holds the pipe open until it ends.
pub(crate) fn join(api: Api) {
    std::mem::forget(path().map(open));
    send(&Record::Reached(api));
}

pub(crate) fn send(record: &Record) {
    let mut line = serde_json::to_vec(record).unwrap_or_default();
    line.push(b'\n');
    deliver(record, &line);
}

fn deliver(record: &Record, line: &[u8]) {
    let Some(path) = path() else {
        return print(record);
    };
    let write = || {
        // Opened each time, since the program may close descriptors that it does not know.
        let mut pipe = open(path)?;
        // A long line takes several writes, which must not mix with another's.
        while pipe
            .lock()
            .is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
        {}
        pipe.write_all(line).and(pipe.unlock())
    };
    if let Err(error) = write() {
        // Going on would turn a lost finding into a pass.
        print(record);
        let _ = writeln!(io::stderr(), "inflight: {}: {error}", path.display());
        std::process::abort();
    }
}

fn print(record: &Record) {
    let _ = match record {
        Record::Finding(finding) | Record::Stalled(finding) => {
            writeln!(io::stderr(), "{}", finding.report)
        }
        Record::Unsupported { what, .. } => {
            writeln!(io::stderr(), "inflight: not simulated: {what}")
        }
        Record::Broken(name) => writeln!(io::stderr(), "inflight: internal error in {name}"),
        Record::Exhausted => writeln!(io::stderr(), "inflight: out of host memory"),
        _ => Ok(()),
    };
}

/// Sends the reason why the program cannot go on, and ends it without running any more of it.
pub(crate) fn end_process(reason: &Record) -> ! {
    send(reason);
    exit()
}

/// Ends the process with [`Record::Exhausted`], and allocates nothing for that.
#[cold]
pub(crate) fn end_exhausted() -> ! {
    deliver(&Record::Exhausted, b"\"exhausted\"\n");
    exit()
}

fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(1) }
}
