//! `inflight fuzz`.

mod lane;
mod limit;
mod summary;

use super::{Exit, devices::Choice, worker};
use indicatif::{ProgressBar, ProgressStyle};
use inflight_differential::campaign::{Campaign, Shard};
use inflight_results::{Reporting, Results};
use lane::Lane;
use limit::{Budget, Limit, shard};
use serde_json::json;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};
use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use summary::Summary;

/// Where findings go without `--out`. It is made only if there is one.
const DEFAULT_FOLDER: &str = "inflight-out";
const BAR_STEPS: u64 = 1000;

#[derive(clap::Args)]
#[command(
    after_help = "Without --out, findings go to ./inflight-out. Ctrl-C ends a campaign and keeps what it found."
)]
pub struct Args {
    #[command(flatten)]
    limit: Limit,
    /// The seed that all cases come from [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run only the Ith of N parts of the cases; count from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = shard, default_value = "1/1")]
    shard: Shard,
    #[command(flatten)]
    devices: Choice,
    #[command(flatten)]
    reporting: Reporting,
}

/// A flag that the first Ctrl-C, or a scheduler's request to end, sets. A second ends the process.
fn interruption() -> std::io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(SIGINT, interrupted.clone())?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut results = Results::new(&args.reporting)?;
    results.save_by_default_in(DEFAULT_FOLDER);
    let inventory = args.devices.find()?;
    // Short enough to type, and for a JSON reader that keeps numbers as doubles.
    let seed = args
        .seed
        .unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
    let interrupted = interruption()?;
    results.say(format_args!("{inventory}\n\nseed {seed}\n"));

    let mut lanes = Vec::new();
    for device in &inventory.devices {
        for layer in worker::LAYERS {
            match worker::rig(device.id, layer) {
                Ok(rig) => {
                    let campaign = Campaign::new(rig, seed)
                        .shard(args.shard)
                        .interrupted_by(interrupted.clone());
                    lanes.push(Lane::new(device.clone(), layer, campaign));
                }
                Err(error) => results.fail(format_args!(
                    "{} ({layer}) cannot be used: {error}",
                    device.id
                )),
            }
        }
    }

    let budget = args.limit.start(&mut lanes, args.shard);
    search(&mut lanes, &budget, &interrupted, &mut results)?;

    for lane in &lanes {
        lane.report(&mut results);
    }
    let mut coverage = Vec::new();
    for lane in &lanes {
        let summary = Summary::new(lane, &mut results);
        results.say(&summary);
        coverage.push(summary.json());
        results.totals.cases += lane.campaign.cases() as usize;
    }
    let was_interrupted = interrupted.load(Ordering::Relaxed);
    let usable = lanes.iter().filter(|lane| !lane.is_lost);
    let mut doubts = Vec::from_iter(usable.flat_map(|lane| lane.doubts(&results)));
    doubts.extend(was_interrupted.then(|| "the campaign was interrupted".into()));
    results.say(format_args!(
        "\n{} cases{}: {}",
        results.totals.cases,
        inventory.caveat(),
        results.verdicts()
    ));
    for doubt in &doubts {
        results.say(format_args!("inconclusive: {doubt}"));
        results.at_best(Exit::Inconclusive);
    }
    results.extend(json!(inventory));
    results.extend(json!({
        "seed": seed,
        "interrupted": was_interrupted,
        "inconclusive": doubts,
        "coverage": coverage,
    }));
    results.finish()
}

/// Gives the lanes their turns until the budget is spent, and then lets each finish its shrinking.
fn search(
    lanes: &mut [Lane],
    budget: &Budget,
    interrupted: &AtomicBool,
    results: &mut Results,
) -> anyhow::Result<()> {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>4} [{bar:30}] {wide_msg}")?
        .progress_chars("=> ");
    let bar = ProgressBar::new(BAR_STEPS).with_style(style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    while !interrupted.load(Ordering::Relaxed)
        && let Some(lane) = budget.next(lanes)
    {
        let advanced = lane.advance();
        bar.suspend(|| lane.take_news(results, advanced));
        let cases: u64 = lanes.iter().map(|lane| lane.campaign.cases()).sum();
        let causes: usize = lanes.iter().map(|lane| lane.campaign.causes().len()).sum();
        bar.set_position((budget.share_used(lanes) * BAR_STEPS as f64) as u64);
        bar.set_message(format!("{cases} cases, {causes} found"));
    }
    bar.set_message("shrinking");
    for lane in lanes {
        let concluded = lane.campaign.conclude(budget.time_to_conclude());
        bar.suspend(|| lane.take_news(results, concluded));
    }
    bar.finish_and_clear();
    Ok(())
}
