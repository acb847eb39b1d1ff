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
    #[command(flatten)]
    devices: Choice,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let diff = Diff {
        files: &args.files,
        devices: &args.devices.ids,
    };
    diff.run(Results::new(&args.reporting)?)
}
