//! Opens devices: simulators in this process, and drivers in a child that runs `inflight worker`.

use inflight_devices::DeviceId;
use inflight_differential::{Harness, Unavailable, answer, ask};
use inflight_model::{
    Api,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use inflight_runtime::Runtime;
use inflight_sim_backend::{Host, Sim, SimOptions};
use std::{io, process::Command};

/// The layers at which each device is judged.
pub(crate) const LAYERS: [Layer; 2] = [Layer::Driver, Layer::Runtime];
/// The first seeds give the unhelpful, a random and the eager schedule.
pub(crate) const SCHEDULES: u64 = 3;

/// Opens a device at one of [`LAYERS`]. A bare simulator runs in virtual time.
fn open(device: DeviceId, layer: Layer, seed: u64) -> Result<AnyBackend, Error> {
    let is_bare = layer != Layer::Runtime;
    let driver = if let DeviceId::Sim(api) = device {
        let options = match seed % 8 {
            0 | 3 => SimOptions::unhelpful(api.contract()),
            2 => SimOptions::eager(api.contract()),
            _ => SimOptions::random(api.contract(), seed),
        };
        let host = if is_bare {
            Host::Lockstep
        } else {
            Host::Threads
        };
        AnyBackend::new(Sim::new(SimOptions { host, ..options }))
    } else {
        device.backend()?
    };
    Ok(if is_bare {
        driver
    } else {
        AnyBackend::new(Runtime::new(driver))
    })
}

/// This program again, as a worker with these arguments.
fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap_or_else(|_| "inflight".into()));
    command.arg("worker").args(arguments);
    command
}

/// Starts to list an API's devices. The closure waits for the answer.
pub(crate) fn ask_names(api: Api) -> impl FnOnce() -> Result<Vec<String>, Unavailable> {
    ask(command(&["names", &api.to_string()]))
}

/// The life of `inflight worker names`.
pub fn serve_names(api: Api) -> io::Result<()> {
    answer(|| inflight_real_backends::names(api).map_err(|absent| Unavailable(absent.to_string())))
}

pub(crate) fn harness(device: DeviceId, layer: Layer) -> Result<Harness<'static>, Unavailable> {
    match device {
        DeviceId::Sim(_) => Harness::seeded(layer, move |seed| open(device, layer, seed)),
        DeviceId::Driver(..) => Harness::in_worker(layer, move || {
            command(&["scenarios", &device.to_string(), &layer.to_string()])
        }),
    }
}

/// The life of `inflight worker scenarios`.
pub fn serve_scenarios(device: DeviceId, layer: Layer) -> io::Result<()> {
    Harness::serve(layer, move |seed| open(device, layer, seed))
}
