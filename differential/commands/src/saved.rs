//! The files of one finding, and the lines that end its report.

use crate::devices::Device;
use inflight_devices::DeviceId;
use inflight_differential::reproducer::Reproducer;
use inflight_model::Rule;
use inflight_report::{Found, Layer};
use inflight_results::{Results, output};
use inflight_scenario::Scenario;
use rustix::process::{Resource, getrlimit};
use std::path::PathBuf;

#[derive(Default)]
pub struct Saved {
    pub history: Option<PathBuf>,
    /// With the command that builds it.
    pub reproducer: Option<(PathBuf, String)>,
}

impl Saved {
    /// Saves the history of a finding and, if it is the driver's, its reproducer.
    pub fn new(
        results: &mut Results,
        stem: &str,
        device: &Device,
        found: &Found,
        scenario: &Scenario,
        history: Option<&str>,
    ) -> Self {
        let history = history.and_then(|history| results.save(stem, "jsonl", history));
        let mut reproducer = || {
            let (DeviceId::Driver(api, _), Layer::Driver, true) =
                (device.id, found.layer, results.is_saving())
            else {
                return None;
            };
            let reproducer = Reproducer::new(scenario, api, &device.name, &found.report)
                .inspect_err(|why| output::warn(format_args!("no reproducer for {stem}: {why}")))
                .ok()?;
            let path = results.save(stem, reproducer.ending, &reproducer.text)?;
            let file = output::quoted(&path.to_string_lossy());
            Some((path, reproducer.build.replace("FILE", &file)))
        };
        Self {
            history,
            reproducer: reproducer(),
        }
    }

    /// What to do about `found` next.
    pub fn lines(&self, found: &Found) -> Vec<String> {
        let mut lines = Vec::new();
        let is_limited = |resource| getrlimit(resource).current.is_some();
        if matches!(
            found.report.rule,
            Rule::ValidCallSucceeds | Rule::WaitDrives
        ) && (is_limited(Resource::As) || is_limited(Resource::Data))
        {
            lines.push("note: a driver that runs out of memory can fail like this; try again without `ulimit -v` and `ulimit -d`".into());
        }
        lines.extend((self.reproducer.iter()).map(|(_, build)| format!("reproducer: {build}")));
        lines.extend((self.history.iter()).map(|path| format!("history: {}", path.display())));
        lines
    }
}

/// The line that runs a file or a built-in scenario again.
pub fn replay_line(device: DeviceId, scenario: &str) -> String {
    let (program, scenario) = (output::program(), output::quoted(scenario));
    format!("replay: {program} diff --device {device} {scenario}")
}
