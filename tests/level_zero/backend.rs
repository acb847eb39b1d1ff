//! The backend and the runtime over it, on the simulated driver.

use crate::{HELD, INFLIGHT, Ran, ran, simulated};

/// The built-in suite under the loader's validation layer, which prints a table of leaks as each
/// process ends.
fn diff(options: &str, devices: &[&str], variables: &[(&str, &str)]) -> Ran {
    let checks = [
        "ZE_ENABLE_VALIDATION_LAYER",
        "ZE_ENABLE_PARAMETER_VALIDATION",
        "ZEL_ENABLE_BASIC_LEAK_CHECKER",
    ];
    let mut command = simulated(options, INFLIGHT);
    command
        .args(["diff", "--verbose"])
        .args(devices.iter().flat_map(|device| ["--device", device]));
    let ran = ran(command
        .envs(checks.map(|check| (check, "1")))
        .envs(variables.iter().copied()));
    ran.expect(0, " 0 violations");
    ran.expect(0, "zeContextCreate = 1");
    assert!(!ran.said.contains("LEAK"), "{}", ran.said);
    ran
}

#[test]
#[ignore = "needs Level Zero's loader"]
fn loader_validates_the_suite_on_both_kinds_of_list_and_both_layers() {
    let ran = diff(HELD, &["level-zero:0", "level-zero:1"], &[]);
    ran.expect(0, "API 1.17), immediate lists (simulated)");
    ran.expect(0, "API 1.17), regular lists (simulated)");
    let row = ran
        .said
        .lines()
        .find(|line| line.starts_with("host-task-between-copies "));
    assert_eq!(row.unwrap().matches("ok/ok").count(), 2);
}

/// Host tasks need a thread before 1.17, order needs barriers before 1.7, and the timer's
/// resolution is in nanoseconds before 1.2.
#[test]
#[ignore = "needs Level Zero's loader"]
fn loader_validates_the_suite_on_older_drivers() {
    for (version, lists) in [("1.7", "immediate"), ("1.1", "regular")] {
        let ran = diff(
            "--runs 1",
            &["level-zero:0"],
            &[("INFLIGHT_LEVEL_ZERO_API", version)],
        );
        ran.expect(0, &format!("API {version}), {lists} lists"));
    }
}
