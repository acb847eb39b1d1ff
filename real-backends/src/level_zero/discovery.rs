//! The devices that the loader lists, and what each can do.

use super::api::{call, enumerate, loader, text};
use super::clock::{Clock, Resolution};
use crate::{Absent, common::Raw};
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Description, Result};
use inflight_model::{Api, Feature};
use std::ptr::null_mut;

/// The kind of command list behind a device's queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lists {
    /// A queue is an immediate list, which submits each command as it is appended.
    Immediate,
    /// A queue is a command queue, and a flush executes the regular list that was being filled.
    Regular,
}

/// A command queue group.
#[derive(Clone, Copy, Debug)]
pub(super) struct Engines {
    pub ordinal: u32,
    pub count: u32,
}

/// A device that can run kernels, with one kind of list.
#[derive(Clone)]
pub(super) struct Found {
    pub loader: &'static ze::Loader,
    pub driver: Raw<ze::ze_driver_handle_t>,
    pub device: Raw<ze::ze_device_handle_t>,
    pub version: ze::ze_api_version_t,
    pub lists: Lists,
    pub compute: Engines,
    /// Engines that only copy, and so are never stuck behind a gate of ours.
    pub copy: Option<Engines>,
    pub clock: Option<Clock>,
    name: String,
}

/// The names of the devices, by index.
pub(crate) fn names() -> Result<Vec<String>, Absent> {
    let devices = discover()?;
    Ok(devices.iter().map(|found| found.describe().name).collect())
}

/// Every device with immediate lists, and then every device with regular lists.
pub(super) fn discover() -> Result<Vec<Found>, Absent> {
    let loader = loader()?;
    // SAFETY: no pointer is passed. `zeInitDrivers` would closed out loaders before API 1.10.
    let result = loader.zeInit.as_ref().ok().map(|init| unsafe { init(0) });
    if result == Some(ze::ZE_RESULT_ERROR_UNINITIALIZED) {
        return Err(Absent::NoDevice);
    }
    super::api::translate("zeInit", result)?;
    discover_through(loader)
}

pub(super) fn discover_through(loader: &'static ze::Loader) -> Result<Vec<Found>, Absent> {
    // One broken driver or device must not hide the others.
    let (mut regular, mut failure) = (Vec::new(), None);
    // SAFETY: `enumerate` passes room for the count that it passes.
    let drivers = |count: &mut _, into| unsafe { call!(loader, zeDriverGet(count, into)) };
    for driver in enumerate(null_mut(), drivers)? {
        // SAFETY: as above, and the loader gave out the driver.
        let devices =
            |count: &mut _, into| unsafe { call!(loader, zeDeviceGet(driver, count, into)) };
        let devices = enumerate(null_mut(), devices).map_err(|error| failure = Some(error));
        for device in devices.unwrap_or_default() {
            match inspect(loader, Raw(driver), Raw(device)) {
                Ok(found) => regular.extend(found),
                Err(error) => failure = Some(error),
            }
        }
    }
    if let Some(error) = failure.filter(|_| regular.is_empty()) {
        return Err(error.into());
    }
    let immediate = regular.iter().filter(|found| found.has_in_order_lists());
    let mut all: Vec<Found> = immediate.cloned().collect();
    for found in &mut all {
        found.lists = Lists::Immediate;
    }
    all.append(&mut regular);
    Ok(all)
}

fn inspect(
    loader: &'static ze::Loader,
    driver: Raw<ze::ze_driver_handle_t>,
    device: Raw<ze::ze_device_handle_t>,
) -> Result<Option<Found>> {
    let blank_group = ze::ze_command_queue_group_properties_t {
        stype: ze::ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES,
        ..Default::default()
    };
    // SAFETY: `enumerate` passes room for the count that it passes, and the loader gave out the device.
    let groups = enumerate(blank_group, |count, into| unsafe {
        call!(
            loader,
            zeDeviceGetCommandQueueGroupProperties(device.0, count, into)
        )
    })?;
    const COMPUTE: u32 = ze::ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    const COPY: u32 = ze::ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    let engines = |flags| {
        let (ordinal, group) = (0..)
            .zip(&groups)
            .find(|(_, group)| group.flags & (COMPUTE | COPY) == flags && group.numQueues > 0)?;
        let count = group.numQueues;
        Some(Engines { ordinal, count })
    };
    let Some(compute) = engines(COMPUTE | COPY) else {
        return Ok(None);
    };

    let mut version = 0;
    // SAFETY: the loader gave out the driver, and the result goes to a local.
    unsafe { call!(loader, zeDriverGetApiVersion(driver.0, &mut version)) }?;
    let (stype, resolution): (_, fn(u64) -> Resolution) = if version >= ze::ZE_API_VERSION_1_2 {
        (
            ze::ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
            Resolution::TicksPerSecond,
        )
    } else {
        (
            ze::ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
            Resolution::NanosPerTick,
        )
    };
    let mut properties = ze::ze_device_properties_t {
        stype,
        ..Default::default()
    };
    let mut about = ze::ze_driver_properties_t {
        stype: ze::ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES,
        ..Default::default()
    };
    // SAFETY: the loader gave out the handles, and each result goes to a local of its type.
    unsafe {
        call!(loader, zeDeviceGetProperties(device.0, &mut properties))?;
        call!(loader, zeDriverGetProperties(driver.0, &mut about))?;
    }
    // An NPU is listed beside GPUs, and runs no SPIR-V.
    if properties.type_ != ze::ZE_DEVICE_TYPE_GPU {
        return Ok(None);
    }
    Ok(Some(Found {
        loader,
        driver,
        device,
        version,
        lists: Lists::Regular,
        compute,
        copy: engines(COPY),
        clock: Clock::new(
            resolution(properties.timerResolution),
            properties.timestampValidBits,
            properties.kernelTimestampValidBits,
        ),
        name: format!(
            "{} (driver {:#x}, API {}.{})",
            text(&properties.name),
            about.driverVersion,
            version >> 16,
            version & 0xffff
        ),
    }))
}

impl Found {
    /// Whether lists take the in-order flag, and immediate ones can be synchronised.
    pub(super) fn has_in_order_lists(&self) -> bool {
        self.version >= ze::ZE_API_VERSION_1_7 && self.loader.zeCommandListHostSynchronize.is_ok()
    }

    /// Whether the driver can call host functions itself.
    pub(super) fn has_host_functions(&self) -> bool {
        self.version >= ze::ZE_API_VERSION_1_17
            && self.loader.zeCommandListAppendHostFunction.is_ok()
    }

    pub(super) fn describe(&self) -> Description {
        // A kernel could watch a gate only with concurrent atomic access to host memory, which no
        // Intel GPU reports by default.
        let mut contract = Api::LevelZero.contract().without(Feature::HoldInKernel);
        if self.clock.is_none() {
            contract = contract.without(Feature::Stamps);
        }
        if self.lists == Lists::Immediate {
            contract = contract.without(Feature::Graphs);
        }
        let lists = match self.lists {
            Lists::Immediate => "immediate",
            Lists::Regular => "regular",
        };
        Description {
            name: format!("{}, {lists} lists", self.name),
            contract,
            simulated: self.name.starts_with("Inflight simulated"),
            stamps_wrap: self.clock.and_then(Clock::wrap),
        }
    }
}
