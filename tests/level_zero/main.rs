//! Level Zero's simulated driver, backend and reproducers, through the real loader.
//!
//! `tools.sh` installs the loader and its header, and `.ci/steps/level-zero.sh` runs these tests.

mod backend;
mod driver;
mod reproducers;
mod sycl;

use std::path::{Path, PathBuf};
use std::process::Command;

const INFLIGHT: &str = env!("CARGO_BIN_EXE_inflight");

/// What a command did: its exit status, and both of its outputs.
struct Ran {
    status: Option<i32>,
    said: String,
}

impl Ran {
    #[track_caller]
    fn expect(&self, status: i32, text: &str) {
        assert!(
            self.status == Some(status) && self.said.contains(text),
            "expected {status} and `{text}`, found {:?}:\n{}",
            self.status,
            self.said
        );
    }
}

fn ran(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    Ran {
        status: output.status.code(),
        said: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    }
}

/// The options for one run, in which work is held back as long as possible.
const HELD: &str = "--replay run1-hold-all";

/// `program` under `inflight run` with `options`.
fn simulated(options: &str, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(INFLIGHT);
    command
        .arg("run")
        .args(options.split(' '))
        .arg("--")
        .arg(program.as_ref());
    command
}

/// Builds `source` in `folder` by the command `build`, which names it `FILE`.
fn compile(folder: &Path, build: &str, source: &str) -> PathBuf {
    std::fs::write(folder.join("it.c"), source).unwrap();
    let mut words = build.split(' ').map(|word| word.replace("FILE", "it.c"));
    let mut compiler = Command::new(words.next().unwrap());
    ran(compiler
        .args(words)
        .args(["-g", "-Wall", "-Werror"])
        .current_dir(folder))
    .expect(0, "");
    folder.join("a.out")
}
