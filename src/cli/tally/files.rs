//! What a command saves under `--out`.

use super::Tally;
use crate::cli::{devices::Device, files::write_whole, output};
use inflight::DeviceId;
use inflight_differential::{Found, reproducer::Reproducer};
use inflight_report::{Layer, Page};
use inflight_scenario::{Scenario, digest};
use std::path::PathBuf;

impl Tally<'_> {
    /// Saves a file under `--out`, if that was given. The name carries a digest of the contents,
    /// so that runs which share the folder never replace each other's files. A file that cannot be
    /// written is reported at once, and the findings are still printed.
    pub fn save(&mut self, stem: &str, ending: &str, contents: &str) -> Option<PathBuf> {
        let stem: String = stem
            .chars()
            .take(100)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .collect();
        let path = self.folder.as_ref()?.join(format!(
            "{stem}-{:08x}.{ending}",
            digest(contents.as_bytes()).0 as u32
        ));
        let written = write_whole(&path, contents.as_bytes());
        written
            .inspect_err(|error| self.fail(format_args!("{}: {error}", path.display())))
            .ok()
            .map(|()| path)
    }

    /// Has files saved in `folder` if `--out` was not given.
    pub fn save_by_default_in(&mut self, folder: &str) {
        self.folder.get_or_insert_with(|| folder.into());
    }

    /// Saves the reproducer of a driver's finding, and gives the command that builds it.
    pub fn save_reproducer(
        &mut self,
        stem: &str,
        scenario: &Scenario,
        device: &Device,
        found: &Found,
    ) -> Option<(PathBuf, String)> {
        let (DeviceId::Driver(api, _), Layer::Driver, Some(_)) =
            (device.id, found.layer, &self.folder)
        else {
            return None;
        };
        let reproducer = Reproducer::new(scenario, api, &device.name, &found.report);
        let reproducer = reproducer
            .inspect_err(|error| output::warn(format_args!("no reproducer for {stem}: {error}")))
            .ok()?;
        let path = self.save(stem, reproducer.ending, &reproducer.text)?;
        let build = reproducer
            .build
            .replace("FILE", &output::quoted(&path.to_string_lossy()));
        Some((path, build))
    }

    /// Saves the page of all the findings, if there are any.
    pub(super) fn save_page(&mut self) -> Option<PathBuf> {
        self.folder.as_ref()?;
        let placed: Vec<_> = self.totals.findings.reports().collect();
        let reports = placed.iter().map(|(place, report)| (&**place, *report));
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
