//! Writes a scenario as one source file against a native API, for a driver's maintainers.
//!
//! The program needs nothing of Inflight. It repeats the scenario for a few seconds and checks
//! each answer. It exits with 1 at the first wrong one, with 0 if it sees none, and with 2 if it
//! cannot open the device.

mod checks;
mod cuda;
mod dialect;
mod level_zero;
mod opencl;
mod outline;
mod program;
mod prune;
mod sycl;

use crate::run::Patience;
use dialect::{Dialect, inert};
use inflight_model::{Api, history::Digest};
use inflight_report::Report;
use inflight_scenario::{Plan, Scenario, Unfit};

/// The most steps that a reproducer is written for. Its checks grow with the square of that.
pub const MAX_STEPS: usize = 500;

/// How much longer than its own work and delays explain a run may take, before it counts as a hang.
const SECONDS_TO_HANG: u64 = 10;

/// A standalone source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reproducer {
    /// The ending of its name, such as `c`.
    pub ending: &'static str,
    /// The command that builds it, with `FILE` for its path.
    pub build: &'static str,
    /// Its source.
    pub text: String,
}

/// Why a scenario has no reproducer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoReproducer {
    /// The contract is of no native API.
    #[error("the contract `{0}` has no native API")]
    NoApi(Api),
    /// The scenario has more than [`MAX_STEPS`] steps.
    #[error("the scenario has more than {MAX_STEPS} steps")]
    TooLong,
    /// The scenario executes a Level Zero list again.
    #[error("reproducers for Level Zero do not replay graphs")]
    LevelZeroReplay,
    /// The API cannot run the scenario.
    #[error(transparent)]
    Unfit(#[from] Unfit),
}

fn dialect(api: Api) -> Option<&'static dyn Dialect> {
    match api {
        Api::OpenCl => Some(&opencl::OpenCl),
        Api::Cuda => Some(&cuda::Cuda),
        Api::LevelZero => Some(&level_zero::LevelZero),
        Api::Sycl => Some(&sycl::Sycl),
        Api::Full => None,
    }
}

/// The harness's `hash`.
fn hash(bytes: &[u8]) -> Digest {
    Digest(bytes.iter().fold(0, |sum: u64, &byte| {
        sum.wrapping_mul(1_000_003).wrapping_add(byte.into())
    }))
}

impl Reproducer {
    /// A name to save it under.
    pub fn file_name(&self) -> String {
        format!("reproducer.{}", self.ending)
    }

    /// The reproducer of a finding that `scenario` had on the device of `api` named `device`.
    pub fn new(
        scenario: &Scenario,
        api: Api,
        device: &str,
        finding: &Report,
    ) -> Result<Self, NoReproducer> {
        let dialect = dialect(api).ok_or(NoReproducer::NoApi(api))?;
        if scenario
            .steps
            .len()
            .max(scenario.queues.len())
            .max(scenario.buffers.len())
            > MAX_STEPS
        {
            return Err(NoReproducer::TooLong);
        }
        if api == Api::LevelZero && !scenario.graphs.is_empty() {
            return Err(NoReproducer::LevelZeroReplay);
        }
        let plan = Plan::digested_by(scenario, &api.contract(), hash)?;
        let outline = outline::Outline::new(&plan, &finding.timeline);
        let checks = checks::Checks::new(&outline, api.contract(), finding.rule);
        let program = program::Program {
            dialect,
            outline: &outline,
            checks,
        }
        .text();

        let Report {
            rule,
            verdict,
            summary,
            ..
        } = finding;
        let (build, statement, source) = (dialect.build(), rule.statement(), rule.source());
        let about = format!(
            "{verdict}: {rule}, on {device}\n{summary}\nRule: {statement} ({source})\n\
             Build: {build}\nRun: ./a.out [PART OF A DEVICE'S NAME]\n\
             Exits with 1 while this shows, 0 if it does not, and 2 if it cannot run."
        );
        let about = Vec::from_iter(about.lines().map(inert)).join("\n * ");
        let constants = format!(
            "#define DEVICE \"{}\"\n#define DRIVER \"{}\"\n#define COMMANDS {}\n#define GATES {}\n\
             #define SECONDS_TO_HANG {}\n#ifndef SECONDS_OF_RUNS\n #define SECONDS_OF_RUNS 3\n#endif\n",
            inert(device),
            inert(dialect.driver(device)),
            scenario.commands.len(),
            scenario.gates.len(),
            SECONDS_TO_HANG + Patience::allowance(scenario).as_secs(),
        );
        let support = include_str!("harness.h").replace("THE_API", dialect.prelude());
        let (before, after) = support.split_once("THE_SCENARIO").unwrap_or_default();
        let code = prune::prune(&(constants + before), &program, after);
        let text = format!("/* {about} */\n{code}");
        Ok(Self {
            ending: dialect.ending(),
            build,
            text,
        })
    }
}
