//! Programs that end, or fail to, outside the driver, and races that lie behind a known one.

use crate::{build, run, verdicts::place};
use std::{fs, path::PathBuf, sync::LazyLock};

static ENDINGS: LazyLock<PathBuf> = LazyLock::new(|| build("endings.c"));

#[test]
fn a_child_may_end_a_wait_through_a_signal_handler() {
    run("--runs 1", &ENDINGS, "awaits_a_child").expect(0, "0 violations");
    run("--runs 1", &ENDINGS, "awaits_no_child").expect(1, "violation: deadlock");
}

#[test]
#[ignore = "slow"]
fn slow_a_process_ends_with_the_last_thread_of_the_program() {
    let ran = run("--runs 1", &ENDINGS, "main_exits");
    assert_eq!(ran.expect(0, "0 violations").stdout, "done\n");
    run("--runs 1", &ENDINGS, "main_exits_before_a_race")
        .expect(1, &place("endings.c", "after main"));
}

#[test]
fn a_deadlock_needs_no_thread_in_a_call() {
    run("--runs 1", &ENDINGS, "sleeps_behind_a_flag")
        .expect(1, "violation: deadlock")
        .expect(1, "waits for a value that is not written");
    run("--runs 1", &ENDINGS, "sets_the_flag_late").expect(0, "0 violations");
}

#[test]
#[ignore = "slow"]
fn slow_a_stream_that_waits_does_not_make_a_sleeping_program_look_busy() {
    run("--runs 1 --patience 1", &ENDINGS, "naps_behind_a_flag").expect(3, "");
}

#[test]
fn a_known_race_hides_no_other_on_its_bytes() {
    for (who, known, new) in [
        ("host", "known access", "new access"),
        ("stream", "known fill", "new kernel"),
    ] {
        let list = tempfile::NamedTempFile::new().unwrap();
        fs::write(&list, format!("race at={}", place("endings.c", known))).unwrap();
        let options = format!("--known {}", list.path().display());
        run(&options, &ENDINGS, &format!("{who}_races_once")).expect(0, "(1 more known)");
        run(&options, &ENDINGS, &format!("{who}_races_twice"))
            .expect(1, "1 violation (1 more known)")
            .expect(1, &place("endings.c", new));
    }
}
