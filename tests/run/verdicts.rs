//! What is blamed on a program, what excuses it, and how its findings are named and merged.

use crate::{INFLIGHT, PROGRAMS, Ran, build, command::shell, run, run_with};
use std::{
    env, fs,
    os::{
        fd::OwnedFd,
        unix::{net::UnixDatagram, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
};

static VERDICTS: LazyLock<PathBuf> = LazyLock::new(|| build("verdicts.c"));

fn run_known(list: &str, case: &str) -> Ran {
    let known = tempfile::NamedTempFile::new().unwrap();
    fs::write(&known, list).unwrap();
    run_with(|command| {
        command
            .arg("--known")
            .arg(known.path())
            .arg(&*VERDICTS)
            .arg(case)
    })
}

/// Such as `a.c:8`, for the line of `source` that ends with `mark`.
pub fn place(source: &str, mark: &str) -> String {
    let text = fs::read_to_string(format!("{PROGRAMS}/{source}")).unwrap();
    let before = text.lines().position(|line| line.ends_with(mark)).unwrap();
    format!("{source}:{}", before + 1)
}

#[test]
fn a_program_runs_again_only_if_it_leaves_something_to_decide() {
    let runs = |case| run_known("race", case).expect(0, "").json["runs"].clone();
    assert_eq!([runs("races"), runs("polls")], [1, 6]);
    run("", &VERDICTS, "polls").expect(0, "That is a sample");
}

#[test]
fn a_known_race_excuses_only_a_failure_that_holding_work_causes() {
    let ran = run_known("race", "races_then_crashes");
    assert_eq!(
        ran.expect(1, "SIGABRT").findings(),
        ["violation race", "violation expectation"]
    );
    run("--replay run1-hold-0", &VERDICTS, "races_then_checks").expect(1, "Assertion");
    run_known("race", "races_then_checks").expect(0, "(1 more known)");
}

#[test]
fn a_known_line_can_name_places_and_kernels() {
    let [first, second] = ["first party", "second party"].map(|mark| place("verdicts.c", mark));
    for (list, status) in [
        (format!("race at={first} at={second}"), 0),
        ("race cuda at=verdicts.c program kernel=add".into(), 0),
        (format!("race at={first} at=verdicts.c:1"), 1),
        ("race at=dicts.c".into(), 1),
        ("race kernel=ad".into(), 1),
        ("race at=".into(), 2),
    ] {
        assert_eq!(run_known(&list, "races").status, Some(status), "{list}");
    }
    run_known("race kernel=add", "races_twice").expect(1, "1 violation (1 more known)");
}

#[test]
fn a_failure_that_does_not_come_again_is_inconclusive() {
    let folder = tempfile::tempdir().unwrap();
    let run = || {
        run_with(|it| {
            it.current_dir(folder.path())
                .arg(&*VERDICTS)
                .arg("crashes_once")
        })
    };
    run().expect(3, "both passed and failed");
    run().expect(0, "0 violations");
}

#[test]
fn nothing_after_a_refused_call_is_blamed_on_the_program() {
    let ran = run("", &VERDICTS, "races_after_a_refusal");
    assert_eq!(ran.expect(2, "1 finding after it").findings(), [""; 0]);
    let ran = run("", &VERDICTS, "races_before_a_refusal");
    assert_eq!(
        ran.expect(1, "not simulated").findings(),
        ["violation race"]
    );
}

#[test]
fn relying_on_a_free_to_wait_is_shown_once() {
    let ran = run("", &VERDICTS, "frees_early_in_two_places");
    assert_eq!(
        ran.expect(0, "2 non-portable").findings(),
        ["non-portable use-after-free"]
    );
}

#[test]
fn each_message_is_written_in_one_piece() {
    let (ours, theirs) = UnixDatagram::pair().unwrap();
    let status = (Command::new(INFLIGHT).arg("run").arg(&*VERDICTS))
        .arg("races_before_a_refusal")
        .stdin(Stdio::null())
        .stderr(OwnedFd::from(theirs))
        .status();
    assert_eq!(status.unwrap().code(), Some(1));
    ours.set_nonblocking(true).unwrap();
    let (mut buffer, mut pieces) = ([0; 8192], Vec::new());
    while let Ok(len) = ours.recv(&mut buffer) {
        pieces.push(String::from_utf8_lossy(&buffer[..len]).into_owned());
    }
    assert!(
        pieces.len() >= 3 && pieces.iter().all(|it| it.ends_with('\n')),
        "{pieces:?}"
    );
}

#[test]
#[ignore = "waits for the time limit"]
fn slow_a_program_that_only_sleeps_is_ended() {
    run("--patience 1", &VERDICTS, "sleeps_for_ever").expect(3, "only slept for 1 s");
}

#[test]
#[ignore = "waits for the time limit"]
fn slow_a_program_that_waits_for_its_input_is_not_ended() {
    let mut typist = Command::new("sleep")
        .arg("6")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let ran = run_with(|command| {
        let command = command
            .args(["--patience", "1"])
            .stdin(typist.stdout.take().unwrap());
        shell(command, "passes; cat")
    });
    typist.wait().unwrap();
    ran.expect(0, "0 violations");
}

#[test]
#[ignore = "waits for the first line of progress"]
fn slow_a_program_that_works_slowly_shows_progress_on_a_terminal() {
    let command = r#""$INFLIGHT" run --patience 1 "$PROGRAM" works_slowly </dev/null"#;
    let output = (Command::new("script").args(["-qec", command, "/dev/null"]))
        .envs([("SHELL", "/bin/sh"), ("INFLIGHT", INFLIGHT)])
        .env("PROGRAM", &*VERDICTS)
        .output()
        .unwrap();
    let screen = String::from_utf8_lossy(&output.stdout);
    assert!(
        screen.contains("in run 1 (run1-overlap), commands so far"),
        "{screen}"
    );
    assert!(output.status.success(), "{screen}");
}

/// `PYTHONS` lists the interpreters to try, with colons between them.
#[test]
#[ignore = "needs CPython 3.10 or later"]
fn slow_python_races_are_named_and_merged_by_the_users_lines() {
    let at = |mark| place("two_races.py", mark);
    let produced = |mark| format!("{} < {}", at("# produce"), at(mark));
    let expected = serde_json::json!([
        [produced("# make x"), at("# use x")],
        [produced("# make y"), at("# use y")],
        ([17, 18].map(|line| format!("torch/ops.py:6 < torch/ops.py:{line} < {}", at("# twice")))),
        [at("# download"), at("# read")],
    ]);
    for python in env::var("PYTHONS")
        .as_deref()
        .unwrap_or("python3")
        .split(':')
    {
        let run = |form| run_with(|command| command.args([python, "two_races.py", form]));
        assert_eq!(run("fixed").expect(0, "0 violations").stdout, "1\n");
        let ran = run("faulty");
        ran.expect(1, "wait_stream").expect(1, "record_stream");
        let findings = ran.json["findings"].as_array().unwrap().iter();
        let sites = serde_json::Value::from_iter(findings.map(|it| it["sites"].clone()));
        assert_eq!(sites, expected, "{python}");
    }
}

#[test]
#[ignore = "needs CPython 3.10 or later"]
fn slow_the_quick_start_prints_what_the_manual_shows() {
    let root = env!("CARGO_MANIFEST_DIR");
    let page = fs::read_to_string(format!("{root}/docs/run.md")).unwrap();
    let (_, session) = page.split_once("```console\n$ ").unwrap();
    let (session, _) = session.split_once("```").unwrap();
    for step in session.split("$ ") {
        let (command, shown) = step.split_once('\n').unwrap();
        let output = (Command::new(INFLIGHT).arg0("inflight"))
            .args(command.split(' ').skip(1))
            .current_dir(root)
            .output()
            .unwrap();
        let printed = [output.stdout, output.stderr].concat();
        assert_eq!(String::from_utf8_lossy(&printed), shown);
    }
}
