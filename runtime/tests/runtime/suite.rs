//! The built-in scenarios, judged against the full contract.

use crate::{APIS, paces, sim};
use inflight_differential::{run_suite, suite};
use inflight_model::{Api, Feature, Features};
use inflight_runtime::Runtime;
use inflight_sim_backend::SimOptions;

#[test]
fn every_scenario_runs_without_a_finding_on_every_contract_at_every_pace() {
    // Most of the time goes in waiting for gates that open by themselves.
    std::thread::scope(|scope| {
        for options in APIS.into_iter().flat_map(|api| paces(api.contract())) {
            scope.spawn(move || {
                let results = run_suite(|| Ok(Runtime::new(sim(options)))).unwrap();
                let can_fault = options.contract.has(Feature::FaultingKernels);
                let can_run = |needs: Features| {
                    needs.is_disjoint(Feature::DRIVER_CALLS)
                        && (can_fault || !needs.contains(Feature::FaultingKernels))
                };
                let runnable = suite()
                    .into_iter()
                    .filter(|case| can_run(case.scenario().features()));
                assert_eq!(results.ran(), runnable.count(), "{options:?}\n{results}");
                let is_clean = results
                    .0
                    .iter()
                    .all(|(_, outcome)| outcome.findings().is_empty());
                assert!(is_clean, "{options:?}\n{results}");
            });
        }
    });
}

#[test]
fn a_driver_with_no_optional_feature_is_enough() {
    let bare = SimOptions::unhelpful(Api::OpenCl.contract().without(Features::all()));
    let results = run_suite(|| Ok(Runtime::new(sim(bare)))).unwrap();
    results.assert_passed();
    let of_the_device = Feature::HoldInKernel | Feature::FaultingKernels | Feature::DRIVER_CALLS;
    let runnable = suite()
        .into_iter()
        .filter(|case| case.scenario().features().is_disjoint(of_the_device));
    assert_eq!(results.ran(), runnable.count(), "{results}");
}
