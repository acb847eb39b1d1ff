//! What comes out of a running program. None of it goes through the disk, which may be full.

use inflight_intercept::channel::Record;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{CWD, Mode, OFlags, fcntl_setfl, fstatvfs, mkfifoat, open},
    io::{read, write},
};
use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, PipeWriter},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    time::Duration,
};

/// Of what a run prints, this much of the end is kept.
pub const KEPT_OUTPUT: usize = 1 << 20;

/// The reading end of a pipe, which never blocks.
pub struct Reader {
    pipe: OwnedFd,
    pub bytes: VecDeque<u8>,
    /// Whether the last read found the pipe empty, and with no writer.
    pub is_closed: bool,
}

impl Reader {
    pub fn new() -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        Ok((Self::of(reader.into()), writer))
    }

    fn of(pipe: OwnedFd) -> Self {
        Self {
            pipe,
            bytes: VecDeque::new(),
            is_closed: false,
        }
    }

    /// Reads as much as a pipe holds, keeps the last `most` bytes, and says whether any came.
    pub fn read(&mut self, most: usize) -> bool {
        let mut buffer = [0; 64 << 10];
        let count = read(&self.pipe, &mut buffer);
        self.is_closed = count == Ok(0);
        self.bytes.extend(&buffer[..count.unwrap_or(0)]);
        self.bytes.drain(..self.bytes.len().saturating_sub(most));
        count.is_ok_and(|count| count > 0)
    }
}

/// Sleeps until one of `readers` has news, for `limit` at most.
pub fn await_any<'a>(readers: impl Iterator<Item = &'a Reader>, limit: Duration) {
    let open = readers.filter(|reader| !reader.is_closed);
    let mut open: Vec<_> = (open.map(|reader| PollFd::new(&reader.pipe, PollFlags::IN))).collect();
    _ = poll(&mut open, Timespec::try_from(limit).ok().as_ref());
}

/// The named pipe that the drivers of one run write to. Each holds it open until its process ends.
pub struct Channel {
    pub path: PathBuf,
    pub reader: Reader,
}

impl Channel {
    pub fn new(path: PathBuf) -> io::Result<Self> {
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let reader = Reader::of(open(&path, flags, Mode::empty())?);
        Ok(Self { path, reader })
    }

    /// Keeps the channel from closing, so that a driver that comes later is read at once.
    pub fn hold_open(&self) -> io::Result<File> {
        File::options().write(true).open(&self.path)
    }

    /// Passes on the next records, and says whether there may be more.
    pub fn read(&mut self, mut take: impl FnMut(Record)) -> bool {
        let has_read = self.reader.read(usize::MAX);
        let bytes = self.reader.bytes.make_contiguous();
        let whole = bytes.iter().rposition(|&byte| byte == b'\n');
        let whole = whole.map_or(0, |last| last + 1);
        for line in bytes[..whole].split_inclusive(|&byte| byte == b'\n') {
            let broken = |error| Record::Broken(format!("its channel: {error}"));
            take(serde_json::from_slice(line).unwrap_or_else(broken));
        }
        self.reader.bytes.drain(..whole);
        has_read
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Whether this command's output or error stream takes no more, for lack of a reader or of room.
pub fn is_own_output_broken() -> bool {
    let is_broken = |stream: BorrowedFd<'_>| {
        let mut polled = [PollFd::new(&stream, PollFlags::empty())];
        poll(&mut polled, Some(&Timespec::default())) == Ok(1)
            || write(stream, &[]).is_err()
            || fstatvfs(stream).is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail == 0)
    };
    is_broken(io::stdout().as_fd()) || is_broken(io::stderr().as_fd())
}
