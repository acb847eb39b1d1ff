//! The table of scenarios against devices that ends `inflight diff`.

use crate::cli::output::{BAD, FAINT, GOOD, ODD};
use anstyle::Style;
use inflight::DeviceId;
use inflight_differential::Outcome;
use inflight_report::printable;
use std::fmt;

/// One row for each scenario, and in each cell the marks of a device's two layers.
pub struct Table {
    /// The first has the scenarios' names.
    columns: Vec<Vec<Cell>>,
    /// Why scenarios were skipped, numbered from 1.
    reasons: Vec<String>,
}

pub struct Mark(Style, String);

/// Text that may have colours in it, and the room that it takes.
struct Cell(String, usize);

impl Cell {
    fn plain(text: &str) -> Self {
        let text = printable(text);
        let width = text.chars().count();
        Self(text, width)
    }

    fn of((Mark(first, driver), Mark(second, runtime)): (Mark, Mark)) -> Self {
        let text = format!("{first}{driver}{first:#}/{second}{runtime}{second:#}");
        Self(text, driver.len() + 1 + runtime.len())
    }
}

impl Table {
    pub fn new<'a>(scenarios: impl Iterator<Item = &'a str>) -> Self {
        let names = ["scenario"].into_iter().chain(scenarios);
        Self {
            columns: vec![names.map(Cell::plain).collect()],
            reasons: Vec::new(),
        }
    }

    pub fn add_column(&mut self, device: DeviceId, [driver, runtime]: [Vec<Mark>; 2]) {
        let mut column = vec![Cell::plain(&device.to_string())];
        column.extend(driver.into_iter().zip(runtime).map(Cell::of));
        self.columns.push(column);
    }

    /// The mark for an outcome. `is_known` says that `--known` lists all its violations.
    pub fn mark(&mut self, outcome: &Outcome, is_known: bool) -> Mark {
        if let Some(reason) = outcome.why_not_run() {
            let at = self.reasons.iter().position(|known| known == reason);
            self.reasons.extend(at.is_none().then(|| reason.into()));
            let number = at.map_or(self.reasons.len(), |at| at + 1);
            return Mark(FAINT, format!("skip{number}"));
        }
        let (style, word) = match outcome.has_violation() {
            true if is_known => (ODD, "known"),
            true => (BAD, "FAIL"),
            false if outcome.findings().is_empty() => (GOOD, "ok"),
            false => (ODD, "odd"),
        };
        Mark(style, word.into())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |column: &Vec<Cell>| column.iter().map(|cell| cell.1).fold(0, usize::max);
        let widths: Vec<usize> = self.columns.iter().map(widest).collect();
        for row in 0..self.columns[0].len() {
            let mut line = String::new();
            for (column, width) in self.columns.iter().zip(&widths) {
                let Cell(text, taken) = &column[row];
                line.extend([text.as_str(), &" ".repeat(width - taken + 2)]);
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        writeln!(
            f,
            "\nCells are driver/runtime. FAIL is a violation, and odd is non-portable."
        )?;
        (1..)
            .zip(&self.reasons)
            .try_for_each(|(number, reason)| writeln!(f, "skip{number}: {}", printable(reason)))
    }
}
