//! Bounded proofs of the model. `docs/proofs.md` says what they cover.

mod device;
mod judge;
mod machine;
mod reduction;

use inflight_model::{Contract, Feature, Order, Rule, Rules};
use proptest::test_runner::{Config, RngSeed};

/// The bound under plain `cargo test`, or the one that `INFLIGHT_DEEP_PROOFS` asks for.
fn bound<T>(usual: T, deep: T) -> T {
    match std::env::var_os("INFLIGHT_DEEP_PROOFS") {
        Some(_) => deep,
        None => usual,
    }
}

fn seeded(cases: u32) -> Config {
    Config {
        cases: bound(cases, 50 * cases),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The orders that two queues can have under a contract, up to swapping the queues.
fn queue_pairs(contract: &Contract) -> Vec<[Order; 2]> {
    use Order::*;
    let pairs = [[InOrder; 2], [InOrder, OutOfOrder], [OutOfOrder; 2]];
    pairs[..if contract.has(Feature::OutOfOrder) {
        3
    } else {
        1
    }]
        .into()
}

#[test]
fn every_rule_of_devices_is_checked_in_one_place() {
    use Rule::*;
    let of_programs = Race | UseAfterFree | OutOfBounds | Deadlock | EndlessPoll | Expectation;
    assert_eq!(
        machine::RULES ^ device::RULES,
        Rules::all() - of_programs - ApiMisuse
    );
}
