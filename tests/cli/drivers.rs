//! The built-in suite on real drivers finds the faults of docs/findings.md, and nothing else.

use crate::with_files;

/// The id of the device whose name has `name` in it.
pub fn find(name: &str) -> String {
    let listing = with_files(&[], "devices --json").json();
    let mut devices = listing["devices"].as_array().unwrap().iter();
    let device = devices.find(|device| device["name"].as_str().unwrap().contains(name));
    let device = device.unwrap_or_else(|| panic!("no {name} in {listing}"));
    device["id"].as_str().unwrap().into()
}

/// Runs the suite on the device `name`. Each finding is a rule and a
/// scenario. Those of `certain` must be reported, and any other must be in a scenario of `racy`.
fn check(name: &str, certain: &[(&str, &str)], racy: &[&str]) {
    let report = with_files(&[], &format!("diff --json --device {}", find(name))).json();
    assert!(report["cases"].as_u64() > Some(90), "{report}");

    let mut missed = certain.to_vec();
    for result in report["results"].as_array().unwrap() {
        let scenario = result["scenario"].as_str().unwrap();
        for rule in result["rules"].as_array().into_iter().flatten() {
            let finding = (rule.as_str().unwrap(), scenario);
            missed.retain(|expected| *expected != finding);
            let is_listed =
                certain.iter().any(|listed| listed.1 == scenario) || racy.contains(&scenario);
            assert!(is_listed && result["layer"] == "driver", "{result}");
        }
    }
    assert!(missed.is_empty(), "not reported: {missed:?}");
}

#[test]
#[ignore = "needs PoCL"]
fn pocl_has_only_its_listed_faults() {
    let certain = [
        ("callback-once", "callback-of-failed-event"),
        ("valid-call-succeeds", "callback-releases-user-event"),
        ("wait-publishes", "replay-keeps-its-place"),
        ("failed-gate-kills", "failed-gate-before-submit"),
        ("zero-bytes-accepted", "stamps-of-zero-bytes"),
        (
            "zero-bytes-accepted",
            "zero-byte-copy-behind-running-kernel",
        ),
        ("zero-bytes-accepted", "zero-byte-copy-keeps-place"),
    ];
    check("Portable Computing Language", &certain, &[POCL_BARRIER]);
}

/// Its gate opens after a delay, so a run on a loaded machine can miss the fault.
const POCL_BARRIER: &str = "barrier-holds-later-barrier";

#[test]
#[ignore = "needs PoCL"]
fn pocl_lets_a_barrier_overtake_another() {
    let device = find("Portable Computing Language");
    let command = format!("diff --json --device {device} {POCL_BARRIER}");
    let mut runs = (0..30).map(|_| with_files(&[], &command));
    let ran = runs.find(|ran| ran.status == Some(1)).unwrap();
    assert_eq!(ran.json()["findings"][0]["rule"], "barrier-fences");
}

#[test]
#[ignore = "needs DPC++ 2025.3.2, as icpx or INFLIGHT_SYCL_CXX"]
fn dpcpp_has_only_its_listed_faults() {
    let certain = [
        ("in-order-chain", "zero-byte-copy-behind-running-kernel"),
        ("empty-sound", "empty-counts-running-host-task"),
        ("submit-returns", "barrier-waits-for-barrier"),
    ];
    let racy = [
        "barrier-chain-across-queues",
        "barrier-with-wait-list",
        "empty-out-of-order",
        "host-task-between-copies",
        "host-task-holds-shortcuts",
        "threads-submit-during-wait",
        "zero-byte-copy-keeps-place",
    ];
    check("Compiler 2025.3.2", &certain, &racy);
}

/// This fault can show in any scenario that flushes, so the others are not asked to be clean.
#[test]
#[ignore = "needs Rusticl 22.3, with RUSTICL_ENABLE=llvmpipe"]
fn rusticl_finishes_early() {
    let device = find("rusticl 22.3");
    let ran = with_files(
        &[],
        &format!("diff --json --device {device} finish-after-flush"),
    );
    assert_eq!(ran.status, Some(1));
    assert_eq!(ran.json()["findings"][0]["rule"], "wait-completes");
}
