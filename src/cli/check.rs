//! `inflight check`.

use super::{
    Exit, load,
    output::{BAD, GOOD, ODD},
};
use inflight::{
    check::{Options, Outcome, check},
    differential::Found,
};
use inflight_model::{Api, Verdict, limits};
use inflight_report::{Layer, printable};
use inflight_results::{Reporting, Results};
use inflight_scenario::Scenario;
use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The API whose promises the device keeps: full, sycl, opencl, cuda or level-zero
    #[arg(long, value_name = "API", default_value_t = Api::Full)]
    contract: Api,
    /// Visit every state, however many differ in nothing that the host can see
    #[arg(long)]
    full: bool,
    /// The threads that search
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Give up on a file after this many states [default: by its size, 31 million at most]
    #[arg(long, value_name = "STATES")]
    budget: Option<u64>,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let options = Options {
        contract: args.contract,
        full: args.full,
        threads: NonZeroUsize::new(args.threads.into()).unwrap_or(NonZeroUsize::MIN),
        budget: args.budget,
    };
    let mut results = Results::new(&args.reporting)?;
    let (mut states, mut inconclusive) = (0, Vec::new());
    for path in &args.files {
        match check_file(path, &options) {
            Ok(outcome) => {
                states += outcome.states as usize;
                inconclusive.extend((!outcome.is_exhaustive).then(|| path.to_string_lossy()));
                count(&mut results, path, options.contract, outcome);
            }
            Err(error) => results.fail(format_args!("{error:#}")),
        }
    }
    results.totals.states = Some(states);
    (results.totals.more).insert("inconclusive".into(), inconclusive.into());
    results.finish()
}

fn check_file(path: &Path, options: &Options) -> anyhow::Result<Outcome> {
    let scenario: Scenario = load(path, limits::SCENARIO_BYTES, str::parse)?;
    let (path, contract) = (path.display(), options.contract);
    check(&scenario, options)
        .map_err(|unfit| anyhow::anyhow!("{path}: the {contract} contract has {unfit}"))
}

fn count(results: &mut Results, path: &Path, contract: Api, outcome: Outcome) {
    let (file, name) = (path.to_string_lossy(), path.file_stem().unwrap_or_default());
    results.totals.cases += 1;
    let (style, verdict) = match outcome.faults.iter().map(|fault| fault.verdict()).min() {
        Some(Verdict::Violation) => (BAD, "fails"),
        _ if !outcome.is_exhaustive => (ODD, "inconclusive"),
        Some(Verdict::NonPortable) => (ODD, "non-portable"),
        None => (GOOD, "passes"),
    };
    for finding in outcome.findings {
        let found = Found {
            layer: Layer::Program,
            report: finding.report,
        };
        // Each file is another program, so its findings are not grouped with those of the others.
        let details = [("file".to_owned(), file.as_ref().into())]
            .into_iter()
            .collect();
        results.add_with(
            &found,
            "sim",
            &name.to_string_lossy(),
            finding.count,
            details,
        );
    }
    let covered = if outcome.is_exhaustive {
        "every schedule checked"
    } else {
        results.at_best(Exit::Inconclusive);
        "too many schedules, gave up"
    };
    results.say(format_args!(
        "{}: {style}{verdict}{style:#} under the {contract} contract ({covered} after {} state{})",
        printable(&file),
        outcome.states,
        if outcome.states == 1 { "" } else { "s" },
    ));
}
