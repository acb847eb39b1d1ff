//! The table of scenarios against devices.

use comfy_table::presets::NOTHING;
use indexmap::IndexSet;
use inflight_devices::DeviceId;
use inflight_differential::Outcome;
use inflight_report::printable;
use std::fmt;

/// One row for each scenario, and in each cell the words for a device's two layers.
pub struct Table {
    /// The first is the header.
    rows: Vec<Vec<String>>,
    /// Why scenarios were skipped, numbered from 1.
    reasons: IndexSet<String>,
}

impl Table {
    pub fn new<'a>(scenarios: impl Iterator<Item = &'a str>) -> Self {
        let names = ["scenario"].into_iter().chain(scenarios);
        Self {
            rows: names.map(|name| vec![printable(name)]).collect(),
            reasons: IndexSet::new(),
        }
    }

    pub fn add_column(&mut self, device: DeviceId, [driver, runtime]: [Vec<String>; 2]) {
        let cells =
            (driver.iter().zip(runtime)).map(|(driver, runtime)| format!("{driver}/{runtime}"));
        for (row, cell) in (self.rows.iter_mut()).zip([device.to_string()].into_iter().chain(cells))
        {
            row.push(cell);
        }
    }

    /// The word for an outcome. `is_known` says that `--known` lists all its violations.
    pub fn word(&mut self, outcome: &Outcome, is_known: bool) -> String {
        match outcome.why_not_run() {
            Some(reason) => format!("skip{}", self.reasons.insert_full(reason.into()).0 + 1),
            None if outcome.findings().is_empty() => "ok".into(),
            None if !outcome.has_violation() => "odd".into(),
            None if is_known => "known".into(),
            None => "FAIL".into(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_preset(NOTHING).add_rows(self.rows.clone());
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        writeln!(f, "{}\n", table.trim_fmt())?;
        writeln!(
            f,
            "Cells are driver/runtime. FAIL is a violation, and odd is non-portable."
        )?;
        (1..)
            .zip(&self.reasons)
            .try_for_each(|(number, reason)| writeln!(f, "skip{number}: {}", printable(reason)))
    }
}
