//! The command's two processes, each of which cleans up if the other is killed.
//!
//! The front is the one that the user started, and only takes signals. The supervisor does the work,
//! from a process group of its own, so that it outlives a kill of the front and the program alike.

use crate::processes::{self, Forked, Group};
use anyhow::{Context, bail};
use inflight_results::Exit;
use rustix::{
    io::retry_on_intr,
    process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, waitpid},
};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};
use std::{
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::Path,
    sync::Arc,
};

/// The `si_code` of a signal from the terminal.
const SI_KERNEL: i32 = 0x80;

/// The supervisor's view of the front.
pub struct Front {
    socket: UnixStream,
    pub group: Group,
}

/// Why the command must stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// Ctrl-C, which the terminal has sent to the program too.
    Typed,
    Signalled(Signal),
    /// The front is gone.
    Killed,
}

impl Front {
    /// Asks the front for its signals, and tells it the folder to remove if the supervisor is killed.
    ///
    /// If a signal to the whole group has ended the program, the front has it by the time it
    /// answers, so that ending is never taken for a failure. A stopped front stops the supervisor.
    pub fn interruption(&self, folder: &Path) -> Option<Interruption> {
        let question = [folder.as_os_str().as_bytes(), b"\0"].concat();
        let (mut socket, mut answer) = (&self.socket, [0; 2]);
        let asked = (socket.write_all(&question)).and_then(|()| socket.read_exact(&mut answer));
        match (asked, answer) {
            (Err(_), _) => Some(Interruption::Killed),
            (_, [_, 1]) => Some(Interruption::Typed),
            (_, [signal, _]) => Signal::from_named_raw(signal.into()).map(Interruption::Signalled),
        }
    }
}

/// Does `work` in the supervisor. Both processes return its result.
pub fn split(work: impl FnOnce(Front) -> anyhow::Result<Exit>) -> anyhow::Result<Exit> {
    let stops = [SIGINT, SIGTERM, SIGHUP].into_iter();
    let signals = SignalsInfo::new(stops.filter(|&signal| !processes::is_ignored(signal)))?;
    // If this is inherited as ignored, no child's status can be had.
    signal_hook::flag::register(SIGCHLD, Arc::default())?;
    let (front_end, socket) = UnixStream::pair()?;
    let forked = processes::fork_apart().context("cannot start a process")?;
    // Processes whose parents end become children of the supervisor or, after it, of the front.
    set_child_subreaper(Some(getpid()))?;
    match forked {
        Forked::Child(group) => {
            drop(front_end);
            work(Front { socket, group })
        }
        Forked::Parent(supervisor) => {
            drop(socket);
            let folder = answer(&front_end, signals);
            let supervisor = Pid::from_raw(supervisor);
            let ended = retry_on_intr(|| waitpid(supervisor, WaitOptions::empty()))?;
            match ended.and_then(|(_, status)| status.exit_status()) {
                Some(0) => Ok(Exit::Passed),
                Some(1) => Ok(Exit::Violation),
                Some(2) => Ok(Exit::CouldNotRun),
                Some(3) => Ok(Exit::Inconclusive),
                _ => {
                    processes::end_descendants();
                    _ = fs::remove_dir_all(OsStr::from_bytes(&folder));
                    bail!("the process that watched over the program was killed or crashed")
                }
            }
        }
    }
}

/// Answers the supervisor until it ends, and gives the folder that it named.
fn answer(mut socket: &UnixStream, mut signals: SignalsInfo<WithRawSiginfo>) -> Vec<u8> {
    let (mut folder, mut answer) = (Vec::new(), [0; 2]);
    for question in BufReader::new(socket).split(0).map_while(Result::ok) {
        folder = question;
        if let Some(signal) = signals.pending().next() {
            let is_typed = (signal.si_signo, signal.si_code) == (SIGINT, SI_KERNEL);
            answer = [signal.si_signo as u8, is_typed.into()];
        }
        _ = socket.write_all(&answer);
    }
    folder
}
