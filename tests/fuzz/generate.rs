use inflight::sim::{Sim, SimOptions};
use inflight_differential::{Case, Ingredient, Ingredients, Outcome, Runner, Scenarios};
use inflight_model::{Api, Contract, Feature, Rule, backend::AnyBackend};
use inflight_report::Layer;
use inflight_scenario::{Plan, Scenario, Unfit};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use strum::IntoEnumIterator;

/// Each API's contract, and those of devices that lack optional parts.
fn contracts() -> impl Iterator<Item = Contract> {
    let lacking = [
        Feature::OutOfOrder | Feature::HoldInKernel,
        Feature::HoldBefore | Feature::Stamps,
    ];
    Api::iter()
        .map(Api::contract)
        .chain(lacking.map(|features| Api::Sycl.contract().without(features)))
}

#[test]
fn every_scenario_is_fit() {
    check_scenarios(200);
}

#[test]
#[ignore = "slow"]
fn slow_every_scenario_is_fit_and_together_they_use_the_whole_vocabulary() {
    for (contract, used) in contracts().zip(check_scenarios(3000)) {
        assert_eq!(used, Ingredient::within(&contract), "{}", contract.api);
    }
}

/// What the scenarios under each contract use.
fn check_scenarios(count: u64) -> Vec<Ingredients> {
    let check = |contract: Contract| {
        let mut used = Ingredients::new();
        let strictest = Contract {
            shares_buffers: false,
            ..contract
        };
        for seed in 0..count {
            let scenario = Scenarios::with_driver_calls(contract).generate(seed);
            if let Err(unfit) = Plan::new(&scenario, &strictest) {
                panic!("{}, seed {seed}: {unfit}\n{scenario}", contract.api);
            }
            // Or else `diff` could not replay what `fuzz` finds.
            if let Err(unfit) = Case::new("", &scenario.to_string()) {
                panic!("{}, seed {seed}: {unfit}\n{scenario}", contract.api);
            }
            used |= Ingredient::used_by(&scenario);
        }
        used
    };
    contracts().map(check).collect()
}

#[test]
fn an_ingredient_can_be_left_out() {
    for ingredient in Ingredients::all() {
        let scenarios = Scenarios::with_driver_calls(Api::Full.contract()).without(ingredient);
        for scenario in (0..200).map(|seed| scenarios.generate(seed)) {
            assert!(
                !Ingredient::used_by(&scenario).contains(ingredient),
                "{ingredient}\n{scenario}"
            );
        }
    }
}

#[test]
fn proptest_shrinks_a_failure_to_what_it_needs() {
    let needed = Ingredient::Barrier | Ingredient::WaitList | Ingredient::OutOfOrder;
    for seed in 0..10 {
        let config = Config {
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(
            &Scenarios::with_driver_calls(Api::OpenCl.contract()),
            |scenario| match Ingredient::used_by(&scenario).is_superset(needed) {
                true => Err(TestCaseError::fail("has all three")),
                false => Ok(()),
            },
        );
        let Err(TestError::Fail(_, smallest)) = outcome else {
            panic!("no case had {needed}");
        };
        assert!(Ingredient::used_by(&smallest).is_superset(needed));
        assert!(smallest.steps.len() <= 3, "{smallest}");
    }
}

#[test]
fn opencl_does_not_let_two_queues_share_a_buffer_that_one_changes() {
    let plan = |second_queue: &str, api: Api| {
        let text = format!(
            "queue q out-of-order\nqueue r in-order\nbuffer x 16\nq.fill x[0..8] with 1\n{second_queue}.fill x[8..16] with 2\n"
        );
        Plan::new(&text.parse::<Scenario>().unwrap(), &api.contract()).map(drop)
    };
    assert!(matches!(
        plan("r", Api::OpenCl),
        Err(Unfit::Fault {
            rule: Rule::Race,
            ..
        })
    ));
    assert_eq!(plan("q", Api::OpenCl), Ok(()));
    assert_eq!(plan("r", Api::Sycl), Ok(()));
}

#[test]
fn a_queue_may_go_once_its_threads_have_waited_for_their_work() {
    let text = "queue q in-order\nt1: a = q.kernel\nt1: wait a\nt2: q.kernel\nt2: wait q\ndrop q";
    let plan = |text: &str| Plan::new(&text.parse().unwrap(), &Api::LevelZero.contract()).map(drop);
    assert_eq!(plan(text), Ok(()));
    assert!(plan(&text.replace("t1: wait a\n", "")).is_err());
}

#[test]
fn releasing_a_queue_flushes_it_in_opencl_and_not_in_sycl() {
    let scenario = "queue q in-order\na = q.kernel\ndrop q\npoll a"
        .parse()
        .unwrap();
    let opencl = Api::OpenCl.contract();
    let plan = Plan::new(&scenario, &opencl).unwrap();
    let mut run = Runner::default().run(
        &AnyBackend::new(Sim::new(SimOptions::unhelpful(opencl))),
        &plan,
    );
    assert_eq!(run.judge(&plan, Layer::Driver), Outcome::Ran(Vec::new()));
    assert!(matches!(
        Plan::new(&scenario, &Api::Sycl.contract()),
        Err(Unfit::Fault {
            rule: Rule::EndlessPoll,
            ..
        })
    ));
}

#[test]
fn a_thread_cannot_poll_a_queue_that_another_leaves_unflushed() {
    let scenario = "queue q in-order\nt1: q.kernel\nt2: poll q"
        .parse()
        .unwrap();
    assert!(Plan::new(&scenario, &Api::Cuda.contract()).is_ok());
    assert!(matches!(
        Plan::new(&scenario, &Api::Sycl.contract()),
        Err(Unfit::Fault {
            rule: Rule::EndlessPoll,
            ..
        })
    ));
}

#[test]
fn opencl_may_read_an_uploads_source_at_the_call() {
    let plan = |between: &str, api: Api| {
        let text = format!(
            "queue q in-order\nbuffer x 8\nbuffer h 8 host\ngate g\nq.copy x to h held-by g\n{between}\nq.copy h to x"
        );
        Plan::new(&text.parse().unwrap(), &api.contract()).is_ok()
    };
    assert!(!plan("", Api::OpenCl) && !plan("open g", Api::OpenCl));
    assert!(plan("open g\nwait q", Api::OpenCl) && plan("", Api::Cuda));
}
