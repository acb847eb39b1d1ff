//! The parent's end of one worker.

use super::{Silence, send};
use crate::{Unavailable, memory::Room};
use rustix::process::{Pid, Signal, kill_process_group};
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
/// How long a worker may take to start, which can include compiling the SYCL bridge.
const START_TIME: Duration = Duration::from_secs(600);
/// A driver that is short of memory is apt to hang as it starts, so it gets only this long.
const STARVED_START_TIME: Duration = Duration::from_secs(20);

/// Dropping it ends the worker.
pub(super) struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
    has_ended: bool,
    /// The memory that it had left when it was last seen alive.
    room: Option<Room>,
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
                room: Room::left_to(child.id()),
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

    /// The worker's first message.
    pub fn greeting<T: DeserializeOwned>(&mut self) -> Result<T, Silence> {
        let mut line = Vec::new();
        let is_in_time = self.read_on(&mut line, STARVED_START_TIME)
            || (!self.lacks(Room::USUAL) && self.read_on(&mut line, START_TIME));
        self.message(is_in_time.then_some(&line), Room::USUAL)
    }

    /// The answer to a request that may take this much time and memory.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        timeout: Duration,
        need: Room,
    ) -> Result<T, Silence> {
        let mut line = Vec::new();
        let is_in_time = self.read_on(&mut line, timeout);
        self.message(is_in_time.then_some(&line), need)
    }

    /// Reads up to the end of a line or of the worker, and says whether that came in time.
    fn read_on(&mut self, line: &mut Vec<u8>, timeout: Duration) -> bool {
        let read = (self.socket.get_ref().set_read_timeout(Some(timeout)))
            .and_then(|()| self.socket.read_until(b'\n', line));
        self.room = Room::left_to(self.child.id()).or(self.room);
        !matches!(
            read.map_err(|error| error.kind()),
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut)
        )
    }

    fn lacks(&self, need: Room) -> bool {
        self.room < Some(need)
    }

    /// The message in a line that came in time. A worker that has none is ended.
    fn message<T: DeserializeOwned>(
        &mut self,
        line: Option<&[u8]>,
        need: Room,
    ) -> Result<T, Silence> {
        let silence = match line.map(serde_json::from_slice) {
            Some(Ok(message)) => return Ok(message),
            Some(Err(_)) => self.end(),
            None => {
                self.kill();
                Silence::TimedOut
            }
        };
        Err(match silence {
            Silence::TimedOut | Silence::Died(_) if self.lacks(need) => {
                Silence::Starved(silence.into())
            }
            _ => silence,
        })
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
            return Silence::TimedOut;
        };
        let from_outside = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP];
        let how = status.to_string();
        match status.signal().and_then(Signal::from_named_raw) {
            Some(signal) if from_outside.contains(&signal) => Silence::Killed(how),
            _ => Silence::Died(how),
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
