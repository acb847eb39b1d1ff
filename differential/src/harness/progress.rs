//! Where a worker notes each case before it runs it.

use super::job::Progress;
use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::fs::FileExt},
};

/// A file that outlasts a crash of the worker. Unlike a message, a write to it wakes nobody. It has
/// no name, so a killed campaign does not leave it behind.
pub(super) struct ProgressFile(File);

impl ProgressFile {
    /// On Linux it is in memory, so a full disk does not stop a campaign.
    pub fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let file = rustix::fs::memfd_create("progress", rustix::fs::MemfdFlags::CLOEXEC)?.into();
        #[cfg(not(target_os = "linux"))]
        let file = tempfile::tempfile()?;
        Ok(Self(file))
    }

    /// What to give a worker as its standard output.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// The worker's end. What its driver prints goes to standard error from now on.
    pub fn take_standard_output() -> io::Result<Self> {
        let file = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(Self(file.into()))
    }

    pub fn write(&self, progress: Progress) -> io::Result<()> {
        let words = [progress.number, progress.runs].map(u64::to_le_bytes);
        self.0.write_all_at(words.as_flattened(), 0)
    }

    pub fn read(&self) -> io::Result<Progress> {
        let mut words = [[0; 8]; 2];
        self.0.read_exact_at(words.as_flattened_mut(), 0)?;
        let [number, runs] = words.map(u64::from_le_bytes);
        Ok(Progress { number, runs })
    }
}
