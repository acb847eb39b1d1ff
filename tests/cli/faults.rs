//! `diff` and `judge` when the machine lets them down, and on input past the limits.

use crate::{Ran, inflight, ran};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

const HOPEFUL: &str = "queue q in-order\na = q.marker\nexpect status a is failed\n";
const HEADER: &str = "{\"inflight-history\":1,\"contract\":\"cuda\"}\n";
const NEVER_EMPTY: &str = r#"{"begin":0,"end":1,"call":{"queue":{"id":0,"order":"in-order"}}}
{"begin":2,"end":3,"call":{"empty":{"queue":0,"is":false}}}"#;
/// Each finds a violation of this rule in the folder of [`with_findings`].
const COMMANDS: [(&str, &str); 2] = [
    ("diff --device sim:cuda hope.flight", "expectation"),
    ("judge h.jsonl", "empty-exact"),
];

fn with_findings() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hope.flight"), HOPEFUL).unwrap();
    fs::write(
        folder.path().join("h.jsonl"),
        [HEADER, NEVER_EMPTY].concat(),
    )
    .unwrap();
    folder
}

/// A script in which `$0` is the command.
pub fn script_in(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .current_dir(folder)
        .args(["-c", script, env!("CARGO_BIN_EXE_inflight")]);
    command
}

pub fn shell(folder: &Path, script: &str) -> Ran {
    ran(&mut script_in(folder, script))
}

pub fn saved(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder.join("out")).unwrap();
    files
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
#[cfg(target_os = "linux")]
fn findings_go_to_standard_error_once_standard_output_is_full() {
    for (command, rule) in COMMANDS {
        for format in ["", "--json"] {
            let ran = shell(
                with_findings().path(),
                &format!("\"$0\" {command} {format} >/dev/full"),
            );
            assert_eq!(ran.status, Some(1), "{}", ran.stderr);
            assert!(
                ran.stderr.contains(rule) && ran.stderr.contains("No space"),
                "{}",
                ran.stderr
            );
        }
    }
    let clean = shell(
        with_findings().path(),
        "\"$0\" diff --device sim:cuda diamond >/dev/full",
    );
    assert_eq!(clean.status, Some(2));
}

#[test]
fn a_full_disk_leaves_no_half_of_a_file_and_loses_no_finding() {
    for (command, rule) in COMMANDS {
        let folder = with_findings();
        let ran = shell(
            folder.path(),
            &format!("ulimit -f 0; exec \"$0\" {command} --out out"),
        );
        assert_eq!((ran.status, saved(folder.path())), (Some(1), vec![]));
        assert!(
            ran.stdout.contains(rule) && ran.stderr.contains("File too large"),
            "{}",
            ran.stderr
        );
    }
}

/// A kill can come at any moment, so at no moment may there be any other name in the folder.
#[test]
#[cfg(target_os = "linux")]
fn a_file_has_no_name_until_it_is_whole() {
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    let folder = with_findings();
    fs::create_dir(folder.path().join("out")).unwrap();
    let watch = inotify::init(CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watch, folder.path().join("out"), WatchFlags::CREATE).unwrap();
    for _ in 0..2 {
        ran(&mut inflight(folder.path(), "judge h.jsonl --out out"));
    }
    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let (mut events, mut created) = (inotify::Reader::new(&watch, &mut buffer), Vec::new());
    while let Ok(event) = events.next() {
        assert_eq!(event.events(), ReadFlags::CREATE);
        created.push(event.file_name().unwrap().to_str().unwrap().to_owned());
    }
    assert!(
        created.len() == 1 && created == saved(folder.path()),
        "{created:?}"
    );
}

#[test]
fn a_closed_pipe_changes_neither_the_files_nor_the_status() {
    for (command, _) in COMMANDS {
        let (folder, (_, writer)) = (with_findings(), std::io::pipe().unwrap());
        let ran = ran(inflight(folder.path(), &format!("{command} --out out")).stdout(writer));
        assert_eq!((ran.status, &*ran.stderr), (Some(1), ""));
        assert!(
            saved(folder.path())
                .iter()
                .any(|name| name.ends_with(".html"))
        );
    }
}

#[test]
fn a_replay_line_works_as_pasted_in_another_folder() {
    let folder = with_findings();
    fs::write(folder.path().join("-it's mine.flight"), HOPEFUL).unwrap();
    for script in [
        "\"$0\" diff --device sim:cuda -- \"-it's mine.flight\"",
        "cat hope.flight | \"$0\" diff --device sim:cuda --out out /dev/stdin",
    ] {
        let report = shell(folder.path(), script).stdout;
        let line = report
            .lines()
            .find_map(|line| line.trim().strip_prefix("replay: "));
        let again = shell(tempfile::tempdir().unwrap().path(), line.unwrap());
        assert_eq!(again.status, Some(1), "{line:?}: {}", again.stderr);
    }
}

#[test]
fn a_finding_on_a_very_long_line_is_printed() {
    let folder = with_findings();
    let name = "a".repeat(70_000);
    let text = format!("queue q in-order\n{name} = q.marker\nexpect status {name} is failed");
    fs::write(folder.path().join("hope.flight"), text).unwrap();
    assert_eq!(
        ran(&mut inflight(folder.path(), COMMANDS[0].0)).status,
        Some(1)
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn slow_input_past_each_limit_is_refused_in_little_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f");
    let refused = |arguments: &str, cause: &str| {
        let ran = shell(
            folder.path(),
            &format!("ulimit -v 300000; exec timeout 120 \"$0\" {arguments}"),
        );
        assert!(
            ran.status == Some(2) && ran.stderr.contains(cause),
            "{cause}: {}",
            ran.stderr
        );
    };
    let many = |line: fn(usize) -> String| (0..4097).map(line).collect::<String>();
    for (text, cause) in [
        (
            many(|at| format!("queue q{at} in-order\n")),
            "f:4097:1: a scenario has at most 4096 queues",
        ),
        (many(|at| format!("gate g{at}\n")), "at most 4096 gates"),
        (
            format!("queue q in-order\n{}", "q.marker\n".repeat(4_000_001)),
            "f:4000002:1: a scenario has at most 4000000 steps",
        ),
        (
            "buffer x 0x4000_0001".into(),
            "at most 1073741824 bytes of buffers",
        ),
        ("t65: sleep 1ms".into(), "from `t1` to `t64`"),
        ("sleep 2s".into(), "a delay of at most"),
        (
            "#".repeat((1 << 20) + 1),
            "f:1:1: a line has at most 1048576 bytes",
        ),
    ] {
        fs::write(&path, text).unwrap();
        refused("diff --device sim f", cause);
    }
    fs::write(&path, [HEADER, &"x".repeat((1 << 20) + 1)].concat()).unwrap();
    refused("judge f", "f:2:1: a line has at most 1048576 bytes");
    for (command, limit) in [("diff --device sim", 256u64 << 20), ("judge", 4 << 30)] {
        fs::File::create(&path).unwrap().set_len(limit + 1).unwrap();
        refused(&format!("{command} f"), &format!("more than {limit} bytes"));
        refused(
            &format!("{command} /dev/zero"),
            "line 1 has more than 1048576 bytes",
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn slow_under_a_memory_cap_valid_input_runs_in_full_or_ends_with_status_2() {
    let folder = tempfile::tempdir().unwrap();
    let capped = |megabytes: u32, arguments: &str| {
        let script =
            format!("ulimit -v {megabytes}000; exec \"$0\" diff --device sim:cuda {arguments}");
        shell(folder.path(), &script)
    };
    let whole = ran(&mut inflight(
        folder.path(),
        "diff --device sim:cuda --json",
    ))
    .json();
    for megabytes in [100, 200, 300, 400, 1000] {
        let ran = capped(megabytes, "--json");
        let is_whole = ran.status == Some(0) && ran.json()["cases"] == whole["cases"];
        assert!(
            is_whole || ran.status == Some(2),
            "{megabytes}: {}",
            ran.stderr
        );
    }
    let text = "queue q in-order\nbuffer x 0x4000_0000\nq.fill x with 1";
    fs::write(folder.path().join("big.flight"), text).unwrap();
    let ran = capped(900, "big.flight");
    assert!(
        ran.status == Some(2) && ran.stderr.contains("memory"),
        "{}",
        ran.stderr
    );
}
