//! What holds for every scenario, on the simulator.

use inflight::sim::{Fault, Sim, SimOptions};
use inflight_differential::{Runner, Scenarios};
use inflight_model::{Api, Contract, backend::AnyBackend, history::History, judge::judge_under};
use inflight_report::Layer;
use inflight_scenario::{Plan, Scenario};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use strum::IntoEnumIterator;

/// Checks a property of scenarios and what `extra` draws, under each contract.
fn for_all<S: Strategy>(
    cases: u32,
    extra: impl Fn(Contract) -> S,
    property: impl Fn(&Plan, S::Value) -> Result<(), TestCaseError>,
) {
    for contract in Api::iter().map(Api::contract) {
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(
            &(Scenarios::with_driver_calls(contract), extra(contract)),
            |(scenario, extra)| {
                let failure = |error| TestCaseError::fail(format!("{error}\n{scenario}"));
                property(&Plan::new(&scenario, &contract)?, extra).map_err(failure)
            },
        );
        match outcome {
            Err(TestError::Fail(reason, (_, extra))) => panic!("{reason}\n{extra:?}"),
            other => other.map_err(|error| error.to_string()).unwrap(),
        }
    }
}

fn healthy(contract: Contract) -> impl Strategy<Value = SimOptions> {
    prop_oneof![
        1 => Just(SimOptions::eager(contract)),
        1 => Just(SimOptions::unhelpful(contract)),
        3 => any::<u64>().prop_map(move |seed| SimOptions::random(contract, seed)),
    ]
}

fn faulty(contract: Contract) -> impl Strategy<Value = SimOptions> {
    let fault = (0..8u32).prop_flat_map(|at| {
        prop::sample::select(vec![
            Fault::FailCommand(at),
            Fault::LoseDevice(at),
            Fault::RefuseSubmission(at),
        ])
    });
    (healthy(contract), fault).prop_map(|(options, fault)| SimOptions {
        fault: Some(fault),
        ..options
    })
}

fn run(plan: &Plan, options: SimOptions) -> inflight_differential::Run {
    Runner::default().run(&AnyBackend::new(Sim::new(options)), plan)
}

#[test]
fn the_simulator_has_no_finding_and_the_judge_blames_nothing_but_an_injected_refusal() {
    no_finding_at_any_pace(100);
    nothing_but_the_refusal(100);
}

#[test]
#[ignore = "slow"]
fn slow_the_same_holds_for_many_scenarios() {
    no_finding_at_any_pace(1500);
    nothing_but_the_refusal(1500);
}

fn no_finding_at_any_pace(cases: u32) {
    for_all(cases, healthy, |plan, options| {
        let outcome = run(plan, options).judge(plan, Layer::Driver);
        prop_assert_eq!(outcome, inflight_differential::Outcome::Ran(Vec::new()));
        Ok(())
    });
}

fn nothing_but_the_refusal(cases: u32) {
    for_all(cases, faulty, |plan, options| {
        let history = run(plan, options).history;
        for finding in judge_under(&history, &options.contract)?.findings {
            let call = format!("{:?}", history.records[finding.parties[0]].call);
            prop_assert!(
                call.contains("an injected refusal"),
                "{:?}\n{}",
                finding,
                history
            );
        }
        Ok(())
    });
}

#[test]
fn the_same_seed_gives_the_same_history_byte_for_byte() {
    for_all(
        100,
        |contract| prop_oneof![healthy(contract), faulty(contract)],
        |plan, options| {
            prop_assert_eq!(
                run(plan, options).history.to_string(),
                run(plan, options).history.to_string()
            );
            Ok(())
        },
    );
}

#[test]
fn a_history_survives_json() {
    for_all(
        100,
        |contract| prop_oneof![healthy(contract), faulty(contract)],
        |plan, options| {
            let history = run(plan, options).history;
            prop_assert_eq!(history.to_string().parse::<History>()?, history);
            Ok(())
        },
    );
}

#[test]
fn a_scenario_survives_text() {
    for_all(
        300,
        |_| Just(()),
        |plan, ()| {
            let mut parsed: Scenario = plan.scenario().to_string().parse()?;
            parsed.steps.iter_mut().for_each(|step| step.at.column = 1);
            prop_assert_eq!(&parsed, plan.scenario());
            Ok(())
        },
    );
}
