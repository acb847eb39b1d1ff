//! What a campaign covered.

use super::target::FuzzTarget;
use crate::counts::{self, counted};
use indexmap::IndexMap;
use inflight_report::printable;
use inflight_results::Results;
use serde_json::{Value, json};

/// More stalls of one kind are only counted.
const SHOWN_STALLS: usize = 3;

/// Rules or pairs, each with the number of cases that exercised it.
type Counts = IndexMap<String, u64>;

fn counts(target: &FuzzTarget) -> [Counts; 2] {
    fn named(counts: impl Iterator<Item = (impl ToString, u64)>) -> Counts {
        Counts::from_iter(counts.map(|(what, count)| (what.to_string(), count)))
    }
    [
        named(target.campaign().rules()),
        named(target.campaign().pairs()),
    ]
}

pub fn json(target: &FuzzTarget) -> Value {
    let (campaign, [rules, pairs]) = (target.campaign(), counts(target));
    let stalls = campaign.stalls();
    json!({
        "device": target.device().id.to_string(),
        "layer": target.layer(),
        "cases": campaign.cases(),
        "seconds": campaign.time().as_secs_f64(),
        "stalls": { "passed": stalls.passed.len(), "unexamined": stalls.unexamined.len() },
        "rules": rules,
        "pairs": pairs,
    })
}

/// Such as `20 of 21 rules, 70 of 72 pairs`.
fn exercised(counts: &[Counts; 2]) -> String {
    let [rules, pairs] = counts.each_ref().map(|counts| {
        let exercised = counts.values().filter(|count| **count > 0).count();
        format!("{exercised} of {}", counts.len())
    });
    format!("{rules} rules, {pairs} pairs")
}

/// The line of one device. Its coverage is that of the first of its layers, the bare driver.
pub fn line(layers: &[FuzzTarget], findings: counts::Counts) -> String {
    let cases = layers.iter().map(|layer| layer.campaign().cases()).sum();
    let (cases, exercised) = (counted(cases, "case"), exercised(&counts(&layers[0])));
    (layers[0].device()).line(&format!("{cases} ({exercised}): {findings}, on "))
}

/// Names and saves the stalls that there was no time to rerun, since any of them may be a hang.
/// With `is_verbose` it adds the coverage, and the stalls that passed on a rerun.
pub fn print_details(target: &FuzzTarget, is_verbose: bool, results: &mut Results) {
    let (campaign, counts) = (target.campaign(), counts(target));
    let (cases, stalls) = (campaign.cases(), campaign.stalls());
    let mut stalled = vec![(&stalls.unexamined, "there was no time for a rerun")];
    if is_verbose {
        let (rate, exercised) = (
            cases as f64 / campaign.time().as_secs_f64(),
            exercised(&counts),
        );
        results.say(format_args!(
            "{target}: {cases} cases, {rate:.0} a second, exercised {exercised}"
        ));
        let gaps = counts.iter().flatten().filter(|(_, count)| **count == 0);
        let gaps: Vec<&str> = gaps.map(|(name, _)| &**name).collect();
        if !gaps.is_empty() {
            results.say(format_args!("  not exercised: {}", gaps.join(", ")));
        }
        stalled.push((&stalls.passed, "passed when run again with more patience"));
    }
    for (cases, fate) in stalled.into_iter().filter(|(cases, _)| !cases.is_empty()) {
        results.say(format_args!(
            "{target}: {} stalled, and {fate}:",
            cases.len()
        ));
        for case in cases.iter().take(SHOWN_STALLS) {
            let path = target.save(results, "stalled-", case).scenario;
            let file = path.map_or(String::new(), |path| format!(" in {}", path.display()));
            results.say(format_args!(
                "    {}{}",
                case.found.report.summary,
                printable(&file)
            ));
        }
    }
}
