//! `diff` when its worker, or the command itself, is killed or short of memory.

use crate::{drivers::find, faults::script_in, ran};
use rustix::process::{Pid, Signal, kill_process};
use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The parent of a worker that runs scenarios or a campaign, and has not ended.
pub fn parent_of_worker(pid: i32) -> Option<u32> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    read("cmdline").filter(|line| line.contains("worker\0scenarios"))?;
    read("stat")?
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(1)?
        .parse()
        .ok()
}

pub fn workers_of(parent: &Child) -> Vec<i32> {
    let names = fs::read_dir("/proc").unwrap().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| parent_of_worker(pid) == Some(parent.id()))
        .collect()
}

/// A cap in KiB under which PoCL has room to work.
const CAP: &str = "8000000";

/// `diff` on PoCL, whose size then does not depend on the number of cores.
fn capped(folder: &Path, memory_cap: &str, scenario: &str) -> Command {
    let device = find("Portable Computing Language");
    let script = format!("ulimit -v {memory_cap}; exec \"$0\" diff --device {device} {scenario}");
    let mut command = script_in(folder, &script);
    command.envs([("POCL_MAX_PTHREAD_COUNT", "2"), ("MALLOC_ARENA_MAX", "1")]);
    command
}

/// Starts `diff` on a scenario that holds a gate for a while, and finds its worker.
fn holding_a_gate(folder: &Path, memory_cap: &str) -> (Child, i32) {
    let text = "queue q in-order\ngate g\nq.kernel held-by g\nflush q\nsleep 1s\nsleep 1s\nopen g";
    fs::write(folder.join("slow.flight"), text).unwrap();
    let parent = capped(folder, memory_cap, "slow.flight")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The worker has the scenario once a thread sleeps for it.
    let worker = eventually(|| workers_of(&parent).pop());
    let sleeps = |task: fs::DirEntry| {
        fs::read_to_string(task.path().join("wchan")).is_ok_and(|call| call.contains("nanosleep"))
    };
    eventually(|| {
        fs::read_dir(format!("/proc/{worker}/task"))
            .ok()?
            .flatten()
            .any(sleeps)
            .then_some(())
    });
    (parent, worker)
}

#[test]
#[ignore = "needs PoCL"]
fn on_pocl_a_killed_worker_is_replaced_and_is_no_finding() {
    let folder = tempfile::tempdir().unwrap();
    let (parent, worker) = holding_a_gate(folder.path(), "unlimited");
    kill_process(Pid::from_raw(worker).unwrap(), Signal::KILL).unwrap();
    let output = parent.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("2 runs and 0 skipped"),
        "{report}"
    );
}

#[test]
#[ignore = "needs PoCL"]
fn on_pocl_a_worker_does_not_outlive_a_killed_command() {
    let folder = tempfile::tempdir().unwrap();
    let (mut parent, worker) = holding_a_gate(folder.path(), "unlimited");
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually(|| parent_of_worker(worker).is_none().then_some(()));
}

#[test]
#[ignore = "needs PoCL"]
fn on_pocl_a_worker_that_dies_is_a_finding_with_a_hint_if_memory_is_capped() {
    let folder = tempfile::tempdir().unwrap();
    for cap in ["unlimited", CAP] {
        let (parent, worker) = holding_a_gate(folder.path(), cap);
        // The LLVM in PoCL would catch the usual signals of a crash.
        kill_process(Pid::from_raw(worker).unwrap(), Signal::ALARM).unwrap();
        let output = parent.wait_with_output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            output.status.code() == Some(1)
                && said.contains("valid-call-succeeds")
                && said.contains("`ulimit -v`") == (cap == CAP),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs PoCL 3.1"]
fn on_pocl_a_hang_is_a_finding_although_memory_is_capped() {
    let folder = tempfile::tempdir().unwrap();
    let ran = ran(&mut capped(
        folder.path(),
        "1000000",
        "failed-gate-before-submit",
    ));
    let finding = "non-portable: failed-gate-kills";
    assert!(ran.stdout.contains(finding), "{}", ran.stderr);
}
