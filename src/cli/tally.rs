//! The findings of one command: what it prints, saves and exits with.

mod files;
mod groups;
mod known;

use super::{Exit, load, output};
use anyhow::Context;
use groups::{Details, Groups, Key};
use inflight_differential::Found;
use inflight_model::{Verdict, limits};
use inflight_report::printable;
use known::Known;
use serde::Serialize;
use serde_json::Value;
use std::{cell::Cell, fmt::Display, path::PathBuf};

/// The version of the object that `--json` prints.
const JSON_VERSION: u32 = 1;

/// The options of every command that has findings.
#[derive(clap::Args)]
pub struct Reporting {
    /// A list of findings that are still shown but do not fail the run
    #[arg(long, value_name = "FILE")]
    known: Option<PathBuf>,
    /// A folder for histories, reproducers and report pages
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
}

/// The object that `--json` prints.
#[derive(Default, Serialize)]
pub struct Totals {
    version: u32,
    /// Scenario runs on the chosen devices.
    pub cases: usize,
    /// States visited by `check`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub states: Option<usize>,
    findings: Groups,
    /// What one command adds for itself.
    #[serde(flatten)]
    pub more: serde_json::Map<String, Value>,
}

pub struct Tally<'a> {
    options: &'a Reporting,
    known: Known,
    folder: Option<PathBuf>,
    pub totals: Totals,
    exit: Exit,
    /// Whether standard output belongs to a program that the command runs.
    spares_stdout: bool,
    stdout_failed: Cell<bool>,
}

impl<'a> Tally<'a> {
    pub fn new(options: &'a Reporting) -> anyhow::Result<Self> {
        let known = options
            .known
            .as_ref()
            .map(|path| load(path, limits::SCENARIO_BYTES, str::parse))
            .transpose()?;
        if let Some(folder) = &options.out {
            std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        }
        Ok(Self {
            options,
            known: known.unwrap_or_default(),
            folder: options.out.clone(),
            totals: Totals {
                version: JSON_VERSION,
                ..Totals::default()
            },
            exit: Exit::Passed,
            spares_stdout: false,
            stdout_failed: Cell::new(false),
        })
    }

    /// Sends text to standard error, and the JSON object to a file under `--out`.
    #[cfg(simulated_drivers)]
    pub fn spare_stdout(&mut self) {
        self.spares_stdout = true;
    }

    /// Prints a line for people, unless the output is JSON.
    pub fn say(&self, text: impl Display) {
        if self.spares_stdout {
            output::aside(text);
        } else if !self.options.json {
            self.print(text);
        }
    }

    /// Once standard output has failed, the rest goes to standard error, so no finding is lost.
    fn print(&self, text: impl Display) {
        if !self.stdout_failed.get() {
            let Err(error) = output::print(&text) else {
                return;
            };
            output::warn(format_args!("{error:#}"));
            self.stdout_failed.set(true);
        }
        output::aside(text);
    }

    /// Makes the command end no better than `exit`.
    pub fn at_best(&mut self, exit: Exit) {
        self.exit = self.exit.max(exit);
    }

    /// Whether the command would end with success now.
    #[cfg(simulated_drivers)]
    pub fn has_passed(&self) -> bool {
        self.exit == Exit::Passed
    }

    /// Whether `--known` lists a finding.
    pub fn is_known(&self, found: &Found, device: &str, scenario: &str) -> bool {
        self.known
            .lists(found.report.rule, device, found.layer, scenario)
    }

    /// Counts a finding `count` times, and prints it if it is the first of its group.
    pub fn add(&mut self, found: &Found, device: &str, scenario: &str, count: usize) {
        self.add_with(found, device, scenario, count, Details::new());
    }

    /// As [`add`](Self::add), but findings with other details are another group.
    pub fn add_with(
        &mut self,
        found: &Found,
        device: &str,
        scenario: &str,
        count: usize,
        details: Details,
    ) {
        let (report, layer) = (&found.report, found.layer);
        let known = self.is_known(found, device, scenario);
        if report.verdict == Verdict::Violation && !known {
            self.at_best(Exit::Violation);
        }
        let key = Key {
            rule: report.rule,
            verdict: report.verdict,
            device: device.into(),
            layer,
            known,
            details,
        };
        let note = key.note();
        if self.totals.findings.add(key, report, scenario, count) {
            let style = output::style(report.verdict);
            let place = printable(&format!("{scenario} on {device}"));
            self.say(format_args!("{style}{place}{style:#} {note}\n{report}"));
        }
    }

    /// Adds the keys of an object to the one that `--json` prints.
    pub fn extend(&mut self, object: Value) {
        if let Value::Object(keys) = object {
            self.totals.more.extend(keys);
        }
    }

    /// Reports something that could not be done, and goes on.
    pub fn fail(&mut self, what: impl Display) {
        output::warn(printable(&what.to_string()));
        self.at_best(Exit::CouldNotRun);
    }

    /// The findings in a few words.
    pub fn verdicts(&self) -> String {
        self.totals.findings.to_string()
    }

    /// Saves the page and prints the JSON object, if they were asked for, and gives the exit status.
    pub fn finish(mut self) -> anyhow::Result<Exit> {
        if let Some(path) = self.save_page() {
            let path = printable(&path.to_string_lossy());
            self.say(format_args!("report page: {path}"));
            self.totals.more.insert("page".into(), path.into());
        }
        if self.spares_stdout {
            if let Some(path) = self.save("run", "json", &serde_json::to_string(&self.totals)?) {
                self.say(format_args!("results: {}", path.display()));
            }
        } else if self.options.json {
            self.print(serde_json::to_string(&self.totals)?);
        }
        if self.stdout_failed.get() {
            self.at_best(Exit::CouldNotRun);
        }
        Ok(self.exit)
    }
}
