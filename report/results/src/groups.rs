//! Findings that are alike, counted together.

use indexmap::{IndexMap, IndexSet};
use inflight_model::{Rule, Verdict};
use inflight_report::{Layer, Report};
use serde::{Serialize, Serializer};
use std::fmt;

/// What one command adds to a finding in JSON.
pub type Details = serde_json::Map<String, serde_json::Value>;

/// What the findings of a group agree in.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct Key {
    pub rule: Rule,
    pub verdict: Verdict,
    pub device: String,
    pub layer: Layer,
    pub known: bool,
    #[serde(flatten)]
    pub details: Details,
}

impl Key {
    /// What follows the place of a finding.
    pub fn note(&self) -> String {
        let known = if self.known { ", known" } else { "" };
        format!("({}{known})", self.layer)
    }
}

struct Group {
    first: Report,
    count: usize,
    scenarios: IndexSet<String>,
}

/// In the order found. Displays as their numbers, in a few words.
#[derive(Default)]
pub struct Groups(IndexMap<Key, Group>);

impl Groups {
    /// Counts a finding, and says whether it is the first of its group.
    pub fn add(&mut self, key: Key, report: &Report, scenario: &str, count: usize) -> bool {
        let before = self.0.len();
        let group = self.0.entry(key).or_insert_with(|| Group {
            first: report.clone(),
            count: 0,
            scenarios: IndexSet::new(),
        });
        group.count += count;
        group.scenarios.insert(scenario.into());
        self.0.len() > before
    }

    /// The first report of each group, with where it was found and whether it is known.
    pub fn reports(&self) -> impl Iterator<Item = (String, &Report, bool)> {
        self.0.iter().map(|(key, group)| {
            let place = format!("{} on {} {}", group.scenarios[0], key.device, key.note());
            (place, &group.first, key.known)
        })
    }

    fn count(&self, is_counted: impl Fn(&Key) -> bool) -> usize {
        let counted = self.0.iter().filter(|(key, _)| is_counted(key));
        counted.map(|(_, group)| group.count).sum()
    }
}

impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [new, known] = [false, true]
            .map(|known| self.count(|key| key.verdict == Verdict::Violation && key.known == known));
        write!(f, "{new} violation{}", if new == 1 { "" } else { "s" })?;
        if known > 0 {
            write!(f, " ({known} more known)")?;
        }
        let odd = self.count(|key| key.verdict == Verdict::NonPortable);
        write!(f, ", {odd} non-portable")
    }
}

impl Serialize for Groups {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Finding<'a> {
            #[serde(flatten)]
            key: &'a Key,
            count: usize,
            summary: &'a str,
            scenarios: &'a IndexSet<String>,
        }
        serializer.collect_seq(self.0.iter().map(|(key, group)| Finding {
            key,
            count: group.count,
            summary: &group.first.summary,
            scenarios: &group.scenarios,
        }))
    }
}
