//! `inflight diff`.

mod attempts;
mod table;

use crate::{
    devices::{Device, Inventory},
    saved::{Saved, replay_line},
    worker::LAYERS,
};
use anyhow::Context;
use attempts::Attempts;
use inflight_differential::{Attempt, Case, Outcome, Trial, suite};
use inflight_model::limits;
use inflight_report::Layer;
use inflight_results::{Exit, Results, load};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::LazyLock,
};
use table::Table;

static SUITE: LazyLock<Vec<Case>> = LazyLock::new(suite);

/// What `inflight diff` was asked to do.
pub struct Diff<'a> {
    /// Scenario files, or names of built-in scenarios. None means the whole suite.
    pub files: &'a [PathBuf],
    /// The ids of the devices. None means all.
    pub devices: &'a [String],
}

impl Diff<'_> {
    /// Runs each scenario on both layers of each device.
    pub fn run(&self, results: Results) -> anyhow::Result<Exit> {
        let is_suite = self.files.is_empty();
        let cases: Vec<Case> = if is_suite {
            SUITE.clone()
        } else {
            (self.files.iter().map(|path| case(path))).collect::<Result<_, _>>()?
        };
        let inventory = Inventory::chosen(self.devices)?;
        results.say(format_args!("{inventory}\n"));

        let trial = Trial {
            keeps_history: results.is_saving(),
            ..Trial::default()
        };
        let mut ahead = if is_suite {
            attempts::side_by_side(&inventory.devices, &cases, trial)
        } else {
            HashMap::new()
        };
        let mut comparison = Comparison {
            cases: &cases,
            results,
            table: Table::new(cases.iter().map(Case::name)),
            was_tried: vec![false; cases.len()],
            rows: Vec::new(),
        };
        for device in &inventory.devices {
            let words = LAYERS.map(|layer| {
                let attempts = (ahead.remove(&(device.id, layer)))
                    .unwrap_or_else(|| attempts::in_turn(device.id, layer, &cases, trial));
                comparison.add(device, layer, attempts)
            });
            comparison.table.add_column(device.id, words);
        }

        let mut results = comparison.results;
        let (runs, all) = (results.totals.cases, comparison.rows.len());
        results.say(comparison.table);
        results.say(format_args!(
            "{runs} run{} and {} skipped{}: {}",
            if runs == 1 { "" } else { "s" },
            all - runs,
            inventory.caveat(),
            results.verdicts()
        ));
        // The suite has scenarios for every API, but a file that ran nowhere has proved nothing.
        for (case, was_tried) in cases.iter().zip(comparison.was_tried) {
            if !was_tried && !is_suite {
                results.fail(format_args!("no chosen device can run {}", case.origin()));
            }
        }
        results.extend(json!(inventory));
        results.extend(json!({ "results": comparison.rows }));
        results.finish()
    }
}

/// The scenario in a file or, if there is no such file, the built-in one of that name.
fn case(path: &Path) -> anyhow::Result<Case> {
    let is_bare_name = path.extension().is_none() && path.components().count() == 1;
    if is_bare_name && !path.exists() {
        let built_in = SUITE.iter().find(|case| path.as_os_str() == case.origin());
        return built_in.cloned().with_context(|| {
            let name = path.display();
            format!("{name}: no such file, nor a scenario that `inflight diff --device sim` lists")
        });
    }
    load(path, limits::SCENARIO_BYTES, |text| {
        Case::new(&path.to_string_lossy(), text)
    })
}

/// What the attempts so far have come to.
struct Comparison<'a, 'r> {
    cases: &'a [Case],
    results: Results<'r>,
    table: Table,
    /// For each case, whether some device's contract covered it.
    was_tried: Vec<bool>,
    /// The `results` of `--json`.
    rows: Vec<Value>,
}

impl Comparison<'_, '_> {
    /// Takes in the attempts on one layer of a device, and gives each case's word in the table.
    fn add(&mut self, device: &Device, layer: Layer, attempts: Attempts) -> Vec<String> {
        let (id, mut words, mut is_lost) = (device.id.to_string(), Vec::new(), false);
        for ((at, case), attempt) in self.cases.iter().enumerate().zip(attempts) {
            let outcome = match attempt {
                Ok(attempt) => self.report(case, device, layer, attempt),
                Err(error) => {
                    if !std::mem::replace(&mut is_lost, true) {
                        (self.results).fail(format_args!("{id} ({layer}) cannot be used: {error}"));
                    }
                    Outcome::CutShort("the device cannot be used".into())
                }
            };
            let (findings, skipped) = (outcome.findings(), outcome.why_not_run());
            self.was_tried[at] |= !matches!(outcome, Outcome::Skipped(_));
            self.results.totals.cases += usize::from(skipped.is_none());
            let mut violations = findings.iter().filter(|found| found.is_violation());
            let is_known = violations.all(|found| self.results.is_known(found, &id, case.name()));
            words.push(self.table.word(&outcome, is_known));
            self.rows.push(json!({
                "scenario": case.name(),
                "device": id,
                "layer": layer,
                "skipped": skipped,
                "rules": Vec::from_iter(findings.iter().map(|found| found.report.rule)),
            }));
        }
        words
    }

    /// Saves an attempt's history and reports its findings.
    fn report(&mut self, case: &Case, device: &Device, layer: Layer, attempt: Attempt) -> Outcome {
        let (results, name, id) = (&mut self.results, case.name(), device.id);
        let (stem, history) = (format!("{name}-{id}-{layer}"), attempt.history.as_deref());
        if let Some(history) = history {
            results.save(&stem, "jsonl", history);
        }
        match &attempt.outcome {
            Outcome::CutShort(reason) => {
                results.fail(format_args!(
                    "{name} was cut short on {id} ({layer}): {reason}"
                ));
            }
            Outcome::Ran(findings) if findings.is_empty() && attempt.stalled => {
                results.say(format_args!(
                    "note: {name} stalled on {id} ({layer}), and passed when it was run again"
                ))
            }
            Outcome::Skipped(_) | Outcome::Ran(_) => {}
        }
        for mut found in attempt.outcome.findings().iter().cloned() {
            let saved = Saved::new(results, &stem, device, &found, case.scenario(), history);
            found.report.next.extend(saved.lines(&found));
            found
                .report
                .next
                .push(replayable(results, case).map_or_else(
                    || "to get a scenario to replay, add `--out DIR`".into(),
                    |scenario| replay_line(id, &scenario),
                ));
            results.add(&found, &id.to_string(), name, 1);
        }
        attempt.outcome
    }
}

/// What names a case on a command line, in any folder.
fn replayable(results: &mut Results, case: &Case) -> Option<String> {
    let path = Path::new(case.origin());
    if SUITE
        .iter()
        .any(|own| (own.origin(), own.text()) == (case.origin(), case.text()))
    {
        return Some(case.origin().into());
    }
    // A pipe cannot be read twice, and a report cannot show every name as it is.
    let pasteable = |path: &Path| {
        let path = path.canonicalize().ok().filter(|path| path.is_file())?;
        Some(path.to_str()?.to_owned()).filter(|path| !path.contains(char::is_control))
    };
    pasteable(path).or_else(|| pasteable(&results.save(case.name(), "flight", case.text())?))
}
