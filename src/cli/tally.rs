//! The findings of one command: what it prints, saves and exits with.

mod files;
mod known;

use super::{Exit, load, output};
use anyhow::Context;
use inflight::{
    differential::Found,
    model::{
        Rule, Verdict, limits,
        report::{Layer, Report, printable},
    },
};
use known::Known;
use serde::Serialize;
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

/// What one command adds to a finding in JSON.
type Details = serde_json::Map<String, serde_json::Value>;

/// Findings that agree in rule, verdict, device, layer and details.
#[derive(Serialize)]
struct Group {
    rule: Rule,
    verdict: Verdict,
    device: String,
    layer: Layer,
    count: usize,
    known: bool,
    summary: String,
    scenarios: Vec<String>,
    #[serde(flatten)]
    details: Details,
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
    findings: Vec<Group>,
    /// What one command adds for itself.
    #[serde(flatten)]
    pub more: serde_json::Map<String, serde_json::Value>,
}

pub struct Tally<'a> {
    options: &'a Reporting,
    known: Known,
    folder: Option<PathBuf>,
    pub totals: Totals,
    /// The first report of each group, after where it was found.
    reports: Vec<(String, Report)>,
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
            reports: Vec::new(),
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
        let key = (report.rule, report.verdict, device, layer, known);
        if let Some(group) = self.totals.findings.iter_mut().find(|group| {
            (
                group.rule,
                group.verdict,
                &*group.device,
                group.layer,
                group.known,
            ) == key
                && group.details == details
        }) {
            group.count += count;
            if !group.scenarios.iter().any(|name| name == scenario) {
                group.scenarios.push(scenario.into());
            }
            return;
        }
        let (rule, verdict, summary) = (report.rule, report.verdict, report.summary.clone());
        self.totals.findings.push(Group {
            rule,
            verdict,
            device: device.into(),
            layer,
            count,
            known,
            summary,
            scenarios: vec![scenario.into()],
            details,
        });
        let (style, note) = (output::style(verdict), if known { ", known" } else { "" });
        let place = format!("{scenario} on {device}");
        self.reports
            .push((format!("{place} ({layer}{note})"), report.clone()));
        self.say(format_args!(
            "{style}{}{style:#} ({layer}{note})\n{report}",
            printable(&place)
        ));
    }

    /// Reports something that could not be done, and goes on.
    pub fn fail(&mut self, what: impl Display) {
        output::warn(printable(&what.to_string()));
        self.at_best(Exit::CouldNotRun);
    }

    /// The findings in a few words.
    pub fn verdicts(&self) -> String {
        let count = |verdict, known: &[bool]| -> usize {
            let groups = self
                .totals
                .findings
                .iter()
                .filter(|group| group.verdict == verdict && known.contains(&group.known));
            groups.map(|group| group.count).sum()
        };
        let (violations, known) = (
            count(Verdict::Violation, &[false]),
            count(Verdict::Violation, &[true]),
        );
        let known = if known > 0 {
            format!(" ({known} more known)")
        } else {
            String::new()
        };
        format!(
            "{violations} violation{}{known}, {} non-portable",
            if violations == 1 { "" } else { "s" },
            count(Verdict::NonPortable, &[false, true])
        )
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
