//! `inflight devices`, and the choice of devices for other commands.

use super::{Exit, output, worker};
use anyhow::bail;
use inflight::DeviceId;
use inflight_differential::Unavailable;
use inflight_model::Api;
use inflight_report::printable;
use serde::Serialize;
use std::{collections::BTreeSet, fmt};
use strum::IntoEnumIterator;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

/// The `--device` option.
#[derive(clap::Args)]
pub struct Choice {
    /// A device that `inflight devices` lists, or `sim` for every simulator; may repeat [default: all]
    #[arg(long = "device", value_name = "ID")]
    ids: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Device {
    #[serde(serialize_with = "as_text")]
    pub id: DeviceId,
    pub name: String,
    pub simulated: bool,
}

fn as_text<S: serde::Serializer>(id: &DeviceId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

#[derive(Debug, Serialize)]
pub struct Missing {
    pub api: Api,
    pub reason: String,
}

/// The chosen devices, and why an API has none.
#[derive(Debug, Serialize)]
pub struct Inventory {
    pub devices: Vec<Device>,
    pub missing: Vec<Missing>,
}

impl Choice {
    /// Finds the devices. One that was asked for by name and is not there is an error.
    pub fn find(&self) -> anyhow::Result<Inventory> {
        let mut wanted = BTreeSet::new();
        for id in &self.ids {
            if id.eq_ignore_ascii_case("sim") {
                wanted.extend(Api::iter().map(DeviceId::Sim));
            } else {
                wanted.insert(id.parse()?);
            }
        }
        if wanted.is_empty() {
            return Ok(Inventory::of(|_| true));
        }
        let is_of = |id: &DeviceId, api| matches!(id, DeviceId::Driver(own, _) if *own == api);
        let mut inventory = Inventory::of(|api| wanted.iter().any(|id| is_of(id, api)));
        let Inventory { devices, missing } = &mut inventory;
        devices.retain(|device| wanted.contains(&device.id));
        let is_absent = |id: &&DeviceId| devices.iter().all(|device| device.id != **id);
        if let Some(absent) = wanted.iter().find(is_absent) {
            let missing = missing.iter().find(|missing| missing.api == absent.api());
            let reason = missing.map_or("see `inflight devices`", |missing| &missing.reason);
            bail!("there is no device {absent}: {reason}");
        }
        Ok(inventory)
    }
}

impl Inventory {
    /// The simulators, and the devices of the APIs that are asked for.
    fn of(is_asked: impl Fn(Api) -> bool) -> Self {
        let simulator = |api| Device {
            id: DeviceId::Sim(api),
            name: format!("the simulator under the {api} contract"),
            simulated: true,
        };
        let (mut devices, mut missing) = (Vec::from_iter(Api::iter().map(simulator)), Vec::new());
        let apis = Api::iter().filter(|&api| api != Api::Full && is_asked(api));
        // All the drivers start before the first is waited for.
        for (api, names) in Vec::from_iter(apis.map(|api| (api, worker::ask_names(api)))) {
            let device = |(index, name): (usize, String)| Device {
                id: DeviceId::Driver(api, index),
                simulated: name.starts_with("Inflight simulated"),
                name,
            };
            match names() {
                Ok(names) => devices.extend(names.into_iter().enumerate().map(device)),
                Err(Unavailable(reason)) => missing.push(Missing { api, reason }),
            }
        }
        Self { devices, missing }
    }

    /// What a count of runs must add, so that nobody takes simulated ones for real.
    pub fn caveat(&self) -> &'static str {
        match self.devices.iter().all(|device| device.simulated) {
            true => ", on simulated devices only",
            false => "",
        }
    }
}

impl fmt::Display for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let present = self.devices.iter().map(|device| {
            let note = if device.simulated { " (simulated)" } else { "" };
            format!(
                "{:15} {}{note}",
                device.id.to_string(),
                printable(&device.name)
            )
        });
        let absent = self.missing.iter().map(|Missing { api, reason }| {
            format!("{:15} not found: {}", api.to_string(), printable(reason))
        });
        f.write_str(&Vec::from_iter(present.chain(absent)).join("\n"))
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let inventory = Inventory::of(|_| true);
    if args.json {
        output::print(
            serde_json::json!({ "version": 1, "devices": inventory.devices, "missing": inventory.missing }),
        )?;
    } else {
        output::print(inventory)?;
    }
    Ok(Exit::Passed)
}
