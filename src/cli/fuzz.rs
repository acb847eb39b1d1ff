//! `inflight fuzz`.

use super::devices::Choice;
use inflight_differential::campaign::Shard;
use inflight_differential_commands::fuzz::{Fuzz, Limit};
use inflight_results::{Exit, Reporting, Results};
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    after_help = "Without --out, findings go to ./inflight-out. Ctrl-C ends a campaign and keeps what it found."
)]
pub struct Args {
    /// Start no new case after this many seconds; shrinking what was found can take longer
    #[arg(long, value_name = "N", value_parser = seconds, default_value = "30")]
    seconds: Duration,
    /// Stop after this many cases over all devices, layers and shards, or once each has tested a dependency if that is later
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "seconds")]
    cases: Option<u64>,
    /// The seed that all cases come from [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run only the Ith of N parts of the cases; count from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = shard, default_value = "1/1")]
    shard: Shard,
    /// Say what each layer exercised, and save the cases that stalled once
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    devices: Choice,
    #[command(flatten)]
    reporting: Reporting,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|seconds| !seconds.is_zero())
        .ok_or("expected a number of seconds above 0")
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let parts = text.split_once('/');
    let shard = parts.and_then(|(index, count)| {
        Some(Shard {
            index: index.parse().ok()?,
            count: count.parse().ok()?,
        })
    });
    shard
        .filter(|shard| shard.index <= shard.count.get())
        .ok_or("expected I/N, such as 2/8, with I no more than N")
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let fuzz = Fuzz {
        limit: args.cases.map_or(Limit::Time(args.seconds), Limit::Cases),
        seed: args.seed,
        shard: args.shard,
        devices: &args.devices.ids,
        is_verbose: args.verbose,
    };
    fuzz.run(Results::new(&args.reporting)?)
}
