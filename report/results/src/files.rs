//! Reading users' text files, and writing results that are never half there.

use anyhow::Context;
use inflight_model::{Malformed, Position, limits::LINE_BYTES, numbered_lines};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// A file is read this much at a time, which is more than the longest line takes in any encoding.
const PIECE: u64 = 4 * LINE_BYTES as u64;
/// An error shows this many characters of its line.
const EXCERPT: usize = 160;
/// The permissions of a new file, before the umask.
const MODE: u32 = 0o666;

/// Gives `read` the text of a file of at most `limit` bytes, in UTF-8 or as its byte-order mark says.
fn with_text<T>(path: &Path, limit: u64, read: impl FnOnce(&str) -> T) -> io::Result<T> {
    let refuse = |why: String| Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    let file = File::open(path)?;
    // A pipe or a device has no size to check beforehand.
    let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
    while size.max(bytes.len() as u64) <= limit {
        let start = bytes.len();
        if ((&file).take(PIECE).read_to_end(&mut bytes)? as u64) < PIECE
            && bytes.len() as u64 <= limit
        {
            return Ok(read(&encoding_rs::UTF_8.decode(&bytes).0));
        }
        if bytes.len() as u64 <= limit && !bytes[start..].iter().any(|byte| b"\n\r".contains(byte))
        {
            let line = numbered_lines(&encoding_rs::UTF_8.decode(&bytes).0).count();
            return refuse(format!("line {line} has more than {LINE_BYTES} bytes"));
        }
        bytes.try_reserve_exact((size as usize + 1).saturating_sub(bytes.len()))?;
    }
    refuse(format!("the file has more than {limit} bytes"))
}

/// Reads a user's file with `parse`. An error names the place, and shows that line.
pub fn load<T, E: Into<Malformed>>(
    path: &Path,
    limit: u64,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<T> {
    let parse = |text: &str| {
        parse(text).map_err(|error| {
            let error = error.into();
            anyhow::anyhow!("{}:{error}{}", path.display(), excerpt(text, error.at))
        })
    };
    with_text(path, limit, parse).with_context(|| path.display().to_string())?
}

/// The line of `at`, or its part around the column, and a caret below that.
fn excerpt(text: &str, at: Position) -> String {
    let Some((_, line)) = numbered_lines(text).find(|(number, _)| *number == at.line) else {
        return String::new();
    };
    let column = (at.column as usize).saturating_sub(1);
    let first = column.saturating_sub(EXCERPT / 2);
    let blank = |character: char| {
        if character.is_control() {
            ' '
        } else {
            character
        }
    };
    let shown: String = line.chars().skip(first).take(EXCERPT).map(blank).collect();
    format!("\n  {shown}\n  {:1$}^", "", column - first)
}

/// Writes a whole file or nothing, creating its folder if need be.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    if fs::read(path).is_ok_and(|there| there == bytes) {
        return Ok(());
    }
    #[cfg(target_os = "linux")]
    if write_unnamed(folder, path, bytes).is_ok() {
        return Ok(());
    }
    // Only a rename replaces a file, and NFS has no unnamed files. A kill can leave this one behind.
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(MODE))
        .tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}

/// The file gets its name once it is whole, so not even SIGKILL leaves a part of it.
#[cfg(target_os = "linux")]
fn write_unnamed(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};
    use std::os::fd::AsRawFd;
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file = File::from(open(folder, flags, MODE.into())?);
    file.write_all(bytes)?;
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(linkat(CWD, unnamed, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}
