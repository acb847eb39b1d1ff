//! `explore`, as its users call it.

mod channels;
mod corpus;
mod failures;
mod futures;
mod generated;
mod limits;
mod loops;
mod orders;
mod owners;
mod pools;
mod programs;
mod queries;
mod reports;
mod stand_ins;
mod threads;
mod tokens;
mod unreduced;
mod verdicts;
mod workloads;

use inflight_explore::{Coverage, Explorer, Failure};
use inflight_model::Rule;
use inflight_runtime::{Device, KernelData, Result, RustKernel, TaskResult};

/// The program must break `rule`, and its token must bring the same report back.
#[track_caller]
fn fails_with(
    explorer: Explorer,
    rule: Rule,
    program: impl Fn(&Device) -> TaskResult + Clone + Send + Sync + 'static,
) -> Failure {
    let outcome = explorer.check(program.clone());
    let Some(failure) = outcome.failure() else {
        panic!("expected {rule}, but {outcome}");
    };
    assert_eq!(failure.report.rule, rule, "{outcome}");
    let replayed = explorer.replay(&failure.token.to_string(), program);
    let replayed = replayed.failure().map(|failure| &failure.report);
    assert_eq!(replayed, Some(&failure.report));
    failure.clone()
}

#[track_caller]
fn fails(
    rule: Rule,
    program: impl Fn(&Device) -> TaskResult + Clone + Send + Sync + 'static,
) -> Failure {
    fails_with(Explorer::new(), rule, program)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Buggy,
    Fixed,
}

/// The buggy form must break `rule`, and the fixed one must pass.
#[track_caller]
fn both_forms(rule: Rule, program: fn(&Device, Form) -> TaskResult) -> (Failure, Coverage) {
    both_forms_with(Explorer::new(), rule, program)
}

#[track_caller]
fn both_forms_with(
    explorer: Explorer,
    rule: Rule,
    program: impl Fn(&Device, Form) -> TaskResult + Copy + Send + Sync + 'static,
) -> (Failure, Coverage) {
    let failure = fails_with(explorer, rule, move |device| program(device, Form::Buggy));
    let fixed = explorer.check(move |device| program(device, Form::Fixed));
    (failure, fixed.assert_passed())
}

/// Stops at the first bound, and starves a loop only briefly. No budget of time can run out.
fn quick() -> Explorer {
    let explorer = Explorer::new().bound(1).runs(400).endless_after(200);
    explorer.time(std::time::Duration::MAX)
}

/// Writes argument 0 plus one into argument 1.
fn increment(device: &Device) -> Result<RustKernel> {
    device.rust_kernel(|data: &mut KernelData| {
        let sums: Vec<_> = data
            .read::<u32>(0)
            .iter()
            .map(|x| x.wrapping_add(1))
            .collect();
        data.write(1, &sums);
    })
}
