//! Writes a scenario as one source file against a native API, for a driver's maintainers.
//!
//! The program needs nothing of Inflight. It repeats the scenario for a few seconds and checks
//! each answer. It exits with 1 at the first wrong one, with 0 if it sees none, and with 2 if it
//! cannot open the device, or sees none on what is plainly another.

mod checks;
mod cuda;
mod dialect;
mod level_zero;
mod opencl;
mod outline;
mod program;
mod sycl;

use dialect::{Dialect, inert};
use inflight_model::{Api, Feature, history::Digest};
use inflight_report::Report;
use inflight_scenario::{Plan, Scenario, Unfit};

/// The most steps that a reproducer is written for. Its checks grow with the square of that.
pub const MAX_STEPS: usize = 500;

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
        if let Some(feature) = (scenario.features() & Feature::DRIVER_CALLS).iter().next() {
            return Err(Unfit::Lacks(feature).into());
        }
        let plan = Plan::digested_by(scenario, &api.contract(), hash)?;
        let outline = outline::Outline::new(&plan);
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
        let listing = Scenario {
            about: String::new(),
            ..scenario.clone()
        }
        .to_string()
        .replace('\n', "\n  ");
        let (build, statement, source) = (dialect.build(), rule.statement(), rule.source());
        let about = format!(
            "{verdict}: {rule}, on {device}\n\n{summary}\nRule: {statement} ({source})\n\n  {listing}\n\
             Build: {build}\nRun:   ./a.out [PART OF A DEVICE'S NAME]\n\
             Exits with 1 while this shows, 0 if it does not, and 2 if it cannot run."
        );
        let about: String = about
            .lines()
            .map(|line| format!("\n * {}", inert(line)).trim_end().to_owned())
            .collect();
        let text = format!(
            "/*{about}\n */\n\n#define DEVICE \"{}\"\n#define COMMANDS {}\n#define GATES {}\n#define SPINS {}\n#define FAILS {}\n\n{}\n{}\n/* ---- The scenario ---- */\n\n{program}",
            inert(device),
            scenario.commands.len(),
            scenario.gates.len(),
            u8::from(scenario.features().contains(Feature::HoldInKernel)),
            u8::from(scenario.breaks_device()),
            include_str!("harness.h"),
            dialect.prelude(),
        );
        Ok(Self {
            ending: dialect.ending(),
            build,
            text,
        })
    }
}
