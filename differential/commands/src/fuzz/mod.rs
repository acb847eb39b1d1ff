//! `inflight fuzz`.

mod budget;
mod summary;
mod target;

pub use budget::Limit;

use crate::{
    counts::{Counts, counted},
    devices::Inventory,
    worker,
};
use budget::Budget;
use indicatif::{ProgressBar, ProgressStyle};
use inflight_differential::campaign::{Campaign, Shard};
use inflight_results::{Exit, Results};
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
use target::FuzzTarget;

/// Where findings go without `--out`. It is made only if there is one.
const DEFAULT_FOLDER: &str = "inflight-out";
const BAR_STEPS: u64 = 1000;

/// What `inflight fuzz` was asked to do.
pub struct Fuzz<'a> {
    /// When to stop.
    pub limit: Limit,
    /// The seed of all cases. Without it a new one is drawn.
    pub seed: Option<u64>,
    /// Which of the cases to run.
    pub shard: Shard,
    /// The ids of the devices. None means all.
    pub devices: &'a [String],
    /// Whether to say what each layer exercised, and to save the stalls that passed on a rerun.
    pub is_verbose: bool,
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

impl Fuzz<'_> {
    /// Runs a campaign on both layers of each device.
    pub fn run(&self, mut results: Results) -> anyhow::Result<Exit> {
        results.save_by_default_in(DEFAULT_FOLDER);
        let inventory = Inventory::chosen(self.devices)?;
        // Short enough to type, and for a JSON reader that keeps numbers as doubles.
        let seed = (self.seed).unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
        let interrupted = interruption()?;
        results.say(format_args!("seed {seed}"));

        let mut targets = Vec::new();
        for device in &inventory.devices {
            for (id, layer) in worker::LAYERS.map(|layer| (device.id, layer)) {
                match worker::harness(id, layer) {
                    Ok(harness) => {
                        let campaign = Campaign::new(harness, seed).shard(self.shard);
                        targets.push(FuzzTarget::new(device.clone(), layer, campaign));
                    }
                    Err(why) => results.fail(format_args!("{id} ({layer}) cannot be used: {why}")),
                }
            }
        }
        self.search(&mut targets, &interrupted, &mut results)?;

        let (mut lines, mut all) = (Vec::new(), Counts::default());
        for layers in targets.chunk_by(|a, b| a.device().id == b.device().id) {
            let mut counts = Counts::default();
            for target in layers {
                counts += target.report(&mut results);
                results.totals.cases += target.campaign().cases() as usize;
            }
            lines.push(summary::line(layers, counts));
            all += counts;
        }
        for target in &targets {
            summary::print_details(target, self.is_verbose, &mut results);
        }
        lines.iter().for_each(|line| results.say(line));
        inventory.missing.iter().for_each(|api| results.say(api));
        if lines.len() > 1 {
            let cases = counted(results.totals.cases as u64, "case");
            results.say(format_args!("{cases}{}: {all}", inventory.caveat()));
        }
        let was_interrupted = interrupted.load(Ordering::Relaxed);
        let mut doubts = Vec::from_iter(targets.iter().flat_map(|it| it.doubts(&results)));
        doubts.extend(was_interrupted.then(|| "the campaign was interrupted".into()));
        for doubt in &doubts {
            results.say(format_args!("inconclusive: {doubt}"));
            results.at_best(Exit::Inconclusive);
        }
        results.extend(json!(inventory));
        results.extend(json!({
            "seed": seed,
            "interrupted": was_interrupted,
            "inconclusive": doubts,
            "coverage": Vec::from_iter(targets.iter().map(summary::json)),
        }));
        results.finish()
    }

    /// Gives the targets their turns until the budget is spent, and lets each finish its shrinking.
    fn search(
        &self,
        targets: &mut [FuzzTarget],
        interrupted: &AtomicBool,
        results: &mut Results,
    ) -> anyhow::Result<()> {
        let budget = Budget::start(self.limit, targets, self.shard);
        let style = ProgressStyle::with_template("{spinner} {elapsed:>4} [{bar:30}] {wide_msg}")?;
        let bar = ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        while !interrupted.load(Ordering::Relaxed)
            && let Some(target) = budget.next(targets)
        {
            let advanced = target.advance();
            bar.suspend(|| target.take_news(results, advanced));
            let campaigns = || targets.iter().map(FuzzTarget::campaign);
            let cases: u64 = campaigns().map(Campaign::cases).sum();
            let causes: usize = campaigns().map(|campaign| campaign.causes().len()).sum();
            bar.set_position((budget.share_used(cases, self.shard) * BAR_STEPS as f64) as u64);
            bar.set_message(format!("{cases} cases, {causes} found"));
        }
        bar.set_message("shrinking");
        for target in targets {
            let concluded = target.conclude(budget.time_to_conclude(), interrupted);
            bar.suspend(|| target.take_news(results, concluded));
        }
        bar.finish_and_clear();
        Ok(())
    }
}
