//! The findings of one command: what it prints, saves and exits with.

use crate::{
    Exit,
    files::{load, write_whole},
    groups::{Details, Groups, Key},
    junit,
    known::Known,
    output,
};
use anyhow::Context;
use inflight_model::limits;
use inflight_report::{Found, Page, Verdict, printable};
use serde::Serialize;
use serde_json::Value;
use std::{cell::Cell, fmt::Display, path::PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// The version of the object that `--json` prints.
const JSON_VERSION: u32 = 1;

/// The options of every command that has findings.
#[derive(clap::Args)]
pub struct Reporting {
    /// A list of findings that are still shown but do not fail the run
    #[arg(long, value_name = "FILE")]
    pub known: Option<PathBuf>,
    /// A folder for histories, reproducers and report pages
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
    /// Also write the findings to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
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

/// The findings of one command: what it prints, saves and exits with.
pub struct Results<'a> {
    options: &'a Reporting,
    known: Known,
    folder: Option<PathBuf>,
    /// What `--json` will print.
    pub totals: Totals,
    exit: Exit,
    /// What could not be done.
    problems: Vec<String>,
    /// Whether standard output belongs to a program that the command runs.
    spares_stdout: bool,
    stdout_failed: Cell<bool>,
}

impl<'a> Results<'a> {
    /// Reads the list of known findings, and makes the folder for files.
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
            problems: Vec::new(),
            spares_stdout: false,
            stdout_failed: Cell::new(false),
        })
    }

    /// Sends text to standard error, and the JSON object to a file under `--out`.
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
    pub fn has_passed(&self) -> bool {
        self.exit == Exit::Passed
    }

    /// Whether `--known` lists a finding.
    pub fn is_known(&self, found: &Found, device: &str, scenario: &str) -> bool {
        self.is_known_with(found, device, scenario, &Details::new())
    }

    /// As [`is_known`](Self::is_known), for a finding whose details list `sites` and `kernels`.
    pub fn is_known_with(
        &self,
        found: &Found,
        device: &str,
        scenario: &str,
        details: &Details,
    ) -> bool {
        (self.known).lists(found.report.rule, device, found.layer, scenario, details)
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
        let known = self.is_known_with(found, device, scenario, &details);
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
        let problem = printable(&what.to_string());
        output::warn(&problem);
        self.problems.push(problem);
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
        if let Some(path) = &self.options.junit {
            let xml = junit::xml(&self.totals.findings, &self.problems, self.exit)?;
            if let Err(error) = write_whole(&std::path::absolute(path)?, xml.as_bytes()) {
                self.fail(format_args!("{}: {error}", path.display()));
            }
        }
        Ok(self.exit)
    }

    /// Whether [`save`](Self::save) has a folder.
    pub fn is_saving(&self) -> bool {
        self.folder.is_some()
    }

    /// Saves a file under `--out`, if that was given. The name carries a digest of the contents,
    /// so that runs which share the folder never replace each other's files. A file that cannot be
    /// written is reported at once, and the findings are still printed.
    pub fn save(&mut self, stem: &str, ending: &str, contents: &str) -> Option<PathBuf> {
        let path = self.path_for(stem, contents)?.with_extension(ending);
        self.write(path, contents)
    }

    /// A name under `--out` for a file or a folder that holds `contents`.
    pub fn path_for(&self, stem: &str, contents: &str) -> Option<PathBuf> {
        let stem: String = stem
            .chars()
            .take(100)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .collect();
        let digest = (xxh3_64(contents.as_bytes()) >> 11) as u32;
        Some(self.folder.as_ref()?.join(format!("{stem}-{digest:08x}")))
    }

    /// Writes a whole file or, if that fails, reports it.
    pub fn write(&mut self, path: PathBuf, contents: &str) -> Option<PathBuf> {
        write_whole(&path, contents.as_bytes())
            .inspect_err(|error| self.fail(format_args!("{}: {error}", path.display())))
            .ok()
            .map(|()| path)
    }

    /// Has files saved in `folder` if `--out` was not given.
    pub fn save_by_default_in(&mut self, folder: &str) {
        self.folder.get_or_insert_with(|| folder.into());
    }

    /// Saves the page of all the findings, if there are any.
    fn save_page(&mut self) -> Option<PathBuf> {
        self.folder.as_ref()?;
        let placed: Vec<_> = self.totals.findings.reports().collect();
        let reports = placed.iter().map(|(place, report, _)| (&**place, *report));
        let reports = Some(Vec::from_iter(reports)).filter(|reports| !reports.is_empty())?;
        let page = Page {
            title: "Inflight report",
            outcome: &self.verdicts(),
            reports: &reports,
        };
        let page = page.to_string();
        self.save("report", "html", &page)
    }
}
