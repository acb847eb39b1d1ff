//! Thin [`Backend`](inflight_model::Backend)s over real drivers.
//!
//! Each driver is loaded at run time, so one binary starts with or without it. Each API has a
//! cargo feature of its name. [`names`] lists an API's devices and [`open`] opens one.

#![allow(unsafe_code)]

#[cfg_attr(
    not(all(feature = "cuda", feature = "opencl", feature = "sycl")),
    allow(unused, reason = "each backend uses a part")
)]
mod common;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "level-zero")]
mod level_zero;
#[cfg(feature = "opencl")]
mod opencl;
#[cfg(feature = "sycl")]
mod sycl;

#[cfg(feature = "cuda")]
pub use cuda::Cuda;
#[cfg(feature = "level-zero")]
pub use level_zero::LevelZero;
#[cfg(feature = "opencl")]
pub use opencl::OpenCl;
#[cfg(feature = "sycl")]
pub use sycl::Sycl;

use inflight_model::Api;
use inflight_model::backend::{AnyBackend, Error, Result};

/// Why an API has no device here.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Absent {
    /// The API's cargo feature is off, or no driver implements it.
    #[error("this build has no backend for it")]
    NotBuilt,
    /// The library or compiler that is named here was not found.
    #[error("{0} is not installed")]
    NotInstalled(String),
    /// The library is there, and lists no device.
    #[error("its driver lists no device")]
    NoDevice,
    /// The library is there, and failed.
    #[error(transparent)]
    Broken(#[from] Error),
}

impl From<Absent> for Error {
    fn from(absent: Absent) -> Self {
        match absent {
            Absent::Broken(error) => error,
            other => Self::Misuse(format!("no such device: {other}")),
        }
    }
}

/// The names of an API's devices, by index, or why it has none. The list is never empty, and its
/// order is the same in every process that sees the same drivers.
///
/// This loads the drivers, which may hang or crash. It builds no kernel, except that the first
/// use of a SYCL compiler builds the bridge to its runtime.
pub fn names(api: Api) -> Result<Vec<String>, Absent> {
    let names: Vec<String> = match api {
        #[cfg(feature = "cuda")]
        Api::Cuda => cuda::names(),
        #[cfg(feature = "opencl")]
        Api::OpenCl => opencl::names(),
        #[cfg(feature = "sycl")]
        Api::Sycl => sycl::names(),
        #[cfg(feature = "level-zero")]
        Api::LevelZero => level_zero::names(),
        _ => Err(Absent::NotBuilt),
    }?;
    if names.is_empty() {
        return Err(Absent::NoDevice);
    }
    Ok(names)
}

/// Opens the device at `index` of [`names`].
pub fn open(api: Api, index: usize) -> Result<AnyBackend> {
    match api {
        #[cfg(feature = "cuda")]
        Api::Cuda => Cuda::open(index).map(AnyBackend::new),
        #[cfg(feature = "opencl")]
        Api::OpenCl => OpenCl::open(index).map(AnyBackend::new),
        #[cfg(feature = "sycl")]
        Api::Sycl => Sycl::open(index).map(AnyBackend::new),
        #[cfg(feature = "level-zero")]
        Api::LevelZero => LevelZero::open(index).map(AnyBackend::new),
        _ => Err(common::no_such_device(api, index)),
    }
}
