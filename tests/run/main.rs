//! `inflight run`, on C programs that use CUDA's driver API. They need only a C compiler.
#![cfg(simulated_drivers)]

mod api;
mod bugs;
mod command;
mod cudarc_suite;
mod endings;
mod faults;
mod gpu;
mod io;
mod limits;
mod semantics;
mod suspects;
mod verdicts;
mod watching;

use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

const INFLIGHT: &str = env!("CARGO_BIN_EXE_inflight");
const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/run/programs");

static CORRECT: LazyLock<PathBuf> = LazyLock::new(|| build("correct_memory.c"));
static FAULTY: LazyLock<PathBuf> = LazyLock::new(|| build("faulty.c"));

/// Compiles a program, and links it as one for a real driver is linked.
fn build(source: &str) -> PathBuf {
    build_as(Path::new(source).file_stem().unwrap(), source, &["-g"])
}

fn build_as(name: impl AsRef<Path>, source: &str, flags: &[&str]) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    // Another test run may be executing the last build.
    let draft = program.with_extension(std::process::id().to_string());
    let compiled = Command::new("cc")
        .current_dir(PROGRAMS)
        .args(flags)
        .args(["-Wall", "-I.", source, "-pthread", "-o"])
        .arg(&draft)
        .arg(concat!(env!("OUT_DIR"), "/libcuda.so.1"))
        .status()
        .expect("a C compiler is needed");
    assert!(compiled.success(), "{source} does not compile");
    fs::rename(draft, &program).unwrap();
    program
}

/// What one call of `inflight run` did.
struct Ran {
    status: Option<i32>,
    stdout: String,
    stderr: String,
    json: Value,
}

impl Ran {
    /// The verdict and rule of each finding.
    fn findings(&self) -> Vec<String> {
        let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
        let findings = self.json["findings"].as_array().unwrap().iter();
        findings
            .map(|it| format!("{} {}", text(it, "verdict"), text(it, "rule")))
            .collect()
    }

    #[track_caller]
    fn expect(&self, status: i32, text: &str) -> &Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(
            self.stderr.contains(text),
            "no `{text}` in:\n{}",
            self.stderr
        );
        self
    }
}

/// The JSON objects that were saved in `out`.
fn results(out: &Path) -> Vec<Value> {
    let files = fs::read_dir(out).unwrap().map(|file| file.unwrap().path());
    files
        .filter(|path| path.extension() == Some("json".as_ref()))
        .map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
        .collect()
}

fn run_with(configure: impl FnOnce(&mut Command) -> &mut Command) -> Ran {
    let out = tempfile::tempdir().unwrap();
    let mut command = Command::new(INFLIGHT);
    command.current_dir(PROGRAMS).stdin(Stdio::null());
    let output = configure(command.args(["run", "--out"]).arg(out.path()))
        .output()
        .unwrap();
    Ran {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        json: results(out.path()).pop().unwrap_or_default(),
    }
}

fn run(options: &str, program: &Path, argument: &str) -> Ran {
    run_with(|command| {
        command
            .args(options.split_whitespace())
            .arg("--")
            .arg(program)
            .arg(argument)
    })
}
