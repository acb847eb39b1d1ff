//! The rules that the state machine carries, for every program up to a bound.

mod planted;
pub mod program;
mod rules;
mod world;

pub use rules::{Audit, RULES};

use crate::bound;
use inflight_model::{Api, Rule, Rules};
use planted::Planted;
use stateright::{Checker, Model};
use strum::IntoEnumIterator;
use world::{Goal, Proof};

fn proof(api: Api, commands: usize, goal: Goal) -> Proof {
    Proof {
        contract: api.contract(),
        commands,
        merges_work: false,
        planted: None,
        goal,
    }
}

fn prove(api: Api) {
    let rules = RULES & api.contract().promises;
    for (commands, merges_work) in [(bound(2, 3), false), (3, true)] {
        let proof = Proof {
            merges_work,
            ..proof(api, commands, Goal::Holds(rules))
        };
        let checker = proof.checker().spawn_dfs().join();
        checker.assert_properties();
        let states = checker.unique_state_count();
        println!("{api}: {commands} commands, merged {merges_work}: {states} states");
    }
}

#[test]
#[ignore = "an exhaustive search, which .ci/run makes"]
fn slow_every_rule_holds_under_the_full_contract() {
    prove(Api::Full);
}

#[test]
#[ignore = "an exhaustive search, which .ci/run makes"]
fn slow_every_rule_holds_under_sycl() {
    prove(Api::Sycl);
}

#[test]
#[ignore = "an exhaustive search, which .ci/run makes"]
fn slow_every_rule_holds_under_opencl() {
    prove(Api::OpenCl);
}

#[test]
#[ignore = "an exhaustive search, which .ci/run makes"]
fn slow_every_rule_holds_under_cuda() {
    prove(Api::Cuda);
}

#[test]
#[ignore = "an exhaustive search, which .ci/run makes"]
fn slow_every_rule_holds_under_level_zero() {
    prove(Api::LevelZero);
}

#[test]
fn the_premise_of_every_rule_sometimes_holds() {
    for api in Api::iter() {
        for rule in RULES & api.contract().promises {
            let checker = proof(api, 2, Goal::Applies(rule)).checker();
            let found = checker.spawn_bfs().join().discoveries();
            assert!(!found.is_empty(), "{rule} is vacuous under {api}");
        }
    }
}

#[test]
fn each_planted_fault_has_a_shortest_counterexample() {
    use {Planted::*, Rule::*};
    let faults = [
        (FlushSubmitsAgain, Api::Sycl, StatusMonotone, 3),
        (WaitListIsDropped, Api::Full, DepsBeforeStart, 3),
        (GateIsDropped, Api::Full, DepsBeforeStart, 2),
        (QueuesKeepNoOrder, Api::Cuda, InOrderChain, 3),
        (CopyReadsCompleteAtOnce, Api::Sycl, CompleteClosed, 2),
        (WaitEndsAtTheStart, Api::OpenCl, WaitCompletes, 2),
        (MarkerIsAKernel, Api::OpenCl, MarkerCovers, 3),
        (BarrierIsAMarker, Api::LevelZero, BarrierFences, 3),
        (GateIsDropped, Api::Cuda, HostTaskOrdered, 2),
        (BlankIsAMarker, Api::Cuda, BlankIsComplete, 1),
        (FlushStaysInItsQueue, Api::Sycl, WaitDrives, 3),
        (FinishChangesNothing, Api::Cuda, WaitDrives, 3),
        (FlushDoesNothing, Api::LevelZero, FlushDrives, 2),
        (SubmitDoesNotFlush, Api::Cuda, PollDrives, 1),
        (WaitListsStall, Api::OpenCl, LinkedQueuesProgress, 5),
        (EmptyMissesHostTasks, Api::Sycl, EmptySound, 1),
        (UsedQueueIsNeverEmpty, Api::Cuda, EmptyExact, 3),
        (FailureReadsComplete, Api::OpenCl, FailureTerminal, 3),
        (FailingAGateOpensIt, Api::OpenCl, FailedGateKills, 3),
        (FaultIsForgotten, Api::LevelZero, StickyFault, 5),
        (FaultIsForgotten, Api::Cuda, FaultSkipsHostFn, 5),
    ];
    assert_eq!(faults.iter().map(|fault| fault.2).collect::<Rules>(), RULES);
    for (planted, api, rule, length) in faults {
        assert!(api.contract().promises(rule), "{api} {rule}");
        // With a second property or thread, stateright may replace a short path by a longer one.
        let proof = Proof {
            planted: Some(planted),
            ..proof(api, 2, Goal::Holds(rule.into()))
        };
        let found = proof.checker().spawn_bfs().join().discovery(world::GOAL);
        let calls = found.unwrap_or_else(|| panic!("{planted:?} is not caught"));
        let calls = calls.into_actions();
        println!("{planted:?} breaks {rule}: {calls:?}");
        assert_eq!(calls.len(), length, "{planted:?}: {calls:?}");
    }
}
