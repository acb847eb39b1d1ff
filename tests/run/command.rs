//! The command around the program: its verdicts, its processes, its input and its output.

use crate::{CORRECT, FAULTY, Ran, build, build_as, run, run_with};
use std::{fs, io::Write, process::Command};

/// Defines `passes` and `races`, which are programs that use the driver.
const PRELUDE: &str =
    r#"passes() { "$0" a_module_has_variables; }; races() { "$FAULTY" blocking_streams_race; }"#;

pub fn shell<'a>(command: &'a mut Command, script: &str) -> &'a mut Command {
    let script = format!("{PRELUDE}\n{script}");
    command
        .env("FAULTY", &*FAULTY)
        .args(["--", "sh", "-c", &script])
        .arg(&*CORRECT)
}

fn twice<'a>(command: &'a mut Command, script: &str) -> &'a mut Command {
    shell(command.args(["--runs", "2"]), script)
}

pub fn run_script(script: &str) -> Ran {
    run_with(|command| shell(command, script))
}

#[test]
fn a_program_that_reaches_no_driver_does_not_pass() {
    run_script("true").expect(2, "never used a simulated");
    run_script("exit 7").expect(2, "exit status: 7");
    run("", "no-such-program".as_ref(), "").expect(2, "cannot run no-such-program");
}

#[test]
fn a_program_that_submits_nothing_does_not_pass() {
    run("", &build("no_commands.c"), "").expect(2, "gave the simulated device no command");
}

#[test]
fn several_runs_show_the_output_of_one() {
    let ran = run_with(|command| shell(command.args(["--runs", "7"]), "passes; echo out"));
    ran.expect(0, "7 schedules on");
    assert_eq!(
        (&*ran.stdout, &ran.json["cases"], &ran.json["version"]),
        ("out\n", &7_u8.into(), &1.into())
    );
}

#[test]
fn a_failure_under_some_schedules_is_found_and_replays() {
    let ran = run("", &FAULTY, "polls_see_the_later_event_first");
    ran.expect(1, "and passes when work starts as soon as it may")
        .expect(1, "has_seen_first");
    let finding = &ran.json["findings"][0];
    assert_eq!(
        [&finding["rule"], &finding["device"], &finding["layer"]],
        ["expectation", "cuda:0", "program"]
    );
    let replay = format!("--replay {}", finding["replay"].as_str().unwrap());
    run(&replay, &FAULTY, "polls_see_the_later_event_first").expect(1, "SIGABRT");
    run("--runs 1", &FAULTY, "polls_see_the_later_event_first").expect(0, "1 schedule on");
}

#[test]
fn a_replay_that_holds_no_queue_does_not_pass() {
    let replay = |queue: u32, case| run(&format!("--replay run1-hold-{queue}"), &CORRECT, case);
    replay(1, "a_lock_orders_launches").expect(0, "1 schedule on");
    replay(99, "a_lock_orders_launches").expect(2, "run1-hold-99 held nothing");
    replay(99, "a_hundred_streams_fill_a_buffer").expect(0, "1 schedule on");
    replay(101, "a_hundred_streams_fill_a_buffer").expect(2, "held nothing");
}

#[test]
fn a_failure_under_every_schedule_is_not_blamed_on_order() {
    run_with(|command| twice(command, "passes; exit 3")).expect(1, "It passed under no schedule");
}

#[test]
fn a_program_that_does_not_repeat_is_inconclusive() {
    let folder = tempfile::tempdir().unwrap();
    let ran = run_with(|command| twice(command, "passes; mkdir once").current_dir(folder.path()));
    assert_eq!(ran.expect(3, "both passed and failed").findings(), [""; 0]);
}

#[test]
fn a_program_that_uses_the_device_only_once_is_inconclusive() {
    let folder = tempfile::tempdir().unwrap();
    let script = "test -e done || passes; touch done";
    let ran = run_with(|command| twice(command, script).current_dir(folder.path()));
    ran.expect(3, "no command under run1-hold-all")
        .expect(3, "1 schedule on");
}

#[test]
fn findings_of_children_and_orphans_are_kept() {
    let ran = run_script("races & races & wait");
    assert_eq!(ran.expect(1, "race").json["findings"][0]["count"], 2);
    run_script("passes; races &").expect(1, "violation: race");
}

#[test]
fn a_site_without_a_line_names_its_own_function_or_none() {
    let site = |name, flags| {
        let ran = run(
            "",
            &build_as(name, "faulty.c", flags),
            "a_buffer_is_freed_twice",
        );
        let site = &ran.expect(1, "").json["findings"][0]["sites"][0];
        site.as_str().unwrap().to_owned()
    };
    let named = site("unstripped", &[]);
    assert!(
        named.starts_with("a_buffer_is_freed_twice (unstripped+0x"),
        "{named}"
    );
    let bare = site("stripped", &["-s", "-rdynamic"]);
    assert!(bare.starts_with("stripped+0x"), "{bare}");
}

#[test]
fn every_run_gets_the_same_input() {
    let script = r#"passes; read word; test "$word" = hello"#;
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"hello\n").unwrap();
    run_with(|command| twice(command, script).stdin(pipe)).expect(0, "0 violations");

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "hello\nworld\n").unwrap();
    run_with(|command| twice(command, script).stdin(file.reopen().unwrap()))
        .expect(0, "0 violations");
}

#[test]
fn the_drivers_are_private_removed_and_added_to_the_library_path() {
    let script = r#"passes; echo "$LD_LIBRARY_PATH"; stat -c %a "${LD_LIBRARY_PATH%%:*}""#;
    let ran = run_with(|command| shell(command, script).env("LD_LIBRARY_PATH", "/own/libraries"));
    let (folder, rest) = ran.expect(0, "").stdout.split_once(':').unwrap();
    assert_eq!(rest, "/own/libraries\n700\n");
    assert!(!fs::exists(folder).unwrap());
}

#[test]
fn thread_sanitizer_is_told_to_spare_the_drivers_unless_the_user_says_otherwise() {
    let script = r#"passes; echo "$TSAN_OPTIONS""#;
    let ran = run_with(|command| shell(command, script).env("TSAN_OPTIONS", "exitcode=9"));
    assert_eq!(
        ran.expect(0, "").stdout,
        "ignore_noninstrumented_modules=1:exitcode=9\n"
    );
}

#[test]
fn a_known_finding_is_shown_and_does_not_fail() {
    let known = tempfile::NamedTempFile::new().unwrap();
    fs::write(&known, "race\n").unwrap();
    let ran = run_with(|command| shell(command.arg("--known").arg(known.path()), "races"));
    ran.expect(0, "violation: race");
}

#[test]
fn bad_options_are_refused() {
    run("--replay run9-overlap", &CORRECT, "").expect(2, "has format `run9`");
    run("--replay nonsense", &CORRECT, "").expect(2, "not a token");
    run("--device opencl:0", &CORRECT, "").expect(2, "such as `cuda:0`");
    run("--device cuda:0 --replay run1-hold-all", &CORRECT, "").expect(2, "a GPU follows its own");
    run("--runs 0", &CORRECT, "").expect(2, "--runs");
}
