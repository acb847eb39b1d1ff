//! Reproducers build without Inflight, pass on a sound driver and fail on a faulty one.

use crate::{HELD, Ran, compile, ran, simulated};
use inflight_differential::{Scenarios, reproducer::Reproducer};
use inflight_model::{Api, Rule, Verdict};
use inflight_report::{Report, Timeline};
use inflight_scenario::Scenario;

/// Builds a reproducer by its own command, with `fault` put in after the header, and runs it.
fn run(scenario: &Scenario, lists: &str, version: &str, fault: &str) -> Ran {
    let finding = Report {
        rule: Rule::WaitCompletes,
        verdict: Verdict::Violation,
        summary: String::new(),
        timeline: Timeline::default(),
        next: Vec::new(),
    };
    let device = format!("Inflight simulated GPU, {lists} lists");
    let reproducer = Reproducer::new(scenario, Api::LevelZero, &device, &finding).unwrap();
    let header = "#include <level_zero/ze_api.h>\n";
    let source = reproducer
        .text
        .replace(header, &format!("{header}{fault}\n"));
    let folder = tempfile::tempdir().unwrap();
    let program = compile(
        folder.path(),
        &format!("{} -DSECONDS_OF_RUNS=0.05", reproducer.build),
        &source,
    );
    let mut ran = ran(simulated(HELD, program).env("INFLIGHT_LEVEL_ZERO_API", version));
    ran.said += &scenario.to_string();
    ran
}

#[test]
#[ignore = "needs Level Zero's loader and header"]
fn loader_passes_every_reproducer() {
    let scenarios = Scenarios::new(Api::LevelZero.contract());
    let drivers = [
        ("immediate", "1.17"),
        ("regular", "1.17"),
        ("regular", "1.7"),
    ];
    for (seed, (lists, version)) in (0..15).zip(drivers.iter().cycle()) {
        let ran = run(&scenarios.generate(seed), lists, version, "");
        ran.expect(0, "not seen in");
        ran.expect(0, &format!("GPU, {lists} lists"));
    }
}

#[test]
#[ignore = "needs Level Zero's loader and header"]
fn loader_with_a_planted_fault_fails_its_reproducer() {
    let faults = [
        (
            "immediate",
            "#define zeCommandListHostSynchronize(list, timeout) 0",
            "q.kernel held-by g\nopen g after 1000ms\nwait q",
            "still shut",
        ),
        (
            "regular",
            "#define zeEventQueryStatus(event) ZE_RESULT_NOT_READY",
            "a = q.kernel",
            "e1 is not complete",
        ),
        (
            "regular",
            "#define zeCommandListAppendMemoryFill(list, to, p, n, size, ...) zeCommandListAppendMemoryFill(list, to, p, n, size - 1, __VA_ARGS__)",
            "q.fill x with 1",
            "the bytes are wrong",
        ),
    ];
    for (lists, fault, steps, complaint) in faults {
        let scenario = format!("queue q in-order\nbuffer x 8\ngate g\n{steps}")
            .parse()
            .unwrap();
        let ran = run(&scenario, lists, "1.17", fault);
        assert!(
            ran.status != Some(0) && ran.said.contains(complaint),
            "{fault}: {}",
            ran.said
        );
    }
}
