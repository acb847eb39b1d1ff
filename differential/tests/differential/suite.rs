//! The built-in suite on the simulator.

use inflight_differential::{Case, Outcome, Runner, run_suite, suite};
use inflight_model::{Api, Feature, Features, Rule, backend::AnyBackend};
use inflight_report::Layer;
use inflight_scenario::{Plan, Unfit};
use inflight_sim_backend::{Fault, Host, Sim, SimOptions};
use strum::IntoEnumIterator;

#[test]
fn the_suite_is_explained_and_uses_every_feature() {
    let cases = suite();
    assert!(cases.len() >= 40);
    assert!(cases.iter().all(|case| !case.scenario().about.is_empty()));
    for case in &cases {
        Case::new(case.origin(), case.text()).unwrap();
    }
    for feature in Features::all() {
        let contract = Api::Full.contract().without(feature);
        let needs = |case: &Case| {
            Plan::new(case.scenario(), &contract).err() == Some(Unfit::Lacks(feature))
        };
        assert!(cases.iter().any(needs), "{feature}");
    }
}

#[test]
#[ignore = "slow"]
fn slow_the_simulator_passes_under_every_contract_in_lockstep_and_on_threads() {
    for (api, host) in Api::iter().flat_map(|api| [(api, Host::Lockstep), (api, Host::Threads)]) {
        for options in [
            SimOptions::eager(api.contract()),
            SimOptions::unhelpful(api.contract()),
            SimOptions::random(api.contract(), 7),
        ] {
            let results = run_suite(|| Ok(Sim::new(SimOptions { host, ..options }))).unwrap();
            assert!(results.ran() >= 40, "{results}");
            assert!(
                results
                    .0
                    .iter()
                    .all(|(_, outcome)| outcome.findings().is_empty()),
                "{options:?}: {results}"
            );
        }
    }
}

#[test]
fn a_scenario_that_a_device_cannot_run_is_skipped_with_the_reason() {
    let results = run_suite(|| {
        Ok(Sim::new(SimOptions::eager(
            Api::Full.contract().without(Feature::HostTasks),
        )))
    })
    .unwrap();
    for (case, outcome) in results.0 {
        let skipped = outcome == Outcome::Skipped("no host tasks".into());
        assert_eq!(
            skipped,
            case.scenario().features().contains(Feature::HostTasks),
            "{}",
            case.name()
        );
    }
}

#[test]
fn an_injected_fault_is_never_a_pass() {
    let scenario = "queue q in-order\nbuffer x 8\nq.kernel writes x\nq.kernel writes x"
        .parse()
        .unwrap();
    for contract in Api::iter().map(Api::contract) {
        for fault in [
            Fault::FailCommand(0),
            Fault::RefuseSubmission(1),
            Fault::LoseDevice(1),
        ] {
            let plan = Plan::new(&scenario, &contract).unwrap();
            let sim = AnyBackend::new(Sim::new(SimOptions {
                fault: Some(fault),
                ..SimOptions::unhelpful(contract)
            }));
            let outcome = Runner::default()
                .run(&sim, &plan)
                .judge(&plan, Layer::Driver);
            let rules: Vec<Rule> = outcome
                .findings()
                .iter()
                .map(|found| found.report.rule)
                .collect();
            assert_eq!(
                rules,
                [Rule::ValidCallSucceeds],
                "{fault:?} under {}",
                contract.api
            );
        }
    }
}
