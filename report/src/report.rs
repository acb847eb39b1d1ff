//! A finding as people read it. Every tool builds one of these, so all findings look alike.

use crate::{Rule, Verdict};
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, fmt, hash::Hash};
use strum::{Display, EnumString};

/// Whose fault a finding is.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Layer {
    /// The driver, used bare.
    Driver,
    /// Inflight's runtime, on top of the driver.
    Runtime,
    /// The scenario or the user's program.
    Program,
}

/// A finding, and whose fault it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// Whose fault it is.
    pub layer: Layer,
    /// What it is.
    pub report: Report,
}

impl Found {
    /// Whether it breaks a promise.
    pub fn is_violation(&self) -> bool {
        self.report.verdict == Verdict::Violation
    }
}

/// A finding: the rule, what happened, the steps that matter, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The rule that was broken.
    pub rule: Rule,
    /// How bad that is.
    pub verdict: Verdict,
    /// What happened, naming both parties.
    pub summary: String,
    /// The steps that matter.
    pub timeline: Timeline,
    /// Lines to act on or paste, such as the missing wait or the replay command.
    pub next: Vec<String>,
}

/// Steps in order, with a lane for each queue and host thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// The names of the lanes.
    pub lanes: Vec<String>,
    /// The steps.
    pub rows: Vec<Row>,
}

/// One step of a timeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// The position of its lane.
    pub lane: usize,
    /// What happened.
    pub text: String,
    /// Where it came from, such as a file and a line. May be empty.
    pub site: String,
    /// The positions of the rows that it depends on.
    pub after: Vec<usize>,
    /// Whether it is one of the parties to the finding.
    pub marked: bool,
}

/// A row of a timeline, before it has a place there. `K` identifies steps.
#[derive(Clone, Debug)]
pub struct Step<K> {
    /// The name of its queue or host thread.
    pub column: String,
    /// What happened.
    pub text: String,
    /// Where it came from, such as a file and a line. May be empty.
    pub site: String,
    /// The steps that it depends on. Those that the timeline leaves out are ignored.
    pub after: Vec<K>,
    /// Whether it is one of the parties to the finding.
    pub marked: bool,
}

impl Timeline {
    /// These steps in this order, with columns in the order of their first steps.
    pub fn of<K: Eq + Hash>(steps: impl IntoIterator<Item = (K, Step<K>)>) -> Self {
        let (keys, steps): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        let rows: HashMap<K, usize> = keys.into_iter().zip(0..).collect();
        let (mut timeline, mut columns) = (Self::default(), HashMap::new());
        for step in steps {
            let lane = *columns.entry(step.column).or_insert_with_key(|name| {
                timeline.lanes.push(name.clone());
                timeline.lanes.len() - 1
            });
            timeline.rows.push(Row {
                lane,
                text: step.text,
                site: step.site,
                after: step
                    .after
                    .iter()
                    .filter_map(|key| rows.get(key).copied())
                    .collect(),
                marked: step.marked,
            });
        }
        timeline
    }

    /// The positions, in order, of `limit` rows at most: the marked ones and those nearest to them.
    pub(crate) fn excerpt(&self, limit: usize) -> Vec<usize> {
        let marks: Vec<usize> = (0..self.rows.len())
            .filter(|&at| self.rows[at].marked)
            .take(TERMINAL_ROWS)
            .collect();
        let mut shown: Vec<usize> = (0..self.rows.len()).collect();
        shown.sort_by_cached_key(|&at| {
            marks
                .iter()
                .map(|mark| mark.abs_diff(at))
                .min()
                .unwrap_or(self.rows.len() - at)
        });
        shown.truncate(limit);
        shown.sort_unstable();
        shown
    }
}

/// A terminal shows this many rows at most.
const TERMINAL_ROWS: usize = 24;
/// And this many characters of each.
const TERMINAL_CELL: usize = 200;

/// Users' text with control characters escaped, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Text as a cell of the terminal's timeline. A wait list can be far longer than a line.
fn cell_text(text: &str) -> String {
    let mut text = printable(text);
    if let Some((end, _)) = text.char_indices().nth(TERMINAL_CELL) {
        text.replace_range(end.., "...");
    }
    text
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.excerpt(TERMINAL_ROWS);
        let mut columns: Vec<(usize, String, usize)> = Vec::new();
        for (lane, name) in self.lanes.iter().enumerate() {
            let texts = shown
                .iter()
                .map(|&at| &self.rows[at])
                .filter(|row| row.lane == lane);
            if let Some(width) = texts.map(|row| cell_text(&row.text).chars().count()).max() {
                let name = cell_text(name);
                let width = width.max(name.chars().count());
                columns.push((lane, name, width));
            }
        }
        let mut line = |mark: &str, cell: &dyn Fn(usize, &str) -> String, site: &str| {
            let cells: Vec<String> = columns
                .iter()
                .map(|(lane, name, width)| format!("{:width$}", cell(*lane, name)))
                .collect();
            writeln!(
                f,
                "{}",
                format!("  {mark} {}   {}", cells.join(" | "), printable(site)).trim_end()
            )
        };
        if !shown.is_empty() {
            line(" ", &|_, name| name.to_owned(), "")?;
        }
        let mut next = 0;
        for &at in &shown {
            if at > next {
                line(":", &|_, _| String::new(), &format!("({} more)", at - next))?;
            }
            let row = &self.rows[at];
            let cell = |lane, _: &str| {
                if lane == row.lane {
                    cell_text(&row.text)
                } else {
                    String::new()
                }
            };
            line(if row.marked { ">" } else { " " }, &cell, &row.site)?;
            next = at + 1;
        }
        if next < self.rows.len() {
            line(
                ":",
                &|_, _| String::new(),
                &format!("({} more)", self.rows.len() - next),
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.verdict, self.rule)?;
        writeln!(f, "  {}", printable(&self.summary))?;
        writeln!(
            f,
            "  rule: {} ({})",
            self.rule.statement(),
            self.rule.source()
        )?;
        if !self.timeline.rows.is_empty() {
            write!(f, "\n{}\n", self.timeline)?;
        }
        self.next
            .iter()
            .try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}
