//! Child processes that keep drivers away from the caller and from each other.
//!
//! A worker's standard input is a socket that carries JSON Lines both ways, since drivers print
//! to standard output. A worker ends when that socket closes, so it cannot outlive its parent.

mod keeper;
mod process;
mod remote;

pub(crate) use keeper::Keeper;
pub use remote::{Remote, serve};

use crate::{Unavailable, memory};
use process::{GRACE, Process};
use rustix::process::{Signal, getpid, kill_process, kill_process_group};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    process::Command,
    sync::mpsc::{self, Receiver},
    time::Duration,
};

/// Why a worker gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Silence {
    #[error("the driver's process did not answer")]
    TimedOut,
    #[error("the driver's process died ({0})")]
    Died(String),
    /// A person or the system ended it, which says nothing about the driver.
    #[error("the driver's process was ended from outside ({0}), perhaps for lack of memory")]
    Killed(String),
    /// A failed allocation ends or hangs a process just as a fault of the driver does.
    #[error("{0} {excuse}", excuse = memory::EXCUSE)]
    Starved(Box<Silence>),
}

impl From<Silence> for Unavailable {
    fn from(silence: Silence) -> Self {
        Self(silence.to_string())
    }
}

/// Starts a worker that [`answer`]s one question and ends. The closure waits for the answer.
pub fn ask<T: DeserializeOwned>(command: Command) -> impl FnOnce() -> Result<T, Unavailable> {
    let process = Process::spawn(command, None);
    || process?.greeting()?
}

/// The life of a worker for [`ask`].
pub fn answer<T: Serialize>(find: impl FnOnce() -> Result<T, Unavailable>) -> io::Result<()> {
    let (_requests, socket) = listen::<()>()?;
    send(&socket, &find())
}

/// Sends one message over a worker's socket.
pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

/// The worker's end: the parent's requests, and the socket on which to [`send`] answers.
///
/// Once the parent has gone the requests end, and soon afterwards the process is killed.
pub(crate) fn listen<T: DeserializeOwned + Send + 'static>() -> io::Result<(Receiver<T>, UnixStream)>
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
