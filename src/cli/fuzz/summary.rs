//! What a campaign covered.

use super::lane::Lane;
use inflight_differential::campaign::Cause;
use inflight_report::printable;
use inflight_results::Results;
use serde_json::{Map, Value, json};
use std::{fmt, path::PathBuf};

/// More that was not exercised is left to `--json`.
const SHOWN_GAPS: usize = 6;
/// More stalls of one fate are only counted.
const SHOWN_STALLS: usize = 3;

/// Cases that stalled and are not findings.
struct Stalled<'a> {
    count: u64,
    /// The first few, each with the file that its scenario was saved in.
    shown: Vec<(&'a Cause, Option<PathBuf>)>,
}

/// The last words on one lane.
pub struct Summary<'a> {
    lane: &'a Lane,
    /// The rules and the pairs, each with the number of cases that exercised it.
    counts: [(&'static str, Vec<(String, u64)>); 2],
    passed: Stalled<'a>,
    unexamined: Stalled<'a>,
}

fn named(counts: impl Iterator<Item = (impl ToString, u64)>) -> Vec<(String, u64)> {
    Vec::from_iter(counts.map(|(what, count)| (what.to_string(), count)))
}

impl<'a> Summary<'a> {
    /// Saves the stalls that it shows, since any of them may be a rare hang.
    pub fn new(lane: &'a Lane, results: &mut Results) -> Self {
        let (campaign, stalls) = (&lane.campaign, lane.campaign.stalls());
        let [passed, unexamined] = [&stalls.passed, &stalls.unexamined].map(|cases| Stalled {
            count: cases.iter().map(|case| case.count).sum(),
            shown: (cases.iter().take(SHOWN_STALLS))
                .map(|case| (case, lane.save_scenario(results, "stalled-", case)))
                .collect(),
        });
        Self {
            lane,
            counts: [
                ("rules", named(campaign.rules())),
                ("pairs", named(campaign.pairs())),
            ],
            passed,
            unexamined,
        }
    }

    pub fn json(&self) -> Value {
        let Lane {
            device,
            layer,
            campaign,
            ..
        } = self.lane;
        let mut object = json!({
            "device": device.id.to_string(),
            "layer": layer,
            "cases": campaign.cases(),
            "seconds": campaign.time().as_secs_f64(),
            "stalls": { "passed": self.passed.count, "unexamined": self.unexamined.count },
        });
        for (key, counts) in &self.counts {
            let counts = counts
                .iter()
                .map(|(name, count)| (name.clone(), json!(count)));
            object[key] = Map::from_iter(counts).into();
        }
        object
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Lane {
            device,
            layer,
            campaign,
            ..
        } = self.lane;
        let (id, layer, cases) = (device.id.to_string(), layer.to_string(), campaign.cases());
        let rate = cases as f64 / campaign.time().as_secs_f64().max(1e-9);
        write!(
            f,
            "{id:15} {layer:8} {cases:>9} cases {rate:>7.0}/s   exercised"
        )?;
        for ((what, counts), joint) in self.counts.iter().zip(["", ","]) {
            let exercised = counts.iter().filter(|(_, count)| *count > 0).count();
            write!(f, "{joint} {exercised} of {} {what}", counts.len())?;
        }
        let counts = self.counts.iter().flat_map(|(_, counts)| counts);
        let gaps = counts.filter(|(_, count)| cases > 0 && *count == 0);
        let gaps: Vec<&str> = gaps.map(|(name, _)| &**name).collect();
        let (shown, rest) = gaps.split_at(gaps.len().min(SHOWN_GAPS));
        if !shown.is_empty() {
            write!(f, "\n  not exercised: {}", shown.join(", "))?;
        }
        if !rest.is_empty() {
            write!(f, " and {} more", rest.len())?;
        }
        for (Stalled { count, shown }, fate) in [
            (&self.passed, "passed when run again with more patience"),
            (&self.unexamined, "there was no time for a rerun"),
        ] {
            if *count > 0 {
                write!(f, "\n  {count} stalled, and {fate}:")?;
            }
            for (case, path) in shown {
                let file =
                    (path.as_ref()).map_or(String::new(), |path| format!(" in {}", path.display()));
                write!(f, "\n    {}{}", case.found.report.summary, printable(&file))?;
            }
        }
        Ok(())
    }
}
