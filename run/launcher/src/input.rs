//! Standard input, which every run must see alike or the program would fail in some runs only.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Seek, SeekFrom, Write},
    os::{fd::AsFd, unix::fs::FileExt},
    process::{Child, Stdio},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
};

pub enum Input {
    Terminal,
    /// A file, and where the first run began in it.
    File(File, u64),
    Pipe(Arc<Recording>),
}

/// What has come through a pipe so far. It is read only as far as a run's own pipe takes it.
pub struct Recording {
    source: Mutex<File>,
    copy: File,
    len: AtomicU64,
    /// Why some bytes are missing from the copy.
    failure: OnceLock<io::Error>,
}

impl Input {
    pub fn new() -> io::Result<Self> {
        let mut source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(match source.stream_position() {
            _ if source.is_terminal() => Self::Terminal,
            Ok(start) => Self::File(source, start),
            Err(_) => Self::Pipe(Arc::new(Recording {
                source: Mutex::new(source),
                copy: tempfile::tempfile()?,
                len: 0.into(),
                failure: OnceLock::new(),
            })),
        })
    }

    /// The input of the next run, to be [fed](Self::feed) once that has started.
    pub fn rewind(&mut self) -> io::Result<Stdio> {
        Ok(match self {
            Self::Terminal => Stdio::inherit(),
            Self::File(file, start) => file
                .seek(SeekFrom::Start(*start))
                .map(|_| Stdio::inherit())?,
            Self::Pipe(_) => Stdio::piped(),
        })
    }

    /// Why the last run may not have had all its input.
    pub fn failure(&self) -> Option<&io::Error> {
        match self {
            Self::Pipe(recording) => recording.failure.get(),
            Self::Terminal | Self::File(..) => None,
        }
    }

    pub fn feed(&self, child: &mut Child) {
        if let (Self::Pipe(recording), Some(pipe)) = (self, child.stdin.take()) {
            let recording = recording.clone();
            // It ends with an error when the program stops reading.
            thread::spawn(move || recording.play(pipe));
        }
    }
}

impl Recording {
    fn play(&self, mut to: impl Write) -> io::Result<()> {
        let (mut at, mut buffer) = (0, vec![0; 64 << 10]);
        loop {
            let count = if at < self.len.load(SeqCst) {
                self.copy.read_at(&mut buffer, at)?
            } else {
                // An earlier run's thread may be blocked in here, and record the next bytes.
                let mut source = self.source.lock().map_err(|_| io::ErrorKind::Other)?;
                if at < self.len.load(SeqCst) {
                    continue;
                }
                let count = source.read(&mut buffer)?;
                if let Err(error) = self.copy.write_all_at(&buffer[..count], at) {
                    return Err(self.failure.get_or_init(|| error).kind().into());
                }
                self.len.fetch_add(count as u64, SeqCst);
                count
            };
            if count == 0 {
                return Ok(());
            }
            to.write_all(&buffer[..count])?;
            at += count as u64;
        }
    }
}
