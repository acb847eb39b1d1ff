//! The campaign on one layer of one device, and how it is reported.

use crate::{
    devices::Device,
    saved::{Saved, replay_line},
};
use inflight_differential::{
    Unavailable,
    campaign::{Campaign, Cause, Symptom},
};
use inflight_report::Layer;
use inflight_results::Results;
use serde_json::json;
use std::{
    collections::{HashMap, HashSet},
    fmt,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

/// A longer scenario is left to its file, if that could be saved.
const SHOWN_LINES: usize = 40;
/// However small the budget, a target has this long to test its first dependency.
const LEAST_TIME: Duration = Duration::from_secs(10);
/// How long the end of a campaign may be put off, so that each violation has a small scenario.
const OVERTIME: Duration = Duration::from_secs(60);

pub struct FuzzTarget {
    device: Device,
    layer: Layer,
    campaign: Campaign,
    /// The cases to run.
    quota: u64,
    is_lost: bool,
    saved: HashMap<Key, (Option<PathBuf>, Saved)>,
}

/// Tells apart the causes of a campaign, and each from the case that it was shrunk from.
type Key = (u64, Symptom, bool);

fn key(cause: &Cause) -> Key {
    (cause.number, cause.symptom(), cause.is_shrunk)
}

/// What `--known` calls a cause: `fuzz`, and the ingredients that it needs.
fn name(cause: &Cause) -> String {
    let add = |name, ingredient| format!("{name}+{ingredient}");
    let needed = cause.ingredients();
    needed.map_or("fuzz-unshrunk".into(), |it| {
        it.iter().fold("fuzz".into(), add)
    })
}

impl FuzzTarget {
    pub fn new(device: Device, layer: Layer, campaign: Campaign) -> Self {
        Self {
            device,
            layer,
            campaign,
            quota: u64::MAX,
            is_lost: false,
            saved: HashMap::new(),
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn layer(&self) -> Layer {
        self.layer
    }

    pub fn campaign(&self) -> &Campaign {
        &self.campaign
    }

    pub fn limit_to(&mut self, cases: u64) {
        self.quota = cases;
    }

    fn has_tested_order(&self) -> bool {
        self.campaign.pairs().any(|(_, count)| count > 0)
    }

    /// Whether it should have another turn. Not every case tests a dependency, so the first that
    /// does is waited for, or else chance would decide whether a short campaign is a pass.
    pub fn is_open(&self, is_late: bool) -> bool {
        let is_in_budget = !is_late && self.campaign.cases() < self.quota;
        let has_proved_nothing = || self.campaign.time() < LEAST_TIME && !self.has_tested_order();
        !self.is_lost && (is_in_budget || has_proved_nothing())
    }

    pub fn advance(&mut self) -> Result<(), Unavailable> {
        let left = self.quota.saturating_sub(self.campaign.cases());
        self.campaign.advance(left.max(1))
    }

    /// Shrinks what is left for up to `time`, and violations for longer.
    pub fn conclude(
        &mut self,
        time: Duration,
        interrupted: &AtomicBool,
    ) -> Result<(), Unavailable> {
        let began = Instant::now();
        self.campaign.conclude(|case| {
            let time = if case.found.is_violation() {
                OVERTIME
            } else {
                time
            };
            began.elapsed() < time && !interrupted.load(Ordering::Relaxed)
        })
    }

    /// Why having no violation would not make this target a pass.
    pub fn doubts(&self, results: &Results) -> Vec<String> {
        // A stall that would not fail the run if a rerun had confirmed it leaves no doubt.
        let id = self.device.id.to_string();
        let would_fail = |case: &Cause| {
            case.found.is_violation() && !results.is_known(&case.found, &id, &name(case))
        };
        let mut doubts = Vec::new();
        if !self.is_lost && !self.has_tested_order() {
            doubts.push(format!("no case tested a dependency on {self}"));
        }
        if self.campaign.stalls().unexamined.iter().any(would_fail) {
            doubts.push(format!("a case stalled on {self}, and may be a hang"));
        }
        doubts
    }

    /// Saves the scenario of a case, with its finding in a comment.
    pub fn save_scenario(
        &self,
        results: &mut Results,
        prefix: &str,
        case: &Cause,
    ) -> Option<PathBuf> {
        let (rule, verdict) = (case.found.report.rule, case.found.report.verdict);
        // At the end, the comment leaves the lines where the report has them.
        let text = format!("{}# {verdict}: {rule} on {self}\n", case.scenario);
        results.save(&format!("{prefix}{}", self.stem(case)), "flight", &text)
    }

    fn stem(&self, case: &Cause) -> String {
        format!(
            "{}-{}-{}",
            case.found.report.rule, self.device.id, self.layer
        )
    }

    /// Saves each new cause at once, and the first case of each symptom that has none yet, so that
    /// they outlast any end of the process. Removes the files of those that have been replaced.
    pub fn take_news(&mut self, results: &mut Results, advanced: Result<(), Unavailable>) {
        let causes = self.campaign.causes();
        let mut symptoms: HashSet<_> = causes.iter().map(Cause::symptom).collect();
        let waiting = (self.campaign.waiting()).filter(|case| symptoms.insert(case.symptom()));
        let mut stale = std::mem::take(&mut self.saved);
        for cause in causes.iter().chain(waiting) {
            let saved = stale.remove(&key(cause)).unwrap_or_else(|| {
                let (found, history) = (&cause.found, cause.history.as_deref());
                let stem = self.stem(cause);
                let saved = Saved::new(
                    results,
                    &stem,
                    &self.device,
                    found,
                    &cause.scenario,
                    history,
                );
                let prefix = if cause.is_shrunk { "" } else { "unshrunk-" };
                let scenario = self.save_scenario(results, prefix, cause);
                if cause.is_shrunk {
                    results.say(format_args!("found {} on {self}", found.report.rule));
                }
                (scenario, saved)
            });
            self.saved.insert(key(cause), saved);
        }
        for (scenario, saved) in stale.into_values() {
            let reproducer = saved.reproducer.map(|(path, _)| path);
            for path in [scenario, saved.history, reproducer].into_iter().flatten() {
                // Another campaign may have had the same file, and removed it first.
                _ = std::fs::remove_file(path);
            }
        }
        if let Err(error) = advanced
            && !std::mem::replace(&mut self.is_lost, true)
        {
            results.fail(format_args!("{self} cannot be used: {error}"));
        }
    }

    /// Adds the causes to the findings.
    pub fn report(&self, results: &mut Results) {
        let path = |path: Option<&PathBuf>| json!(path.map(|path| path.to_string_lossy()));
        for cause in self.campaign.causes() {
            let (scenario, saved) = &self.saved[&key(cause)];
            let mut found = cause.found.clone();
            found
                .report
                .next
                .extend(self.next_steps(cause, scenario.as_ref(), saved));
            let details = [
                ("rate", json!(cause.rate)),
                ("steps", cause.scenario.steps.len().into()),
                ("text", cause.scenario.to_string().into()),
                ("scenario", path(scenario.as_ref())),
                ("history", path(saved.history.as_ref())),
                (
                    "reproducer",
                    path(saved.reproducer.as_ref().map(|it| &it.0)),
                ),
            ];
            let details = details.into_iter().map(|(key, value)| (key.into(), value));
            let (id, count) = (self.device.id.to_string(), cause.count as usize);
            results.add_with(&found, &id, &name(cause), count, details.collect());
        }
    }

    /// The lines that end a cause's report.
    fn next_steps(&self, cause: &Cause, scenario: Option<&PathBuf>, saved: &Saved) -> Vec<String> {
        let (text, mut lines) = (cause.scenario.to_string(), Vec::new());
        if text.lines().count() <= SHOWN_LINES || scenario.is_none() {
            // The first line only states the format's version.
            let numbered = (1..).zip(text.lines()).skip(1);
            lines.extend(numbered.map(|(number, line)| format!("{number:3}  {line}")));
            lines.push(String::new());
        }
        let reruns = match cause.rate.runs {
            0 => String::new(),
            _ => format!(", and {} of this scenario", cause.rate),
        };
        let (count, cases) = (cause.count, self.campaign.cases());
        lines.push(format!("rate: {count} of {cases} cases{reruns}"));
        lines.extend(saved.lines(&cause.found));
        lines.extend(scenario.map(|path| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            replay_line(self.device.id, &path.to_string_lossy())
        }));
        lines
    }
}

impl fmt::Display for FuzzTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.device.id, self.layer)
    }
}
