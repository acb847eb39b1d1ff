//! The hidden subcommand that child processes run.

use inflight::DeviceId;
use inflight_differential_commands::worker;
use inflight_model::Api;
use inflight_report::Layer;
use inflight_results::Exit;

#[derive(clap::Parser)]
pub enum Job {
    /// Lists an API's devices.
    Names { api: Api },
    /// Runs scenarios on one device.
    Scenarios { device: DeviceId, layer: Layer },
}

pub fn run(job: &Job) -> anyhow::Result<Exit> {
    match *job {
        Job::Names { api } => worker::serve_names(api)?,
        Job::Scenarios { device, layer } => worker::serve_scenarios(device, layer)?,
    }
    Ok(Exit::Passed)
}
