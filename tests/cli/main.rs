//! The `inflight` command, as users and scripts call it.

mod check;
mod diff;
mod docs;
mod drivers;
mod faults;
mod fuzz;
mod judge;
mod workers;

use serde_json::Value;
use std::{path::Path, process::Command};

/// What one call of the command did.
struct Ran {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }
}

fn inflight(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inflight"));
    command
        .current_dir(folder)
        .args(arguments.split_whitespace());
    command
}

fn ran(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Runs the command in a new folder that holds `files`.
fn with_files(files: &[(&str, &[u8])], arguments: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    ran(&mut inflight(folder.path(), arguments))
}
