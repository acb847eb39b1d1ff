//! Workers: child processes that keep drivers away from the caller and from each other.
//!
//! A worker's standard input is a socket that carries JSON Lines both ways, since drivers print
//! to standard output. A worker ends when that socket closes, so it cannot outlive its parent.

use crate::outcome::Unavailable;
use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};
use wait_timeout::ChildExt;

/// How long a worker gets to leave in good order once its socket has closed.
const GRACE: Duration = Duration::from_secs(5);
/// How long a worker may take to start, which can include compiling the SYCL bridge.
pub(super) const START_TIME: Duration = Duration::from_secs(600);

/// Why a worker gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum WorkerFailure {
    #[error("the driver's process did not answer")]
    TimedOut,
    #[error("the driver's process died ({0})")]
    Died(String),
    /// A person or the system ended it, which says nothing about the driver.
    #[error("the driver's process was ended from outside ({0}), perhaps for lack of memory")]
    Killed(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl From<WorkerFailure> for Unavailable {
    fn from(failure: WorkerFailure) -> Self {
        Self(failure.to_string())
    }
}

/// Starts a worker that [`answer`]s one question and ends. The closure waits for the answer.
pub fn ask<T: DeserializeOwned>(command: Command) -> impl FnOnce() -> Result<T, Unavailable> {
    let process = Process::spawn(command, io::stderr().into());
    || Ok(process?.receive(START_TIME)?)
}

/// The life of a worker for [`ask`].
pub fn answer<T: Serialize>(find: impl FnOnce() -> Result<T, Unavailable>) -> io::Result<()> {
    let (_requests, socket) = listen::<()>()?;
    send(&socket, &find())
}

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

/// The worker's end: the parent's requests, and the socket on which to [`send`] results.
///
/// Once the parent has gone the requests end, and soon afterwards the process is killed.
pub(super) fn listen<T: DeserializeOwned + Send + 'static>() -> io::Result<(Receiver<T>, UnixStream)>
{
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let lines = BufReader::new(socket.try_clone()?).lines();
    let (sender, requests) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        _ = lines
            .map_while(|line| serde_json::from_str(&line.ok()?).ok())
            .try_for_each(|request| sender.send(request));
        drop(sender);
        // A parent that is still there acts first, so it does not take this for a kill from outside.
        std::thread::sleep(GRACE + Duration::from_secs(1));
        // Exit handlers could wait for the driver that is keeping us.
        _ = kill_process_group(getpid(), Signal::KILL);
        _ = kill_process(getpid(), Signal::KILL);
    })?;
    Ok((requests, socket))
}

/// The parent's end of a worker. Dropping it ends the worker.
pub(super) struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
    has_ended: bool,
}

impl Process {
    pub fn spawn(mut command: Command, output: Stdio) -> Result<Self, Unavailable> {
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            // In a group of its own, Ctrl-C reaches only the parent, which can then end it in order.
            let command = command.stdin(OwnedFd::from(theirs)).stdout(output);
            Ok(Self {
                child: command.process_group(0).spawn()?,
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

    /// The worker's next message. A worker that has none in time is ended.
    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<T, WorkerFailure> {
        let mut line = Vec::new();
        let read = (self.socket.get_ref().set_read_timeout(Some(timeout)))
            .and_then(|()| self.socket.read_until(b'\n', &mut line));
        if let Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) = read.map_err(|it| it.kind()) {
            self.kill();
            return Err(WorkerFailure::TimedOut);
        }
        let message: Result<T, Unavailable> =
            serde_json::from_slice(&line).map_err(|_| self.end())?;
        Ok(message?)
    }

    /// Kills the worker with all that it has started, such as a compiler.
    pub fn kill(&self) {
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }

    fn end(&mut self) -> WorkerFailure {
        self.has_ended = true;
        _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        let left = self.child.wait_timeout(GRACE).ok().flatten();
        self.kill();
        let Some(status) = left else {
            _ = self.child.wait();
            return WorkerFailure::TimedOut;
        };
        let from_outside = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP];
        let how = status.to_string();
        match status.signal().and_then(Signal::from_named_raw) {
            Some(signal) if from_outside.contains(&signal) => WorkerFailure::Killed(how),
            _ => WorkerFailure::Died(how),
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
