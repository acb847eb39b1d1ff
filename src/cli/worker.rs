//! The hidden subcommand that child processes run, and how the parent starts them.

use super::Exit;
use inflight::{
    DeviceId, Runtime,
    sim::{Host, Sim, SimOptions},
};
use inflight_differential::{
    InProcess, Simulator, Subject, Unavailable,
    campaign::Rig,
    worker::{self, Remote},
};
use inflight_model::{
    Api,
    backend::{AnyBackend, Error},
};
use inflight_report::Layer;
use std::process::Command;

/// The layers at which each device is judged.
pub const LAYERS: [Layer; 2] = [Layer::Driver, Layer::Runtime];

/// Opens a device at one of [`LAYERS`].
fn open(device: DeviceId, layer: Layer) -> Result<AnyBackend, Error> {
    device.backend().map(|driver| at_layer(driver, layer))
}

/// As [`open`], but `seed` chooses a simulator's pace. A bare one runs in virtual time.
fn open_seeded(device: DeviceId, layer: Layer, seed: u64) -> Result<AnyBackend, Error> {
    let DeviceId::Sim(api) = device else {
        return open(device, layer);
    };
    let options = match seed % 8 {
        0 => SimOptions::eager(api.contract()),
        1 | 2 => SimOptions::unhelpful(api.contract()),
        _ => SimOptions::random(api.contract(), seed),
    };
    let host = if layer == Layer::Driver {
        Host::Lockstep
    } else {
        Host::Threads
    };
    Ok(at_layer(
        AnyBackend::new(Sim::new(SimOptions { host, ..options })),
        layer,
    ))
}

fn at_layer(driver: AnyBackend, layer: Layer) -> AnyBackend {
    match layer {
        Layer::Runtime => AnyBackend::new(Runtime::new(driver)),
        Layer::Driver | Layer::Program => driver,
    }
}

#[derive(clap::Parser)]
pub enum Job {
    /// Lists an API's devices.
    Names { api: Api },
    /// Runs scenarios on one device.
    Scenarios {
        device: DeviceId,
        layer: Layer,
        #[arg(long)]
        keep_histories: bool,
    },
    /// Runs generated scenarios on one device.
    Fuzz { device: DeviceId, layer: Layer },
}

/// This program again, as a worker with these arguments.
fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap_or_else(|_| "inflight".into()));
    command.arg("worker").args(arguments);
    command
}

/// Starts to list an API's devices. The closure waits for the answer.
pub fn ask_names(api: Api) -> impl FnOnce() -> Result<Vec<String>, Unavailable> {
    worker::ask(command(&["names", &api.to_string()]))
}

/// What runs scenarios on one layer of a device. Drivers get a process of their own.
pub fn subject(device: DeviceId, layer: Layer, keeps_histories: bool) -> Box<dyn Subject + Send> {
    match (device, layer) {
        (DeviceId::Sim(api), Layer::Driver) => Box::new(Simulator {
            contract: api.contract(),
            keeps_histories,
        }),
        (DeviceId::Sim(_), _) => Box::new(in_process(device, layer, keeps_histories)),
        (DeviceId::Driver(api, _), _) => {
            let contract = if layer == Layer::Driver {
                api
            } else {
                Api::Full
            }
            .contract();
            Box::new(Remote::new(contract, layer, move || {
                let mut command = command(&["scenarios", &device.to_string(), &layer.to_string()]);
                command.args(keeps_histories.then_some("--keep-histories"));
                command
            }))
        }
    }
}

/// What runs a campaign on one layer of a device. Drivers get a process of their own.
pub fn rig(device: DeviceId, layer: Layer) -> Result<Rig, Unavailable> {
    match device {
        DeviceId::Sim(_) => Rig::in_process(layer, move |seed| open_seeded(device, layer, seed)),
        DeviceId::Driver(..) => Rig::in_worker(layer, move || {
            command(&["fuzz", &device.to_string(), &layer.to_string()])
        }),
    }
}

fn in_process(
    device: DeviceId,
    layer: Layer,
    keeps_histories: bool,
) -> InProcess<impl FnMut() -> Result<AnyBackend, Error>> {
    let mut subject = InProcess::new(layer, move || open(device, layer));
    subject.keeps_histories = keeps_histories;
    subject
}

pub fn run(job: &Job) -> anyhow::Result<Exit> {
    match *job {
        Job::Names { api } => worker::answer(|| {
            inflight_real_backends::names(api).map_err(|absent| Unavailable(absent.to_string()))
        })?,
        Job::Scenarios {
            device,
            layer,
            keep_histories,
        } => worker::serve(|| {
            let mut subject = in_process(device, layer, keep_histories);
            subject.backend().map(|_| subject)
        })?,
        Job::Fuzz { device, layer } => {
            Rig::serve(layer, move |seed| open_seeded(device, layer, seed))?
        }
    }
    Ok(Exit::Passed)
}
