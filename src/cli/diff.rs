//! `inflight diff`.

use super::devices::Choice;
use inflight_differential_commands::diff::Diff;
use inflight_results::{Exit, Reporting, Results};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inflight diff                              the built-in suite on every device
  inflight diff --device cuda:0 bug.flight   your scenario on one device
  inflight diff finish-after-flush           one built-in scenario")]
pub struct Args {
    /// Scenario files, or names of built-in scenarios [default: the built-in suite]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run each scenario up to N times, for a fault that is rare
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), default_value = "1")]
    repeat: u64,
    /// Save the history of every run, not only of those with findings
    #[arg(long, requires = "out")]
    all_histories: bool,
    /// Print the table of scenarios against devices
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    devices: Choice,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let diff = Diff {
        files: &args.files,
        devices: &args.devices.ids,
        repeat: args.repeat,
        saves_all_histories: args.all_histories,
        is_verbose: args.verbose,
    };
    diff.run(Results::new(&args.reporting)?)
}
