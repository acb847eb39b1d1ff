//! `inflight devices`, and the choice of devices for other commands.

use crate::worker;
use anyhow::bail;
use inflight_devices::DeviceId;
use inflight_differential::Unavailable;
use inflight_model::Api;
use inflight_report::printable;
use inflight_results::{Exit, output};
use serde::Serialize;
use std::{collections::BTreeSet, fmt};
use strum::IntoEnumIterator;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Device {
    #[serde(serialize_with = "as_text")]
    pub id: DeviceId,
    pub name: String,
    pub simulated: bool,
}

fn as_text<S: serde::Serializer>(id: &DeviceId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

#[derive(Debug, Serialize)]
pub(crate) struct Missing {
    pub api: Api,
    pub reason: String,
}

/// The chosen devices, and why an API has none.
#[derive(Debug, Serialize)]
pub(crate) struct Inventory {
    pub devices: Vec<Device>,
    pub missing: Vec<Missing>,
}

impl Inventory {
    /// The devices with these ids, or all if there are none. One that is not there is an error.
    pub fn chosen(ids: &[String]) -> anyhow::Result<Self> {
        let mut wanted = BTreeSet::new();
        for id in ids {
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
        if self.devices.iter().all(|device| device.simulated) {
            ", on simulated devices only"
        } else {
            ""
        }
    }
}

impl Device {
    /// A line of the device's id, `what` happened on it, and its name.
    pub fn line(&self, what: &str) -> String {
        let note = if self.simulated { " (simulated)" } else { "" };
        format!(
            "{:15} {what}{}{note}",
            self.id.to_string(),
            printable(&self.name)
        )
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:15} not found: {}",
            self.api.to_string(),
            printable(&self.reason)
        )
    }
}

/// Prints every device, and why an API has none.
pub fn list(as_json: bool) -> anyhow::Result<Exit> {
    let inventory = Inventory::of(|_| true);
    if as_json {
        output::print(
            serde_json::json!({ "version": 1, "devices": inventory.devices, "missing": inventory.missing }),
        )?;
    } else {
        inventory
            .devices
            .iter()
            .try_for_each(|device| output::print(device.line("")))?;
        inventory.missing.iter().try_for_each(output::print)?;
    }
    Ok(Exit::Passed)
}
