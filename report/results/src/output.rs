//! Writing to the terminal, in colour only where there is one.

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use anstyle::{AnsiColor, Style};
use anyhow::Context;
use inflight_model::Verdict;
use std::{
    fmt::Display,
    io::{ErrorKind, Write, stderr},
};

/// A pass.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// A violation, or an error.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// What is non-portable or inconclusive.
pub const ODD: Style = AnsiColor::Yellow.on_default();
/// What was skipped.
pub const FAINT: Style = Style::new().dimmed();

/// The colour of a finding.
pub fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Violation => BAD,
        Verdict::NonPortable => ODD,
    }
}

/// Prints a line. A closed pipe is no error: the run goes on to its files and its exit status.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    match anstream::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a line to standard error in one piece, so that no output of a program lands inside it.
pub fn aside(text: impl Display) {
    let mut line = format!("{text}\n");
    if AutoStream::choice(&stderr()) == ColorChoice::Never {
        line = strip_str(&line).to_string();
    }
    _ = stderr().write_all(line.as_bytes());
}

/// Prints a problem to standard error.
pub fn warn(text: impl Display) {
    aside(format_args!("{BAD}inflight:{BAD:#} {text}"));
}

/// A word that a shell reads back as `text`.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}

/// This program as a shell finds it again: by its name, or by its path if it was called by one.
pub fn program() -> String {
    let called = std::env::args_os().next().map(std::path::PathBuf::from);
    let path = called.filter(|called| called.components().count() > 1);
    let path = path.and_then(|path| std::path::absolute(path).ok());
    path.map_or("inflight".into(), |path| quoted(&path.to_string_lossy()))
}
