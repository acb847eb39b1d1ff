//! Naming and opening devices.

use inflight_model::{
    Api,
    backend::{AnyBackend, Error},
};
use inflight_runtime::Device;
use inflight_sim_backend::{Host, Sim, SimOptions};
use std::{fmt, str::FromStr};

/// A device, written as `cuda:0`, `opencl:1`, `level-zero:0`, `sycl:0`, or `sim:cuda` for the
/// simulator under a contract. `sim` alone is `sim:full`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceId {
    /// The simulator under this API's contract.
    Sim(Api),
    /// The device at this index of an API's driver.
    Driver(Api, usize),
}

/// A text that names no device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "expected `sim`, `sim:CONTRACT`, `cuda:N`, `opencl:N`, `level-zero:N` or `sycl:N`, found `{0}`"
)]
pub struct UnknownDevice(String);

impl FromStr for DeviceId {
    type Err = UnknownDevice;

    fn from_str(text: &str) -> Result<Self, UnknownDevice> {
        let (family, which) = text
            .split_once(':')
            .map_or((text, None), |(family, which)| (family, Some(which)));
        let id = match family.parse() {
            Ok(Api::Full) => None,
            Ok(api) => which
                .and_then(|index| index.parse().ok())
                .map(|index| Self::Driver(api, index)),
            Err(_) if family.eq_ignore_ascii_case("sim") => which
                .map_or(Some(Api::Full), |api| api.parse().ok())
                .map(Self::Sim),
            Err(_) => None,
        };
        id.ok_or_else(|| UnknownDevice(text.into()))
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sim(api) => write!(f, "sim:{api}"),
            Self::Driver(api, index) => write!(f, "{api}:{index}"),
        }
    }
}

impl DeviceId {
    /// The API whose contract the bare device has.
    pub fn api(self) -> Api {
        let (Self::Sim(api) | Self::Driver(api, _)) = self;
        api
    }

    /// Opens the bare device in this process. The simulator is opened for use from any thread.
    pub fn backend(self) -> Result<AnyBackend, Error> {
        match self {
            Self::Sim(api) => Ok(AnyBackend::new(Sim::new(SimOptions {
                host: Host::Threads,
                ..SimOptions::unhelpful(api.contract())
            }))),
            #[cfg(feature = "drivers")]
            Self::Driver(api, index) => inflight_real_backends::open(api, index),
            #[cfg(not(feature = "drivers"))]
            Self::Driver(..) => Err(Error::Unsupported(
                "real drivers in a build without the feature `drivers`".into(),
            )),
        }
    }
}

/// Opens the device with this [id](DeviceId), such as `sim` or `cuda:0`, under the runtime.
pub fn open(id: &str) -> Result<Device, Error> {
    let id = DeviceId::from_str(id).map_err(|unknown| Error::Misuse(unknown.to_string()))?;
    match id {
        // These drivers' calls are cheap enough for a layer of erased types to show.
        #[cfg(feature = "drivers")]
        DeviceId::Driver(Api::Cuda, index) => {
            inflight_real_backends::Cuda::open(index).map(Device::new)
        }
        #[cfg(feature = "drivers")]
        DeviceId::Driver(Api::OpenCl, index) => {
            inflight_real_backends::OpenCl::open(index).map(Device::new)
        }
        _ => id.backend().map(Device::new),
    }
}
