//! The parent's end of one worker.

use super::{Silence, send};
use crate::Unavailable;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process_group};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind},
    os::{
        fd::OwnedFd,
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Child, Command, Stdio},
    time::Duration,
};
use wait_timeout::ChildExt;

/// How long a worker gets to leave in good order once its socket has closed.
pub(super) const GRACE: Duration = Duration::from_secs(5);

/// Whether this process, and so each of its workers, has a limit on its address space.
pub fn memory_is_capped() -> bool {
    let limits = [Resource::As, Resource::Data].map(getrlimit);
    limits.iter().any(|limit| limit.current.is_some())
}

/// Dropping it ends the worker.
pub(super) struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
    has_ended: bool,
}

impl Process {
    /// Starts a worker whose standard output is `output`, or else our standard error.
    pub fn spawn(mut command: Command, output: Option<&File>) -> Result<Self, Unavailable> {
        let mut spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            let output = output.map(File::try_clone).transpose()?;
            // In a group of its own, Ctrl-C reaches only the parent, which can then end it in order.
            let child = command
                .stdin(OwnedFd::from(theirs))
                .stdout(output.map_or(io::stderr().into(), Stdio::from))
                .process_group(0)
                .spawn()?;
            Ok(Self {
                child,
                socket: BufReader::new(ours),
                has_ended: false,
            })
        };
        spawn().map_err(|error: io::Error| Unavailable(format!("cannot start a worker: {error}")))
    }

    /// Sends a request. If the worker has died, [`receive`](Self::receive) says so.
    pub fn send(&self, request: &impl Serialize) {
        _ = send(self.socket.get_ref(), request);
    }

    /// The worker's next message. A worker that has none is ended.
    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<T, Silence> {
        let mut line = Vec::new();
        let read = (self.socket.get_ref().set_read_timeout(Some(timeout)))
            .and_then(|()| self.socket.read_until(b'\n', &mut line));
        if let Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) = read.map_err(|error| error.kind())
        {
            self.kill();
            return Err(Silence::TimedOut.unless_starved());
        }
        serde_json::from_slice(&line).map_err(|_| self.end())
    }

    /// Kills the worker with all that it has started, such as a compiler.
    pub fn kill(&self) {
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }

    fn end(&mut self) -> Silence {
        self.has_ended = true;
        _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        let left = self.child.wait_timeout(GRACE).ok().flatten();
        self.kill();
        let Some(status) = left else {
            _ = self.child.wait();
            return Silence::TimedOut.unless_starved();
        };
        let from_outside = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP];
        let how = status.to_string();
        match status.signal().and_then(Signal::from_named_raw) {
            Some(signal) if from_outside.contains(&signal) => Silence::Killed(how),
            _ => Silence::Died(how).unless_starved(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end();
        }
    }
}
