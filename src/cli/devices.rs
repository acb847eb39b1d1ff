//! `inflight devices`, and the `--device` option.

use inflight_results::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Choice {
    /// A device that `inflight devices` lists, or `sim` for every simulator; may repeat [default: all]
    #[arg(long = "device", value_name = "ID")]
    pub ids: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    inflight_differential_commands::devices::list(args.json)
}
