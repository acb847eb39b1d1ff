//! The campaign on one layer of one device, and how it is reported.

use crate::cli::{devices::Device, diff::replay_line};
use inflight_differential::{
    Unavailable,
    campaign::{Campaign, Cause},
};
use inflight_model::{Rule, Verdict};
use inflight_report::Layer;
use inflight_results::Results;
use serde_json::json;
use std::{collections::HashMap, fmt, path::PathBuf, time::Duration};

/// A longer scenario is left to its file, if that could be saved.
const SHOWN_LINES: usize = 40;
/// However small the budget, a lane has this long to test its first dependency.
const LEAST_TIME: Duration = Duration::from_secs(10);

pub struct Lane {
    pub device: Device,
    pub layer: Layer,
    pub campaign: Campaign,
    /// The cases to run.
    pub quota: u64,
    pub is_lost: bool,
    /// For each cause.
    saved: Vec<Saved>,
    /// Each broken rule that has been seen, with the file of its first case until a cause is saved.
    stand_ins: HashMap<(Rule, Verdict), Option<PathBuf>>,
}

struct Saved {
    scenario: Option<PathBuf>,
    history: Option<PathBuf>,
    reproducer: Option<(PathBuf, String)>,
}

/// What `--known` calls a cause: `fuzz`, and the ingredients that it needs.
fn name(cause: &Cause) -> String {
    let add = |name, ingredient| format!("{name}+{ingredient}");
    cause
        .ingredients()
        .map_or("fuzz-unshrunk".into(), |needed| {
            needed.iter().fold("fuzz".into(), add)
        })
}

impl Lane {
    pub fn new(device: Device, layer: Layer, campaign: Campaign) -> Self {
        Self {
            device,
            layer,
            campaign,
            quota: u64::MAX,
            is_lost: false,
            saved: Vec::new(),
            stand_ins: HashMap::new(),
        }
    }

    pub fn has_tested_order(&self) -> bool {
        self.campaign.pairs().any(|(_, count)| count > 0)
    }

    /// Whether it should have another turn. Not every case tests a dependency, so the first that
    /// does is waited for, or else chance would decide whether a short campaign is a pass.
    pub fn is_open(&self, is_late: bool) -> bool {
        let is_in_budget = !is_late && self.campaign.cases() < self.quota;
        let is_owed = || self.campaign.time() < LEAST_TIME && !self.has_tested_order();
        !self.is_lost && (is_in_budget || is_owed())
    }

    pub fn advance(&mut self) -> Result<(), Unavailable> {
        let left = self.quota.saturating_sub(self.campaign.cases());
        self.campaign.advance(left.max(1))
    }

    /// Why having no violation would not make this lane a pass.
    pub fn doubts(&self, results: &Results) -> Vec<String> {
        // A stall that would not fail the run if a rerun had confirmed it leaves no doubt.
        let id = self.device.id.to_string();
        let would_fail = |case: &Cause| {
            case.found.is_violation() && !results.is_known(&case.found, &id, &name(case))
        };
        let mut doubts = Vec::new();
        if !self.has_tested_order() {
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
        let (rule, verdict) = case.kind();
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

    /// Saves each new cause at once, and the first case of a rule that has none yet, so that they
    /// outlast any end of the process.
    pub fn take_news(&mut self, results: &mut Results, advanced: Result<(), Unavailable>) {
        for cause in &self.campaign.causes()[self.saved.len()..] {
            let (stem, scenario) = (self.stem(cause), self.save_scenario(results, "", cause));
            let stand_in = self.stand_ins.entry(cause.kind()).or_default();
            if let Some(path) = stand_in.take_if(|_| scenario.is_some()) {
                // Another campaign may have had the same file, and removed it first.
                _ = std::fs::remove_file(path);
            }
            let history = cause.history.as_ref();
            self.saved.push(Saved {
                scenario,
                history: history.and_then(|history| results.save(&stem, "jsonl", history)),
                reproducer: crate::cli::reproducer::save_reproducer(
                    results,
                    &stem,
                    &cause.scenario,
                    &self.device,
                    &cause.found,
                ),
            });
            results.say(format_args!("found {} on {self}", cause.found.report.rule));
        }
        for case in self.campaign.waiting() {
            if !self.stand_ins.contains_key(&case.kind()) {
                let path = self.save_scenario(results, "unshrunk-", case);
                self.stand_ins.insert(case.kind(), path);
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
        for (cause, saved) in self.campaign.causes().iter().zip(&self.saved) {
            let mut found = cause.found.clone();
            found.report.next.extend(self.next_steps(cause, saved));
            let details = [
                ("rate", json!(cause.rate)),
                ("steps", cause.scenario.steps.len().into()),
                ("text", cause.scenario.to_string().into()),
                ("scenario", path(saved.scenario.as_ref())),
                ("history", path(saved.history.as_ref())),
                (
                    "reproducer",
                    path(saved.reproducer.as_ref().map(|(path, _)| path)),
                ),
            ];
            let details = details.into_iter().map(|(key, value)| (key.into(), value));
            let (id, count) = (self.device.id.to_string(), cause.count as usize);
            results.add_with(&found, &id, &name(cause), count, details.collect());
        }
    }

    /// The lines that end a cause's report.
    fn next_steps(&self, cause: &Cause, saved: &Saved) -> Vec<String> {
        let (text, mut lines) = (cause.scenario.to_string(), Vec::new());
        if text.lines().count() <= SHOWN_LINES || saved.scenario.is_none() {
            // The first line only states the format's version.
            let numbered = (1..).zip(text.lines()).skip(1);
            lines.extend(numbered.map(|(number, line)| format!("{number:3}  {line}")));
            lines.push(String::new());
        }
        let reruns = match cause.rate.runs {
            0 => String::new(),
            _ => format!(", and {} of this scenario", cause.rate),
        };
        lines.push(format!(
            "rate: {} of {} cases{reruns}",
            cause.count,
            self.campaign.cases()
        ));
        lines.extend(self.campaign.root_of(cause).map(|root| {
            let (rule, name) = (root.found.report.rule, name(root));
            format!("this may be the same fault as {rule} in {name}")
        }));
        lines.extend((saved.history.iter()).map(|path| format!("history: {}", path.display())));
        lines.extend((saved.reproducer.iter()).map(|(_, build)| format!("reproducer: {build}")));
        lines.extend(saved.scenario.iter().map(|path| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            replay_line(self.device.id, &path.to_string_lossy())
        }));
        lines
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.device.id, self.layer)
    }
}
