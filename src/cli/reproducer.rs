//! Saving a reproducer under `--out`.

use super::devices::Device;
use inflight::DeviceId;
use inflight_differential::{Found, reproducer::Reproducer};
use inflight_report::Layer;
use inflight_results::{Results, output};
use inflight_scenario::Scenario;
use std::path::PathBuf;

/// Saves the reproducer of a driver's finding, and gives the command that builds it.
pub fn save_reproducer(
    results: &mut Results,
    stem: &str,
    scenario: &Scenario,
    device: &Device,
    found: &Found,
) -> Option<(PathBuf, String)> {
    let (DeviceId::Driver(api, _), Layer::Driver, true) =
        (device.id, found.layer, results.is_saving())
    else {
        return None;
    };
    let reproducer = Reproducer::new(scenario, api, &device.name, &found.report);
    let reproducer = reproducer
        .inspect_err(|error| output::warn(format_args!("no reproducer for {stem}: {error}")))
        .ok()?;
    let path = results.save(stem, reproducer.ending, &reproducer.text)?;
    let build = reproducer
        .build
        .replace("FILE", &output::quoted(&path.to_string_lossy()));
    Some((path, build))
}
