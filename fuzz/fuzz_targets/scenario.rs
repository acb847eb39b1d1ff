//! Any text is refused or is a scenario that prints back, and any plan of it passes on the simulator.

#![no_main]

use inflight_differential::Runner;
use inflight_model::{Api, Rule, backend::AnyBackend};
use inflight_report::Layer;
use inflight_scenario::{Plan, Scenario};
use inflight_sim_backend::{Sim, SimOptions};

/// Larger buffers are legal, and only slow.
const BUFFER_BYTES: usize = 1 << 16;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(scenario) = text.parse::<Scenario>() else {
        return;
    };
    let printed = scenario.to_string();
    assert_eq!(printed.parse::<Scenario>().unwrap().to_string(), printed);
    if scenario
        .buffers
        .iter()
        .map(|buffer| buffer.bytes)
        .sum::<usize>()
        > BUFFER_BYTES
    {
        return;
    }
    let apis = [Api::Full, Api::Sycl, Api::OpenCl, Api::Cuda, Api::LevelZero];
    let contract = apis[text.len() % apis.len()].contract();
    let Ok(plan) = Plan::new(&scenario, &contract) else {
        return;
    };
    for options in [
        SimOptions::unhelpful(contract),
        SimOptions::random(contract, 1),
    ] {
        let mut run = Runner::default().run(&AnyBackend::new(Sim::new(options)), &plan);
        for found in run.judge(&plan, Layer::Driver).findings() {
            assert_eq!(
                found.report.rule,
                Rule::Expectation,
                "{}\n{printed}{}",
                contract.api,
                found.report
            );
        }
    }
});
