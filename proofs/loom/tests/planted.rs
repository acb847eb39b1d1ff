//! The built-in suite catches each of DPC++'s bugs when it is planted in a copy of the runtime.

include!(concat!(env!("OUT_DIR"), "/on_threads.rs"));

use inflight_differential::{Harness, Outcome, Patience, Trial, suite};
use inflight_model::{Api, Rule, Verdict, backend::AnyBackend};
use inflight_report::Layer;
use inflight_sim_backend::{Host, Sim, SimOptions};
use std::time::Duration;

fn copy_with(bug: &'static str, api: Api) -> Harness<'static> {
    Harness::in_process(Layer::Runtime, move || {
        let sim = Sim::new(SimOptions {
            host: Host::Threads,
            ..SimOptions::unhelpful(api.contract())
        });
        Ok(AnyBackend::new(planted::Runtime::planted(sim, bug)))
    })
    .unwrap()
}

/// Checks that `scenario` passes on the copy as it is, and breaks `rule` once `bug` is planted.
#[track_caller]
fn catches(bug: &'static str, api: Api, scenario: &str, rule: Rule) {
    let case = suite()
        .into_iter()
        .find(|case| case.name() == scenario)
        .unwrap();
    let clean = copy_with("", api).examine(&case, Trial::default());
    assert_eq!(clean.unwrap().outcome, Outcome::Ran(Vec::new()));

    let mut patience = Patience::default();
    if rule == Rule::PollDrives {
        // The poll never ends, so there is nothing to be patient for.
        patience.after_opening = Duration::from_millis(100);
    }
    let outcome = copy_with(bug, api)
        .examine(
            &case,
            Trial {
                patience,
                ..Trial::default()
            },
        )
        .unwrap()
        .outcome;
    let mut reports = outcome.findings().iter().map(|found| &found.report);
    let is_caught = reports.any(|found| (found.rule, found.verdict) == (rule, Verdict::Violation));
    assert!(is_caught, "{outcome:#?}");
}

#[test]
#[ignore = "slow"]
fn slow_llvm_3544_an_event_reads_complete_only_after_a_wait() {
    catches(
        "complete-only-after-wait",
        Api::Cuda,
        "poll-drives",
        Rule::PollDrives,
    );
}

#[test]
fn llvm_9094_an_unfinished_event_reads_running() {
    let scenario = "in-order-behind-running-kernel";
    catches(
        "unfinished-is-running",
        Api::LevelZero,
        scenario,
        Rule::InOrderChain,
    );
}

#[test]
fn llvm_7583_emptiness_is_only_what_the_driver_knows() {
    let scenario = "empty-counts-running-host-task";
    catches(
        "empty-asks-only-the-driver",
        Api::OpenCl,
        scenario,
        Rule::EmptySound,
    );
}

#[test]
fn llvm_18455_a_shortcut_has_no_submit_time() {
    catches(
        "shortcut-has-no-submit-time",
        Api::OpenCl,
        "stamps-of-shortcuts",
        Rule::SubmitInCall,
    );
}

#[test]
fn llvm_18710_a_host_task_is_stamped_on_another_clock() {
    catches(
        "host-task-on-another-clock",
        Api::Cuda,
        "stamps-of-host-task",
        Rule::OneTimebase,
    );
}

#[test]
fn a_copy_of_no_bytes_loses_its_place() {
    let scenario = "zero-byte-copy-keeps-place";
    catches(
        "zero-bytes-skip-the-queue",
        Api::OpenCl,
        scenario,
        Rule::InOrderChain,
    );
}
