//! What a campaign covered.

use super::target::FuzzTarget;
use indexmap::IndexMap;
use inflight_report::printable;
use inflight_results::Results;
use serde_json::{Value, json};

/// More that was not exercised is left to `--json`.
const SHOWN_GAPS: usize = 6;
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

/// Saves the stalls that it shows, since any of them may be a rare hang.
pub fn print(target: &FuzzTarget, results: &mut Results) {
    let (id, layer) = (target.device().id.to_string(), target.layer().to_string());
    let (campaign, counts) = (target.campaign(), counts(target));
    let (cases, stalls) = (campaign.cases(), campaign.stalls());
    let rate = cases as f64 / campaign.time().as_secs_f64().max(1e-9);
    let [rules, pairs] = counts.each_ref().map(|counts| {
        let exercised = counts.values().filter(|count| **count > 0).count();
        format!("{exercised} of {}", counts.len())
    });
    results.say(format_args!(
        "{id:15} {layer:8} {cases:>9} cases {rate:>7.0}/s   exercised {rules} rules, {pairs} pairs"
    ));
    let gaps = counts.iter().flatten().filter(|(_, count)| **count == 0);
    let gaps: Vec<&str> = gaps.map(|(name, _)| &**name).collect();
    let (shown, rest) = gaps.split_at(gaps.len().min(SHOWN_GAPS));
    if cases > 0 && !shown.is_empty() {
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(" and {} more", rest.len())
        };
        results.say(format_args!("  not exercised: {}{more}", shown.join(", ")));
    }
    for (stalled, fate) in [
        (&stalls.passed, "passed when run again with more patience"),
        (&stalls.unexamined, "there was no time for a rerun"),
    ] {
        if !stalled.is_empty() {
            results.say(format_args!("  {} stalled, and {fate}:", stalled.len()));
        }
        for case in stalled.iter().take(SHOWN_STALLS) {
            let path = target.save_scenario(results, "stalled-", case);
            let file = path.map_or(String::new(), |path| format!(" in {}", path.display()));
            results.say(format_args!(
                "    {}{}",
                case.found.report.summary,
                printable(&file)
            ));
        }
    }
}
